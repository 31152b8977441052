"""Plans a shard backwards from the last stage, so that only what is missing is computed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tapemill.configs.settings import Stage
from tapemill.model.engine import Engine
from tapemill.runtime.context import RunContext
from tapemill.stages import align, decode, encode, language, mel
from tapemill.types import Window


@dataclass(frozen=True)
class Plan:
    """The windows that each stage has work for."""

    mel: list[Window]
    encode: list[Window]
    decode: list[Window]
    align: list[Window]


def plan(context: RunContext, shard: Sequence[Window]) -> Plan:
    """An earlier result is needed only where a later one is missing."""
    if not shard or "mel" not in context.stages:
        return Plan([], [], [], [])
    to_decode, to_align, readers = [], [], list(shard)
    if "decode" in context.stages:
        aligning = "align" in context.stages and context.settings.align.enabled
        for window in shard:
            unknown = bool(language.missing_voters(context, [window]))
            if unknown or decode.stored(context, window) is None:
                to_decode.append(window)
            if aligning and (unknown or align.stored(context, window) is None):
                to_align.append(window)
        readers = [*language.missing_voters(context, shard), *to_decode, *to_align]
    drafted = _with_draft(context, to_decode if "decode" in context.stages else shard)
    to_encode = _missing(context, "encode", encode.key, [*readers, *drafted])
    to_mel = _missing(context, "mel", mel.key, to_encode if "encode" in context.stages else readers)
    return Plan(to_mel, to_encode, drafted or to_decode, to_align)


def _with_draft(context: RunContext, windows: Sequence[Window]) -> list[Window]:
    """All of the windows, or none if no draft is to be used."""
    draft = context.drafts.choose([window.seconds for window in windows])
    drafted = [replace(window, draft=draft) for window in windows] if draft else []
    promised = (
        context.redo and "encode" not in context.redo and context.settings.model.draft == "auto"
    )
    return (
        [] if promised and _missing(context, "encode", encode.key, drafted) else drafted
    )  # by --from


def _missing(
    context: RunContext,
    stage: Stage,
    key: Callable[[Engine, Window], str],
    windows: Sequence[Window],
) -> list[Window]:
    """One for each result, so a draft that shares the target's encoder or bands adds none."""
    distinct = {key(context.engine_of(window.draft), window): window for window in windows[::-1]}
    return [window for name, window in distinct.items() if not context.cache.has(stage, name)][::-1]
