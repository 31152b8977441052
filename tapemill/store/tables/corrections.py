"""A person's text for a recording, with its times, as the output folder keeps it."""

import itertools
import json
import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tapemill.configs.errors import DamagedError, storage_error
from tapemill.configs.settings import Settings
from tapemill.hashing import digest
from tapemill.store.tables.commits import STATE
from tapemill.text.words import Segment, Word

FOLDER = f"{STATE}/corrections"
POORLY_ALIGNED = "poorly_aligned"

# A hash of each of `speakers.names`, and of each channel's name. The names may be secrets.
GivenNames = tuple[tuple[str, ...], tuple[str, ...]]


@dataclass(frozen=True)
class Correction:
    content_hash: str  # of the file that it was timed against
    channels: Mapping[int, Sequence[Segment]]  # in order of time; its speakers are the typed labels
    model_text: str | None = None  # what it replaced, for `score`; redaction drops this
    paragraphs: tuple[int, ...] = ()  # the sample at which each starts, if the person made any
    names: GivenNames = ((), ())  # when it was made, so that new ones can be told

    @property
    def names_speakers(self) -> bool:
        return any(segment.speaker for segment in self.segments())

    def segments(self) -> list[Segment]:
        """Returns those of all channels, in order of time."""
        return sorted(itertools.chain(*self.channels.values()), key=lambda s: s.words[0].start)

    def text(self) -> str:
        return "\n".join("".join(word.text for word in each.words) for each in self.segments())


def given_names(settings: Settings) -> GivenNames:
    speakers, channels = settings.speakers.names, settings.audio.channel_names
    return tuple(map(digest, speakers)), tuple(map(digest, channels))


def new_name() -> str:
    """Returns a name that goes into result keys. It is no hash, so redaction leaves them alone."""
    return f"{secrets.token_hex(12)}.json"


def read(file: Path) -> Correction:
    try:
        stored, channels = json.loads(file.read_bytes()), defaultdict(list)
        for each in stored["segments"]:
            words = (Word(**word, speaker=each["speaker"]) for word in each["words"])
            flags = (POORLY_ALIGNED,) * each.get(POORLY_ALIGNED, False)
            channels[each["channel"]].append(Segment(tuple(words), each["language"], flags))
        speakers, by_channel = map(tuple, stored.get("names", ((), ())))
        more = stored.get("model_text"), tuple(stored.get("paragraphs", ())), (speakers, by_channel)
        return Correction(stored["content_hash"], dict(channels), *more)
    except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
        raise DamagedError(
            f"Its correction, {file}, is missing or damaged. Restore that, or run `tapemill "
            "correct` on the recording again, with a file or with --undo."
        ) from error
    except OSError as error:
        raise storage_error(error, file) from error


def serialise(correction: Correction) -> bytes:
    segments = [
        {
            "channel": channel,
            "speaker": each.speaker,
            "language": each.language,
            "words": [{"text": w.text, "start": w.start, "end": w.end} for w in each.words],
            POORLY_ALIGNED: POORLY_ALIGNED in each.flags,
        }
        for channel, own in correction.channels.items()
        for each in own
    ]
    stored: dict[str, object] = {"content_hash": correction.content_hash, "segments": segments}
    stored |= {"paragraphs": correction.paragraphs, "names": correction.names}
    text = json.dumps(stored | {"model_text": correction.model_text}, ensure_ascii=False)
    return text.encode(errors="backslashreplace")  # which JSON reads back
