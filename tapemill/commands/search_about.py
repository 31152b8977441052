"""Finds the passages that are nearest in meaning to a text, by comparing it with every one."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tapemill.commands.search import Filters, check_keys, chosen_recordings
from tapemill.configs.errors import UsageError
from tapemill.derived import PASSAGES
from tapemill.formatting import pluralise
from tapemill.inputs.paths import folded
from tapemill.model.sentences import load_sentence_model
from tapemill.store.tables import parts
from tapemill.text.search.hits import Hit
from tapemill.threads import available_cores

_PLACE = ["path", "channel", "start_time", "end_time"]


@dataclass
class ScoredHit(Hit):
    score: float  # the cosine of the two embeddings


def search_about(
    out: Path, text: str, filters: Filters, top: int, warn: Callable[[str], None]
) -> list[ScoredHit]:
    """Returns the best passages first, and warns of recordings that have none to search."""
    if not text.strip():
        raise UsageError("--about is empty. Say what the passages should be about.")
    parts.check_output(out)
    check_keys(out, filters)
    states = {n: parts.derivation(out, PASSAGES.name, n) for n in parts.numbers(out, "recordings")}
    if not (recipes := {state.recipe for state in states.values() if state}):
        raise UsageError(
            f"{out} has no passages to search by meaning. Repeat its `tapemill run` with "
            "--passages, which transcribes nothing again."
        )
    queries = {name: load_sentence_model(name).embed(text) for name in recipes}

    def best_in(part: int) -> tuple[list[dict[str, Any]], int]:
        paths, state = chosen_recordings(out, part, filters), states[part]
        if not (paths and state):
            return [], len(paths)
        return _best(out, part, list(paths), filters.speakers, queries[state.recipe], top)

    with ThreadPoolExecutor(min(available_cores(), 8)) as pool:
        found, lacking = zip(*pool.map(best_in, states), strict=True)
    if any(lacking):
        warn(
            f"The search left out {pluralise(sum(lacking), 'recording')} without passages. Either "
            "no run has got that far yet, or passages.model does not know the language."
        )
    rows = sorted((row for own in found for row in own), key=lambda row: -row["score"])[:top]
    segments = functools.lru_cache(maxsize=8)(functools.partial(_segments, out, filters.speakers))
    return [_hit(row, segments(row["part"])) for row in rows]


def _best(
    out: Path,
    part: int,
    paths: Sequence[str],
    speakers: Sequence[str],
    query: NDArray[np.float32],
    top: int,
) -> tuple[list[dict[str, Any]], int]:
    """Returns a part's best rows, and how many of the recordings have no rows."""
    rows = parts.read(out, PASSAGES.name, part, [*_PLACE, "text", "embedding"])
    vectors = pc.list_flatten(rows["embedding"]).to_numpy()
    if len(vectors) != len(rows) * len(query):
        raise UsageError(
            f"The passages in {out} were made with another model than now has that name. Put it "
            "back, or run once with --reset passages and then with --passages."
        )
    scores = np.einsum("ij,j->i", vectors.reshape(len(rows), len(query)), query)
    rows = rows.drop_columns("embedding").append_column("score", pa.array(scores))
    rows = rows.filter(pc.is_in(rows["path"], pa.array(paths)))
    lacking = len(paths) - len(rows["path"].unique())
    if speakers:
        rows = rows.filter(pa.array(_have_speech(rows, _segments(out, speakers, part))))
    best = rows.sort_by([("score", "descending")]).slice(0, top).to_pylist()
    return [row | {"part": part} for row in best], lacking


def _segments(out: Path, speakers: Sequence[str], part: int) -> pa.Table:
    """Returns where a part's segments start: those of these speakers, or all if none is named."""
    rows = parts.read(out, "segments", part, ["path", "speaker", "start_time"])
    wanted, names = set(map(folded, speakers)), rows["speaker"].unique().to_pylist()
    chosen = pa.array([name for name in names if name and folded(name) in wanted], pa.string())
    return rows.filter(pc.is_in(rows["speaker"], chosen)) if speakers else rows


def _have_speech(passages: pa.Table, segments: pa.Table) -> NDArray[np.bool_]:
    """Says for each passage whether one of the segments starts in it."""
    paths = passages["path"].unique()

    def places(rows: pa.Table, time: str) -> NDArray[np.float64]:
        """Lays the recordings out on one line of time, far apart."""
        numbers = pc.index_in(rows["path"], paths).fill_null(-1).to_numpy()
        return np.asarray(numbers * 1e7 + rows[time].to_numpy())

    starts = np.sort(places(segments, "start_time"))
    first, last = (np.searchsorted(starts, places(passages, time)) for time in _PLACE[2:])
    return np.asarray(first < last)


def _hit(row: dict[str, Any], segments: pa.Table) -> ScoredHit:
    start = pc.field("start_time")
    own = segments.filter((pc.field("path") == row["path"]) & (start >= row["start_time"]))
    first = own.sort_by("start_time")["speaker"].slice(0, 1).to_pylist()
    place = {name: row[name] for name in _PLACE}
    texts = {"match": row["text"], "context": row["text"]}
    return ScoredHit(
        **place, **texts, speaker=next(iter(first), None), score=round(row["score"], 4)
    )
