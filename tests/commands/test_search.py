# ruff: noqa: RUF001
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.commands.search import Filters, search
from tapemill.configs.errors import UsageError
from tapemill.text.search.phrase import Phrase, word_key
from tests.support import folder_of, tapemill, transcript


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    call = [
        ("Your lobster order", "Agent", 0),
        ("came late.", "Ann", 1),
        ("came today.", "Agent", 0),
    ]
    return folder_of(
        tmp_path_factory.mktemp("out"),
        transcript("a", "It's a nice, well-known STRASSE. A nice"),
        transcript("b", "day 今天天气很好 iPhone 15", language="zh"),
        transcript("calls/1", *call, metadata={"queue": "Refunds"}),
        transcript(
            "calls/2", ("Lobsters cost $89, not 3.5 or 1,000.", "Bo"), metadata={"queue": "x"}
        ),
        transcript("can", "I can't say bye-bye to Anna's dog in Malmö"),
        transcript("es", "un año más", language="es"),
        transcript("fr", "Aux États-Unis, l’avant du cœur", language="fr"),
        transcript("other", "काम がっこう Ещё мой كَتَبَ أحمد Αθήνα"),
        transcript("sv", "hon får Müller", language="sv"),
        transcript("untimed", "So.", "One more nice day.", timed=False),
        transcript("vi", "má tôi", language="vi"),
    )


def found(out, phrase, **filters):
    return [(hit.path, hit.start_time) for hit in search(out, phrase, Filters(**filters))]


@pytest.mark.parametrize(
    ("phrase", "hits"),
    [
        ("A NICE", [("a", 1), ("a", 5)]),
        ("nice well known straße", [("a", 2)]),
        ("it’s", [("a", 0)]),
        ("nice day", [("untimed", 1)]),
        ("天天", [("b", 2)]),
        ("气很好iPhone", [("b", 4)]),
        ("天氣", [("b", 3)]),
        ("an ice", []),
        ("nic", []),
        ("n.ce|a*", []),
        ("order came", [("calls/1", 2)]),
        ("today came", []),
        ("etats unis", [("fr", 1)]),
        ("unis l'avant", [("fr", 1)]),
        ("avant", [("fr", 2)]),
        ("lavant", [("fr", 2)]),
        ("coeur", [("fr", 4)]),
        (unicodedata.normalize("NFD", "États"), [("fr", 1)]),
        ("89", [("calls/2", 2)]),
        ("$89", [("calls/2", 2)]),
        ("€89", []),
        ("5", []),
        ("1000", [("calls/2", 6)]),
        ("can", []),
        ("cant", [("can", 1)]),
        ("bye", [("can", 3)]),
        ("anna", [("can", 5)]),
        ("lobst*", [("calls/1", 1), ("calls/2", 0)]),
        ("lobst* cost", [("calls/2", 0)]),
        ("obst*", []),
    ],
)
def test_a_phrase_is_found_as_people_type_it(out, phrase, hits):
    assert found(out, phrase) == hits


@pytest.mark.parametrize(
    "phrase",
    [
        "malmo",
        "mas",
        "año",
        "får",
        "muller",
        "má",
        "еще",
        "كتب",
        "احمد",
        "αθηνα",
        "काम",
        "がっこう",
    ],
)
def test_accents_are_folded_where_they_make_no_other_letter(out, phrase):
    assert len(found(out, phrase)) == 1


@pytest.mark.parametrize("phrase", ["ano", "far", "ma", "мои", "कम", "かっこう"])
def test_a_letter_of_its_own_is_not_folded(out, phrase):
    assert found(out, phrase) == []


@pytest.mark.parametrize(
    ("filters", "paths"),
    [
        ({"include": ["calls/2"]}, ["calls/2"]),
        ({"include": ["CALLS"], "exclude": ["2"]}, ["calls/1"]),
        ({"speakers": ["agent"]}, ["calls/1"]),
        ({"speakers": ["Ann"]}, []),
        ({"metadata": {"queue": ["refunds"]}}, ["calls/1"]),
        ({"metadata": {"queue": ["refunds", "x"]}, "speakers": ["Bo"]}, ["calls/2"]),
    ],
)
def test_filters_narrow_the_hits(out, filters, paths):
    assert [path for path, _ in found(out, "lobst*", **filters)] == paths


def test_the_context_is_written_as_its_script_is_and_keeps_to_its_speaker(out):
    assert [hit.context for hit in search(out, "很")] == ["day 今天天气很好 iPhone 15"]
    assert [hit.context for hit in search(out, "late")] == ["came late."]


def test_json_is_one_array(out):
    assert json.loads(tapemill("search", out, "nowhere", "--json").stdout) == []
    done = tapemill("search", out, "etats", "unis", "--json", "--path", "fr")
    place = {"path": "fr", "channel": 0, "speaker": None, "start_time": 1, "end_time": 1.5}
    texts = {"match": "États-Unis,", "context": "Aux États-Unis, l’avant du cœur"}
    assert json.loads(done.stdout) == [place | texts]


def test_a_phrase_without_words_and_unknown_metadata_are_refused(out):
    with pytest.raises(UsageError, match="cannot be searched for"):
        found(out, "?!")
    with pytest.raises(UsageError, match="only at a word's end"):
        found(out, "*ice")
    with pytest.raises(UsageError, match=r"has the metadata team\. The keys are queue"):
        found(out, "nice", metadata={"team": ["a"]})


WORDS = st.text("abeßÉœﬁ5é-'$がかｶﾞ한ı\u0301", min_size=1, max_size=4).map(lambda word: f"a{word}")


@given(st.lists(WORDS, min_size=1, max_size=12), st.data())
def test_the_quick_search_finds_what_matching_every_word_does(tmp_path_factory, words, data):
    made = transcript("x", " ".join(words))
    keys = " ".join(word_key(each.word, "") for each in made.words)
    first = data.draw(st.integers(0, len(words) - 1))
    phrase = " ".join(words[first : first + data.draw(st.integers(1, 3))])
    matches = Phrase.parse(phrase).pattern("").finditer(keys)
    wanted = {keys.count(" ", 0, match.start()) for match in matches}
    hits = found(folder_of(tmp_path_factory.mktemp("out"), made), phrase)
    assert {time for _, time in hits} == wanted != set()
