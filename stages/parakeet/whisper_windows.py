"""Presents Parakeet's windows to Whisper: as the same sound, with another model in the settings.

The runner sends each window through the stages of its own model, so these need no other route.
"""

from dataclasses import replace

from tapemill.configs.settings import Settings
from tapemill.runtime.context import RunContext
from tapemill.stages.cuts import split
from tapemill.types import Channel, Overrides, Span, Window

DETECTOR = "base"  # the Whisper model that finds the language

# Whisper works beside Parakeet's weights, so it is kept small in memory. That changes no row.
_FRUGAL = ("decode.batch_size", 3), ("model.draft", "none")


def detector_overrides() -> Overrides:
    return *_FRUGAL, ("model.name", DETECTOR), ("engine.merge_frames", 0.5)


def fallback_overrides(settings: Settings) -> Overrides:
    """Without a fallback, the detector serves to time a person's correction."""
    name = settings.model.fallback
    return *_FRUGAL, ("model.name", DETECTOR if name == "none" else name)


def with_overrides(channel: Channel, overrides: Overrides) -> Channel:
    return replace(channel, overrides=tuple(sorted(dict([*channel.overrides, *overrides]).items())))


def heard_with(window: Window, overrides: Overrides) -> Window:
    channel = with_overrides(window.recording, overrides)
    probes = tuple(replace(probe, recording=channel) for probe in window.probes)
    return replace(window, recording=channel, probes=probes)


def fallback_window(
    context: RunContext, window: Window, passage: Span, language: str | None
) -> Window:
    """Returns a passage of the window for the fallback. Without a `language`, it detects one."""
    overrides = fallback_overrides(context.settings_of(window))
    if language:
        overrides = *overrides, ("decode.language", (language,))
    if passage == (0, window.samples):
        return heard_with(window, overrides)
    spans, channel = (
        split(window.spans, [0, *passage])[1],
        with_overrides(window.recording, overrides),
    )
    alone = Window(channel, window.owner, spans, passage=passage)
    return replace(alone, probes=(alone,))
