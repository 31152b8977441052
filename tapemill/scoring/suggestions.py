"""Lists the commonest errors, and the words among them that a glossary might put right."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tapemill.scoring.errors import Comparison
from tapemill.text.search.accents import without_accents
from tapemill.text.words import ends_sentence, join_texts, term

_MOST = 20
_LONGEST_ERROR = 3  # words on a side; a longer difference is a lost or garbled passage
_SHORTEST_TERM = 6  # letters of a word that is not written as a name
_EDGES = "\"'.,;:!?()[]«»“”„…¿¡\u2018\u2019"


@dataclass(frozen=True)
class CommonError:
    reference: str  # empty for words that were added
    written: str  # empty for words that were left out
    count: int


def common_errors(comparisons: Iterable[Comparison]) -> list[CommonError]:
    counts = Counter(
        (each.said, each.written)
        for comparison in comparisons
        for each in comparison.differences
        if max(len(each.said), len(each.written)) <= _LONGEST_ERROR
    )
    ranked = sorted(counts, key=lambda pair: (-counts[pair], not all(pair), -len("".join(pair[0]))))
    return [
        CommonError(join_texts(said), join_texts(written), counts[said, written])
        for said, written in ranked[:_MOST]
    ]


def glossary(references: Iterable[str], comparisons: Sequence[Comparison]) -> list[str]:
    """Returns words that were misheard at least half of the time, as the references spell them.

    Each is written as a name, or is long and was misheard more than once.
    """
    said = Counter(word for each in comparisons for word in each.reference)
    misheard = Counter(
        word
        for comparison in comparisons
        for each in comparison.differences
        if each.written and len(each.said) <= _LONGEST_ERROR
        if "".join(each.said) != "".join(each.written)  # only the spaces differ
        for word in each.said
    )
    spellings, names = defaultdict[str, Counter[str]](Counter), Counter[str]()
    for word, is_name in (each for text in references for each in _written_words(text)):
        spellings[key := without_accents(term(word))][word] += 1
        names[key] += is_name
    found = []
    for word, count in misheard.most_common():
        own = spellings[key := without_accents(word)]
        is_name = names[key] > 0 and not any(map(str.islower, own)) and len(word) > 1
        is_term = count > 1 and len(word) >= _SHORTEST_TERM and word.isalpha()
        if own and 2 * count >= said[word] and (is_name or is_term):
            found.append(own.most_common(1)[0][0])
    return found[:_MOST]


def _written_words(text: str) -> Iterator[tuple[str, bool]]:
    """Yields each word, and whether it has a capital that its place does not explain."""
    for line in text.split("\n"):
        words, has_case = line.split(), not line.isupper()
        for before, word in zip([".", *words], words, strict=False):
            bare = word.strip(_EDGES).removesuffix("'s").removesuffix("\u2019s")
            capitals = bare[ends_sentence(before, word) :]
            yield bare if has_case else bare.capitalize(), has_case and capitals != capitals.lower()
