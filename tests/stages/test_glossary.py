"""A glossary that is too long for the prompt, through whole runs."""

import itertools
import json

import pytest

import tapemill
from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings
from tapemill.model.respelling import propose
from tapemill.text.glossary import Glossary
from tests.sounds import hiss, music
from tests.stages.whisper.postprocess.recordings import write
from tests.support import by_path, computed, full, rows, run_bare, run_directly

SYLLABLES = [a + b for a in "bdfklmnprstvz" for b in "aeiou"]
UNSAID = ["".join(each) + "zine" for each in itertools.product(SYLLABLES, repeat=3)][::27][:10_000]
NAMES = ["Korndale", "Okonkwo"]  # tiny hears the town as Corndale


@pytest.fixture
def interview(examples):
    return examples.parent / "interviews/mill.opus"


@pytest.mark.parametrize(
    ("model", "town"),
    [("tiny", "Korndale"), *full(("small", "Quarrendale"), ("parakeet", "Quarrendale"))],
)
def test_ten_thousand_terms_mend_the_names_from_cached_features(model, town, interview, tmp_path):
    def words():
        return by_path(tmp_path)["mill.opus"]["text"].split()

    run_directly(interview, tmp_path, model=model, language="en")
    before = words()
    (tmp_path / "terms.txt").write_text("\n".join([*UNSAID, town, "Okonkwo"]))
    assert "encode" not in computed(run_bare(interview, tmp_path, glossary=tmp_path / "terms.txt"))
    assert (" ".join(before).count(town), " ".join(words()).count(town)) == (0, 2)
    added = {word.strip(".,?") for word in set(words()) - set(before)}
    assert added <= {town, "Okonkwo"}

    stored = json.loads(by_path(tmp_path)["mill.opus"]["settings"])["decode.glossary"]
    assert stored.startswith("10002 terms, ")
    assert computed(run_bare(interview, tmp_path)) == {}
    assert town in str(tapemill.read_stage(tmp_path / "out", "mill.opus", "decode")["text"])


@pytest.mark.parametrize(
    "other", [{"batch_size": 1}, {"draft": "always"}, {"from_stage": "align"}], ids=str
)
def test_the_rows_are_the_same_with_any_batch_or_draft(other, interview, tmp_path):
    run_directly(interview, tmp_path, glossary=[*UNSAID[:300], *NAMES])
    wanted = rows(tmp_path / "out")
    assert "Korndale" in wanted["recordings"][0]["text"]
    assert "align" in computed(run_bare(interview, tmp_path, **{"from_stage": "decode"} | other))
    assert rows(tmp_path / "out") == wanted


@pytest.mark.parametrize(
    "given",
    full(({"engine": "mlx"},), ({"beam_size": 3},), ({"settings": {"decode.timestamps": True}},)),
    ids=str,
)
def test_it_works_on_either_engine_and_with_any_search(given, interview, tmp_path):
    run_directly(interview, tmp_path, glossary=[*UNSAID[:300], *NAMES], language="en", **given)
    assert "Korndale" in by_path(tmp_path)["mill.opus"]["text"]


def test_no_term_is_written_for_noise_or_for_a_plain_word_like_it(speech, said, tmp_path):
    archive = write(tmp_path / "archive", a=speech["apples"], b=hiss(5) * 30, c=music(8))
    run_directly(archive, tmp_path, glossary=[*UNSAID, "Appels", "baskits", "wether", "Southside"])
    texts = [(row["text"] or "").split() for row in by_path(tmp_path).values()]
    assert texts == [said["apples"].split(), [], []]


@pytest.mark.parametrize(
    ("heard", "term"),
    [("Nyord", "Njörd"), ("see swift", "Sea Swift"), ("Иваноф", "Иванов"), ("章三", "张三")],
)
def test_terms_are_matched_by_sound_in_any_script(heard, term):
    glossary = Glossary(["Njörd", "Sea Swift", "Иванов", "张三", "rosuvastatin", "?"])
    assert [each for _, each, _ in glossary.similar([heard], 0.7)] == [term]


def proposals(tiny, text, term, language="en"):
    tokens = tiny.checkpoint.tokenizer.encode(text)
    logprobs = [-1.0] * len(tokens)
    return propose(Glossary([term]), language, tiny.checkpoint.tokenizer, tokens, logprobs)


@pytest.mark.parametrize(("term", "count"), [("Egyptians", 0), ("Egyptia", 0), ("Egiptian", 1)])
def test_a_term_is_not_proposed_for_its_own_singular_or_plural(tiny, term, count):
    assert len(proposals(tiny, " an Egyptian king", term)) == count


@pytest.mark.parametrize("text", [" and it worsens at night", " any um medications now"])
def test_a_term_that_is_written_does_not_swallow_the_word_beside_it(tiny, text):
    assert proposals(tiny, text, text.split()[2]) == []


def test_a_real_word_of_the_language_is_harder_to_replace(tiny):
    def allowance(language):
        return proposals(tiny, " Kirschen", "Kirschon", language)[0].allowance

    assert allowance("de") + 1 < allowance("fr")  # it is German for cherries
    assert allowance("ko") == allowance("sw") > 0  # neither has a list that can be used


def test_terms_with_only_spaces_between_them_are_refused_by_their_line(tmp_path):
    (tmp_path / "terms.txt").write_text("# drugs\n" + "metformin " * 20_000)
    with pytest.raises(UsageError, match=r"terms.txt, line 2 is too long for a term"):
        load_settings(glossary=tmp_path / "terms.txt")


def test_a_list_past_the_limit_is_refused():
    with pytest.raises(UsageError, match=r"--glossary .* up to 50,000 entries"):
        load_settings(glossary=list(map(str, range(50_001))))
