"""The engines that a run has loaded."""

import logging

from tapemill.configs.errors import RunError
from tapemill.configs.settings import EngineSettings, Settings
from tapemill.model.checkpoint.checkpoint import download_tokenizer
from tapemill.model.checkpoint.hub import is_local
from tapemill.model.drafting import DraftSelector
from tapemill.model.engine import Engine
from tapemill.model.loading import load_engine
from tapemill.model.tokenizer import Tokenizer

log = logging.getLogger(__name__)


class NotDownloadedError(RunError):
    """A model's weights are not on this machine, and this run may not download them."""


class Models:
    """Loads each model when it is first asked for. A dry run passes `download=False`."""

    def __init__(self, download: bool = True) -> None:
        self._download = download
        self._engines: dict[tuple[str, EngineSettings], Engine] = {}
        self._drafts: dict[Settings, DraftSelector] = {}

    def engine(self, settings: Settings, draft: str | None = None) -> Engine:
        """Returns the engine of the model in these settings, or of a draft for it."""
        name = draft or settings.model.name
        if (engine := self._engines.get((name, settings.engine))) is None:
            if not self._download and not is_local(name):
                raise NotDownloadedError(f"Model {name} is not on this machine yet.")
            engine = self._engines[name, settings.engine] = load_engine(name, settings.engine)
        return engine

    def tokenizer(self, settings: Settings) -> Tokenizer:
        try:
            return self.engine(settings).checkpoint.tokenizer
        except NotDownloadedError:
            try:
                return download_tokenizer(settings.model.name)
            except RunError as error:
                log.warning("The language, task and glossary could not be checked. %s", error)
                raise NotDownloadedError(str(error)) from error

    def drafts(self, settings: Settings) -> DraftSelector:
        """Returns what chooses the draft model. Without downloads, only a local one is used."""
        if settings not in self._drafts:
            usable = self._download or is_local(settings.model.draft)
            chosen = settings if usable else settings.overridden([("model.draft", "none")])
            self._drafts[settings] = DraftSelector(self.engine(settings), chosen)
        return self._drafts[settings]
