"""The engines that a run has loaded."""

import contextlib
import logging

from tapemill.configs.errors import RunError
from tapemill.configs.settings import EngineSettings, Settings
from tapemill.model.speakers.networks import Model, Network
from tapemill.model.whisper.checkpoint.checkpoint import download_tokenizer
from tapemill.model.whisper.checkpoint.hub import is_local
from tapemill.model.whisper.drafting import DraftSelector
from tapemill.model.whisper.engine import Engine
from tapemill.model.whisper.loading import load_draft, load_engine
from tapemill.model.whisper.tokenizer import Tokenizer

log = logging.getLogger(__name__)


class NotDownloadedError(RunError):
    """A model's weights are not on this machine, and this run may not download them."""


class Models:
    """Loads each model when it is first asked for. A dry run passes `download=False`."""

    def __init__(self, download: bool = True) -> None:
        self._download = download
        self._engines: dict[tuple[str, str | None, EngineSettings], Engine] = {}
        self._tokenizers: dict[str, Tokenizer | None] = {}
        self._drafts: dict[Settings, DraftSelector] = {}

    def engine(self, settings: Settings, draft: str | None = None) -> Engine:
        """Returns the engine of the model in these settings, or of a draft for it."""
        name, key = draft or settings.model.name, (settings.model.name, draft, settings.engine)
        if (engine := self._engines.get(key)) is None:
            if not self._download and not is_local(name):
                raise NotDownloadedError(f"Model {name} is not on this machine yet.")
            engine = self._engines[key] = (
                load_draft(draft, self.engine(settings), settings.engine)
                if draft
                else load_engine(name, settings.engine)
            )
        return engine

    def network(self, kind: Network[Model], name: str) -> Model:
        """Returns one of the networks of diarization."""
        if not self._download and not kind.is_local(name):
            raise NotDownloadedError(f"Model {name} is not on this machine yet.")
        return kind.load(name)

    def tokenizer(self, settings: Settings) -> Tokenizer:
        """Returns the model's tokenizer. A dry run downloads that alone, and tries only once."""
        with contextlib.suppress(NotDownloadedError):
            return self.engine(settings).checkpoint.tokenizer
        if (name := settings.model.name) not in self._tokenizers:
            try:
                self._tokenizers[name] = download_tokenizer(name)
            except RunError as error:
                self._tokenizers[name] = None
                log.warning("The language, task and glossary could not be checked. %s", error)
        if (tokenizer := self._tokenizers[name]) is None:
            raise NotDownloadedError(f"Model {name} is not on this machine yet.")
        return tokenizer

    def drafts(self, settings: Settings) -> DraftSelector:
        """Returns what chooses the draft model.

        A dry run counts only on a draft that was asked for and is on disk. What `auto` chooses
        depends on the whole shard.
        """
        if settings not in self._drafts:
            selector = DraftSelector(self.engine(settings), settings)
            if not self._download and (
                settings.model.draft == "auto" or not is_local(selector.name)
            ):
                without = settings.overridden([("model.draft", "none")])
                selector = DraftSelector(self.engine(settings), without)
            self._drafts[settings] = selector
        return self._drafts[settings]
