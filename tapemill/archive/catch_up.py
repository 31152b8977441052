"""Writes the transcript files that recordings from earlier runs lack, from the tables alone."""

import itertools
import time
from collections import deque
from functools import partial

from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.inputs.discovery import passes_filters
from tapemill.runtime.context import RunContext
from tapemill.tables.folder import OutputFolder, RecordingEntry


def catch_up(context: RunContext, folder: OutputFolder, files: TranscriptFiles) -> list[str]:
    """Obeys --include, --exclude and --max-time. Returns the paths that there was no time for."""
    chosen, sink, left = context.settings.run, context.graph.sink, list[str]()
    stale = [entry for entry in files.find_stale() if passes_filters(entry.path, chosen)]
    context.stats.audio_to_format = sum(entry.duration or 0 for entry in stale)

    def write(queue: deque[RecordingEntry]) -> None:
        stored = folder.transcripts([entry.path for entry in queue])
        while queue and time.monotonic() < context.deadline:
            files.write([stored[queue[0].path]])
            context.stats.audio_formatted += queue.popleft().duration or 0

    for _, entries in itertools.groupby(stale, lambda entry: folder.part(entry.path)):
        queue = deque(entries)
        if time.monotonic() < context.deadline:
            with context.stats.timing(sink):
                context.run_task(sink, queue, partial(write, queue))
        left += (entry.path for entry in queue)
    files.finish()
    return left
