"""The Parakeet engines that a run has loaded, and the settings that they cannot follow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tapemill.configs.errors import NotDownloadedError, UsageError
from tapemill.configs.settings import EngineSettings, Settings
from tapemill.model.hub import check_name, is_local, is_parakeet
from tapemill.model.parakeet.checkpoint import repository_for
from tapemill.model.parakeet.engine import Engine, load_engine
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyItem
from tapemill.types import Window


class _Engines(dict[tuple[str, EngineSettings], Engine]):
    def __init__(self, context: RunContext) -> None:
        super().__init__()

    def close(self) -> None:
        """Does nothing, as an engine stays loaded for the next run."""


def engine_for(context: RunContext, settings: Settings) -> Engine:
    """Loads the model when it is first asked for. A dry run downloads no weights."""
    loaded, name = context.resource(_Engines), settings.model.name
    if (key := (name, settings.engine)) not in loaded:
        if context.cache.read_only and not is_local(repository_for(name)):
            raise NotDownloadedError(f"Model {name} is not on this machine yet.")
        loaded[key] = load_engine(*key)
    return loaded[key]


def engine_of(context: RunContext, item: AnyItem) -> Engine:
    return engine_for(context, context.settings_of(item))


def by_engine(
    context: RunContext, windows: Sequence[Window]
) -> Iterator[tuple[Engine, list[Window]]]:
    """Groups the windows. The longest come first, so that no thread ends with one of those."""
    groups = defaultdict(list)
    for window in sorted(windows, key=lambda window: -window.samples):
        groups[engine_of(context, window)].append(window)
    yield from groups.items()


def check_settings(settings: Settings) -> None:
    decode, (name, fallback) = settings.decode, (settings.model.name, settings.model.fallback)
    for is_asked, flag, lack in (
        (decode.task != "transcribe", "--task translate", "does not translate"),
        (bool(decode.prompt), "--prompt", "reads no prompt"),
        (settings.model.draft not in ("auto", "none"), "--draft", "has no use for a draft"),
        (decode.beam_size > 1, "--beam-size", "decodes greedily"),
        (decode.timestamps, "decode.timestamps", "times every token anyway"),
        (settings.align.method != "refined", "align.method", "has no attention to align by"),
    ):
        if is_asked:
            raise UsageError(
                f"{flag}: model {name} {lack}. Leave that out, or choose a Whisper model."
            )
    if is_parakeet(fallback):
        raise UsageError(
            f"model.fallback: {fallback} is not Whisper. Give a model such as small, or none.",
            "model.fallback",
        )
    if fallback != "none":
        check_name(fallback)
