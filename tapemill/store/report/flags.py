"""Says what each status and flag means, and which of them are a reason to check a recording."""

from collections.abc import Sequence

from tapemill.store.tables.rows import LOW_CONFIDENCE

# The gravest come first.
CONCERNS = (
    "failed",
    "truncated",
    "missed",
    "damaged",
    "audio_changed",
    "poorly_aligned",
    "doubtful",
)
DOUBTS = ("doubtful", "low_confidence", "repetitive", "poorly_aligned")  # of a segment

MEANINGS = {
    "ok": "It was transcribed, and nothing calls for a check.",
    "no_speech": "No words were found in it.",
    "failed": "It could not be read.",
    "truncated": "The file ends before its header says that it should, so its end may be lost.",
    "missed": "A stretch sounds like speech, and no words were found for it.",
    "damaged": "A stretch of the file could not be decoded.",
    "audio_changed": "The file has changed since it was corrected, so the times may be wrong.",
    "poorly_aligned": "Some corrected words were not found in the audio.",
    "doubtful": "The model is unsure of the text, or repeated itself.",
    "corrected": "The text is a person's.",
    "redacted": "Some words have been taken out.",
    "low_confidence": "The model is unsure of the words of a line.",
    "repetitive": "The model repeated itself, and the repeats were left out.",
    "fallback": "The first attempt at a stretch failed, and a later one was kept.",
    "token_limit": "A stretch had too many words for one pass, and the rest took another.",
    "estimated_times": "The times are spread evenly, as alignment was off.",
    "too_few_channels": "It has fewer channels than names were given, so no name was used.",
    "unfinished_header": "The file holds more than its header says, and all of it was read.",
    "several_tracks": "It has several audio tracks, and only one was read.",
    "silent_track": "The preferred track is silent, so another was read.",
    "opposite_polarity": "Its two channels would have cancelled each other, and were kept from it.",
    "dead_channel": "One of its two channels holds only silence or steady noise.",
    "multichannel": "Three or more channels were mixed according to their content.",
    "leakage": "One channel's sound leaked into another, and was removed there.",
    "duplicate_channel": "One channel is a copy of another, and was not transcribed again.",
    "very_quiet": "It is so quiet that it was made louder.",
    "very_loud": "It is so loud that it was made quieter.",
    "dc_offset": "Its samples are centred far from zero.",
    "wild_samples": "It held values that cannot be sound, which were silenced.",
    "clipped": "Its loudest peaks are cut flat.",
}


def find_concerns(status: str, flags: Sequence[str], confidence: float | None) -> list[str]:
    doubtful = "repetitive" in flags or (confidence or 1) < LOW_CONFIDENCE
    found = {"damaged" if status == "partial" else status, *flags, *["doubtful"] * doubtful}
    return [concern for concern in CONCERNS if concern in found]
