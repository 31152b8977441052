"""The Whisper engines that a run has loaded, and which of them works on a window."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from tapemill.configs.errors import NotDownloadedError, RunError
from tapemill.configs.settings import EngineSettings, Settings
from tapemill.model.hub import check_name, is_local
from tapemill.model.whisper.checkpoint.checkpoint import download_tokenizer
from tapemill.model.whisper.drafting import DraftSelector, check_draft
from tapemill.model.whisper.engine import Engine
from tapemill.model.whisper.loading import load_draft, load_engine
from tapemill.model.whisper.tokenizer import Tokenizer
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyItem
from tapemill.types import Window

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class DraftWindow(Window):
    """A window as a draft model hears it, whose mel and features are that model's."""

    draft: str = ""

    @classmethod
    def of(cls, window: Window, draft: str) -> Self:
        return cls(
            window.recording,
            window.owner,
            window.spans,
            window.stretches,
            window.whole,
            window.probes,
            window.passage,
            draft,
        )


def engines(context: RunContext) -> "Engines":
    return context.resource(Engines)


def engine_of(context: RunContext, item: AnyItem) -> Engine:
    draft = item.draft if isinstance(item, DraftWindow) else None
    return engines(context).engine(context.settings_of(item), draft)


def by_engine(
    context: RunContext, windows: Sequence[Window]
) -> Iterator[tuple[Engine, list[Window]]]:
    """Groups windows by the engine whose threads must work on them, as MLX's arrays stay in one."""
    groups = defaultdict(list)
    for window in windows:
        groups[engine_of(context, window)].append(window)
    yield from groups.items()


def check_names(settings: Settings) -> None:
    """Refuses a model or a draft that cannot work, as far as their names show."""
    check_name(settings.model.name)
    check_draft(settings)


class Engines:
    """Loads each model when it is first asked for. A dry run downloads no weights."""

    def __init__(self, context: RunContext) -> None:
        self._download = not context.cache.read_only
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

    def close(self) -> None:
        """Does nothing, as an engine stays loaded for the next run."""

    def tokenizer(self, settings: Settings) -> Tokenizer:
        """Returns the model's tokenizer. A dry run downloads that alone, and tries only once."""
        with contextlib.suppress(NotDownloadedError):
            return self.engine(settings).checkpoint.tokenizer
        if (name := settings.model.name) not in self._tokenizers:
            try:
                self._tokenizers[name] = download_tokenizer(name)
            except RunError as error:
                self._tokenizers[name] = None
                log.warning("The language, task and prompt could not be checked. %s", error)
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
