"""Gives windows the text that the output folder holds for them, as a draft for the decoder."""

import bisect
from collections.abc import Sequence
from dataclasses import replace

from tapemill.model.whisper.drafting import takes_earlier_text
from tapemill.runtime.context import RunContext
from tapemill.runtime.plan import find_missing
from tapemill.stages.whisper.decode import DECODE
from tapemill.store.tables.buffer import CommitBuffer
from tapemill.store.tables.rows import SegmentRow, Transcript, WordRow
from tapemill.text.words import is_unspaced, join_texts
from tapemill.types import SAMPLE_RATE, Window


def add_earlier_text(
    context: RunContext, windows: Sequence[Window], rows: CommitBuffer
) -> list[Window]:
    """Reads stored rows only for recordings that have the same content, and windows to decode."""
    known = [
        window
        for window in windows
        if DECODE in context.selection.stages
        and (entry := rows.entries.get(window.path))
        and entry.content_hash == window.recording.content_hash
        and takes_earlier_text(context.engine(window), context.settings_of(window))
    ]
    stored = rows.transcripts({window.path for window in find_missing(context, DECODE, known)})
    texts = {path: _TimedText(transcript) for path, transcript in stored.items()}
    return [
        replace(window, earlier_text=texts[window.path].within(window))
        if window.path in texts
        else window
        for window in windows
    ]


class _TimedText:
    """A recording's words by channel and time, or its segments if it has no word times."""

    def __init__(self, transcript: Transcript) -> None:
        texts = [row.word for row in transcript.words] or [row.text for row in transcript.segments]
        rows: Sequence[WordRow | SegmentRow] = transcript.words or transcript.segments
        self._pieces = sorted(
            (row.channel, (row.start_time + row.end_time) / 2 * SAMPLE_RATE, order, texts[order])
            for order, row in enumerate(rows)
        )

    def within(self, window: Window) -> str:
        channel = window.recording.channel or 0
        first, last = (
            bisect.bisect(self._pieces, (channel, sample))
            for sample in (window.spans[0][0], window.spans[-1][1])
        )
        text = join_texts(piece[-1] for piece in self._pieces[first:last])
        return f" {text}" if text and not is_unspaced(text[0]) else text
