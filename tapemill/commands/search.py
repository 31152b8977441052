"""Finds a phrase in the transcripts, whatever its case, accents and punctuation."""

import itertools
import operator
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tapemill.configs.errors import UsageError
from tapemill.inputs.paths import folded, passes_filters
from tapemill.store.tables import parts
from tapemill.text.chinese import CHINESE, other_scripts
from tapemill.text.search.accents import own_letters
from tapemill.text.search.hits import Hit, ReadColumn, find_hits
from tapemill.text.search.phrase import Phrase
from tapemill.threads import available_cores

_THREADS = min(available_cores(), 8)  # parts that are read at once


@dataclass(frozen=True)
class Filters:
    """A hit passes if it meets one value of each kind that is given. Case is ignored."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    speakers: Sequence[str] = ()
    metadata: Mapping[str, Sequence[str]] = field(default_factory=dict)


def parse_metadata(assignments: Sequence[str]) -> dict[str, list[str]]:
    wanted = defaultdict(list)
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--metadata {assignment} has no value. Write {assignment}=VALUE.")
        wanted[key.strip().lower()].append(value.strip())
    return dict(wanted)


def search(
    out: Path, phrase: str, filters: Filters | None = None, with_ends: bool = False
) -> Iterator[Hit]:
    """Yields the hits part by part, and within a recording by channel and time."""
    parsed, chosen = [Phrase.parse(phrase)], filters or Filters()
    parsed += map(Phrase.parse, other_scripts(phrase))
    parts.check_output(out)
    check_keys(out, chosen)
    with ThreadPoolExecutor(_THREADS) as pool:
        running: deque[Future[list[Hit]]] = deque()
        for part in parts.numbers(out, "recordings"):
            running.append(pool.submit(_search_part, out, part, parsed, chosen, with_ends))
            if len(running) > 2 * _THREADS:
                yield from running.popleft().result()
        for future in running:
            yield from future.result()


def check_keys(out: Path, filters: Filters) -> None:
    known: set[str] = set()
    for (metadata,) in parts.rows(out, "recordings", ["metadata"]) if filters.metadata else ():
        known.update(key for key, _ in metadata)
        if known >= filters.metadata.keys():
            return
    if unknown := sorted(filters.metadata.keys() - known):
        there = (
            f"The keys are {', '.join(sorted(known))}." if known else "It comes from --manifest."
        )
        raise UsageError(f"No recording in {out} has the metadata {unknown[0]}. {there}")


def chosen_recordings(out: Path, part: int, filters: Filters) -> dict[str, str | None]:
    """Returns the language of each of a part's recordings that has speech and passes, by path."""
    columns = ["path", "status", "language", *["metadata"] * bool(filters.metadata)]
    return {
        row["path"]: row["language"]
        for row in parts.read(out, "recordings", part, columns).to_pylist()
        if row["status"] in ("ok", "partial")
        and passes_filters(row["path"], filters.include, filters.exclude)
        and _has_metadata(dict(row.get("metadata", ())), filters)
    }


def _search_part(
    out: Path, part: int, phrases: Sequence[Phrase], filters: Filters, with_ends: bool
) -> list[Hit]:
    """The phrases after the first are the same one in another Chinese script."""
    languages = chosen_recordings(out, part, filters)
    letters = {path: own_letters(language) for path, language in languages.items()}
    if not letters:
        return []
    chinese = {path: "" for path, language in languages.items() if language in CHINESE}

    def find(read: ReadColumn) -> list[Hit]:
        others = (find_hits(read, each, chinese, with_ends) for each in phrases[1:] if chinese)
        return [*find_hits(read, phrases[0], letters, with_ends), *itertools.chain(*others)]

    with parts.column_reader(out, "words", part) as read:
        hits = find(read)
        untimed = letters.keys() - set(read("path").dictionary.to_pylist())
    if untimed:
        hits += find(_segment_words(out, part, list(untimed)))
    hits.sort(key=operator.attrgetter("path", "channel", "start_time"))
    names = set(map(folded, filters.speakers))
    return [hit for hit in hits if not names or folded(hit.speaker or "") in names]


def _has_metadata(metadata: Mapping[str, str], filters: Filters) -> bool:
    wanted = filters.metadata.items()
    return all(folded(metadata.get(key, "")) in map(folded, values) for key, values in wanted)


def _segment_words(out: Path, part: int, paths: list[str]) -> ReadColumn:
    """Stands in for the words of recordings without word times. Each gets its segment's times."""
    columns = ["path", "channel", "speaker", "start_time", "end_time", "text"]
    segments = parts.read(out, "segments", part, columns)
    segments = segments.filter(pc.is_in(segments["path"], pa.array(paths)))
    split = pc.utf8_split_whitespace(segments["text"].combine_chunks())
    words, owners = split.flatten().dictionary_encode(), pc.list_parent_indices(split)

    def read(name: str) -> pa.Array:
        if name == "word":
            return words
        column = segments[name].combine_chunks()
        return (column.dictionary_encode() if column.type == pa.string() else column).take(owners)

    return read
