"""What a glossary of 2,000 terms gains, and what it costs beside `--from decode` without one.

A word is rare if it has five letters or more, and is not among the 10,000 commonest in English by
wordfreq. The list has the references' rare words, and other rare words that are not said. A second
list has only the words that are not said.
"""

import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import wordfreq

from benchmarks import harness
from benchmarks.transcripts import ENGLISH
from tapemill.scoring.errors import compare
from tapemill.scoring.normalising import normalise

TERMS, COMMON, KNOWN = 2000, 10_000, 60_000


def recordings(data: Path) -> list[Path]:
    return sorted([*data.glob("longform/*.flac"), *data.glob("interviews/*.mp3")])


def make_terms(references: Sequence[str], count: int = TERMS) -> tuple[list[str], list[str]]:
    """Returns the terms that are said, and those that are not."""
    said = {word for text in references for word in re.findall(r"[\w']+", text.lower())}
    ranked = wordfreq.top_n_list("en", KNOWN)
    rare = {word for word in {*ranked, *said} if re.fullmatch("[a-z]{5,}", word)}
    rare -= set(ranked[:COMMON])
    own = sorted(rare & said)
    return own, random.Random(0).sample(sorted(rare - said), count - len(own))


def count_errors(
    references: Mapping[str, str], texts: Mapping[str, str], terms: Sequence[str]
) -> Counter[str]:
    """An error on a listed word is one that is said and not written, or written and not said."""
    listed, found = {word for term in terms for word in normalise(term, "en")[-1:]}, Counter()
    for name, text in texts.items():
        compared = compare(references[name], text)
        found.update(words=len(compared.reference), errors=compared.errors)
        for each in compared.differences:
            missed, added = (sum(w in listed for w in side) for side in (each.said, each.written))
            found.update(listed=max(missed, added))
            found.update(
                unsaid=sum(w in listed and w not in compared.reference for w in each.written)
            )
    return found


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--cache", type=Path, help="a stage cache to keep the features in")
    given = parser.parse_args()
    files, flags = recordings(given.data), ("--model", given.model, *ENGLISH)
    references = {file.name: file.with_suffix(".txt").read_text() for file in files}
    own, unsaid = make_terms(list(references.values()))
    terms, runs = own + unsaid, []
    with tempfile.TemporaryDirectory() as folder:
        cache = given.cache or Path(folder, "cache")
        glossary, decoys = Path(folder, "terms.txt"), Path(folder, "unsaid.txt")
        glossary.write_text("\n".join(terms))
        decoys.write_text("\n".join(unsaid))
        harness.warm_up(*flags)
        harness.run_tapemill(files, *flags, cache=cache)
        for extra in (), ("--glossary", glossary), ("--glossary", decoys):
            runs.append(
                harness.run_tapemill(files, *flags, "--from", "decode", *extra, cache=cache)
            )
    print(f"{given.model} on {harness.describe_machine()}; each pair is without / with the list")
    half = [file.name for file in files[1::2]]  # the weights were fitted on the others
    for title, names in ("half", half), ("all", references):
        texts = (
            {Path(p).name: t for p, t in run.texts.items() if Path(p).name in names}
            for run in runs[:2]
        )
        old, new = (count_errors(references, each, terms) for each in texts)
        print(
            f"{title}: {old['listed']} / {new['listed']} errors on listed words, "
            f"{old['unsaid']} / {new['unsaid']} terms written and never said, "
            f"WER {old['errors'] / old['words']:.2%} / {new['errors'] / new['words']:.2%}"
        )
    before, after, _ = (run.cost.seconds for run in runs)
    print(f"{before:.1f} / {after:.1f} s")
    changes = [compare(text, runs[2].texts[name]).errors for name, text in runs[0].texts.items()]
    print(f"The {len(unsaid)} unsaid terms alone change {sum(changes)} of {old['words']} words.")
    met = [
        harness.check("35% fewer errors on listed words", new["listed"] <= 0.65 * old["listed"]),
        harness.check("WER no worse", new["errors"] <= old["errors"]),
        harness.check("under 1.3 times as long", after < 1.3 * before),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
