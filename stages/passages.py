"""Makes the rows of the `passages` table from stored transcripts."""

import functools
import itertools
import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tapemill.configs.languages import language_name
from tapemill.configs.settings import Settings
from tapemill.model.sentences import MULTILINGUAL, SentenceModel, load_sentence_model
from tapemill.store.tables.rows import PassageRow, SegmentRow, Transcript
from tapemill.store.tables.table import Derive
from tapemill.text.passages import cut_passages
from tapemill.text.words import join_texts
from tapemill.threads import ThreadPool, available_cores, shared_pool

log = logging.getLogger(__name__)


def load(settings: Settings) -> Derive:
    pool = shared_pool(settings.engine.threads or available_cores())
    return functools.partial(_rows, load_sentence_model(settings.passages.model), pool)


def _rows(
    model: SentenceModel, pool: ThreadPool, transcripts: Sequence[Transcript]
) -> list[PassageRow]:
    def embed(segments: Sequence[SegmentRow]) -> PassageRow:
        first, text = segments[0], join_texts(each.text for each in segments)
        return PassageRow(
            path=first.path,
            result_key=first.result_key,
            channel=first.channel,
            start_time=first.start_time,
            end_time=max(each.end_time for each in segments),
            text=text,
            embedding=model.embed(text),
        )

    stretches = (own for each in transcripts for own in _embeddable(model, each))
    return pool.map(embed, [each for own in stretches for each in cut_passages(own)], urgent=True)


def _embeddable(model: SentenceModel, transcript: Transcript) -> Iterator[list[SegmentRow]]:
    """Yields the stretches that are in the model's languages, with a call's channels together.

    Separate tracks stay apart, as they are not two sides of one conversation.
    """
    settings, tracks = json.loads(transcript.recording.settings), defaultdict(list)
    is_translated, unknown = settings.get("decode.task") == "translate", set[str]()
    for segment in sorted(transcript.segments, key=lambda each: each.start_time):
        tracks[segment.channel if settings.get("audio.track") == "all" else 0].append(segment)
    for segments in tracks.values():
        for language, own in itertools.groupby(segments, lambda each: each.language):
            if model.knows("en" if is_translated else language):
                yield list(own)
            else:
                unknown.add(language)
    for language in sorted(unknown):
        log.warning(
            "Speech in %s gets no passages, as %s does not know that language. Set passages.model "
            "to a multilingual model, such as %s.",
            language_name(language),
            model.name,
            MULTILINGUAL,
        )
