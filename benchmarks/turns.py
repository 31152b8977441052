"""Scores who said each word, against a reference that has turns and no times."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jiwer
import numpy as np
from scipy.optimize import linear_sum_assignment

from tapemill.scoring.normalising import normalise

SHORT_TURN = 3  # words


@dataclass(frozen=True)
class SaidWord:
    text: str
    in_short_turn: bool
    written: dict | None  # the row of `words` that aligns with it
    is_same: bool  # that row has this word, and not another
    has_right_speaker: bool


def said_words(turns: Path, words: Sequence[dict]) -> list[SaidWord]:
    """Aligns a `.turns.tsv` with one recording's rows of `words`, which are in order."""
    with turns.open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    truth = [
        (text, row)
        for row in rows
        for word in row["text"].split()
        for text in normalise(word, "en")
    ]
    found = [(text, row) for row in words for text in normalise(row["word"], "en")]
    aligned = jiwer.process_words(*(" ".join(text for text, _ in each) for each in (truth, found)))
    matches = {
        chunk.ref_start_idx + n: found[chunk.hyp_start_idx + n]
        for chunk in aligned.alignments[0]
        if chunk.type in ("equal", "substitute")
        for n in range(chunk.ref_end_idx - chunk.ref_start_idx)
    }
    pairs = Counter((truth[at][1]["speaker"], row["speaker"]) for at, (_, row) in matches.items())
    said, labels = (list(set(side)) for side in zip(*pairs, strict=True))
    counts = np.array([[pairs[one, other] for other in labels] for one in said])
    label_of = {said[a]: labels[b] for a, b in zip(*linear_sum_assignment(-counts), strict=True)}
    scored = []
    for at, (text, turn) in enumerate(truth):
        written, row = matches.get(at, (None, None))
        is_right = row is not None and row["speaker"] == label_of.get(turn["speaker"])
        is_short = len(turn["text"].split()) <= SHORT_TURN
        scored.append(SaidWord(text, is_short, row, written == text, is_right))
    return scored
