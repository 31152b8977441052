from datetime import UTC, datetime

import pytest

from tapemill.commands.search import search
from tapemill.configs.errors import UsageError
from tapemill.model.words import term
from tapemill.tables.folder import OutputFolder
from tapemill.tables.schemas import RecordingRow, SegmentRow, Transcript, WordRow

TEXTS = {
    "a": "It's a nice, well-known STRASSE. A nice",
    "b": "day 今 天 天气 很 好 iPhone 15",
    "untimed": "One more nice day.",
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    def transcript(path, text):
        own = {"path": path, "result_key": "k"}
        place = own | {"channel": 0, "segment": 0, "end_time": 99}
        scores = dict.fromkeys(
            ["avg_logprob", "no_speech_prob", "compression_ratio", "temperature"], 0
        )
        named = dict.fromkeys(["source", "model", "settings", "run_id", "tapemill_version"], "")
        words = [
            WordRow(**place, word_index=n, start_time=n, word=word, term=term(word), probability=1)
            for n, word in enumerate(text.split())
        ]
        return Transcript(
            RecordingRow(**own, **named, status="ok", processed_at=datetime.now(UTC)),
            (SegmentRow(**place, **scores, start_time=50, text=text, language="en", tokens=()),),
            () if path == "untimed" else tuple(words),
        )

    with OutputFolder(tmp_path_factory.mktemp("out")) as folder:
        folder.commit([transcript(*each) for each in TEXTS.items()])
    return folder.path


@pytest.mark.parametrize(
    ("phrase", "hits"),
    [
        ("A NICE", [("a", 1), ("a", 5)]),
        ("nice well known straße", [("a", 2)]),
        ("it’s", [("a", 0)]),  # noqa: RUF001
        ("nice day", [("untimed", 50)]),
        ("天天", [("b", 2)]),
        ("气很好iPhone", [("b", 3)]),
        ("an ice", []),
        ("nic", []),
        ("n.ce|a*", []),
    ],
)
def test_a_phrase_is_found_across_words_but_not_within_or_across_recordings(out, phrase, hits):
    assert [(hit.path, hit.start_time) for hit in search(out, phrase)] == hits


def test_the_context_is_written_as_its_script_is(out):
    assert [hit.context for hit in search(out, "很")] == ["day 今天天气很好 iPhone 15"]


def test_a_phrase_without_words_is_refused(out):
    with pytest.raises(UsageError, match="cannot be searched for"):
        list(search(out, "?!"))
