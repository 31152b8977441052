import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tapemill


def test_a_file_and_its_samples_give_one_result_in_whispers_shape(examples, speech):
    result = tapemill.transcribe(examples / "orchard/apples.flac", "tiny", word_timestamps=True)
    assert result == tapemill.transcribe(speech["apples"], "tiny", word_timestamps=True)
    assert (result["language"], result["text"][:11]) == ("en", " The apples")
    for segment in result["segments"]:
        assert "".join(word["word"] for word in segment["words"]) == segment["text"]
        assert (segment["start"], segment["end"]) == (
            segment["words"][0]["start"],
            segment["words"][-1]["end"],
        )
    assert result["stats"]["tokens_per_pass"] == 1


def test_the_stats_tell_what_a_draft_did(speech):
    result = tapemill.transcribe(speech["apples"], model="tiny", draft="tiny", draft_tokens=3)
    stats = result["stats"]
    assert "words" not in result["segments"][0]
    assert stats["acceptance_rate"] == 1
    assert (
        3.5
        < stats["speedup_factor"]
        == stats["tokens_per_pass"]
        == stats["tokens"] / stats["target_passes"]
    )


def test_silence_has_no_text():
    result = tapemill.transcribe(np.zeros(16000), "tiny")
    assert (result["text"], result["segments"]) == ("", [])


def test_bad_input_raises_our_own_errors(tmp_path):
    with pytest.raises(tapemill.RecordingError, match=r"nowhere\.wav: The file is not there"):
        tapemill.transcribe(tmp_path / "nowhere.wav", "tiny")
    with pytest.raises(tapemill.UsageError, match="one channel of floats"):
        tapemill.transcribe(np.zeros((9, 2)), "tiny")
    with pytest.raises(tapemill.UsageError, match="Did you mean batch_size"):
        tapemill.transcribe(np.zeros(9), "tiny", batchsize=2)


def test_open_files_and_threads_give_the_result_of_a_path(examples):
    files = sorted(examples.glob("*/[aet]*"))
    wanted = [tapemill.transcribe(file, "tiny") for file in files]
    with ThreadPoolExecutor(3) as pool:
        given = (io.BytesIO(file.read_bytes()) for file in files)
        assert list(pool.map(lambda each: tapemill.transcribe(each, "tiny"), given)) == wanted


def test_whispers_keywords_are_honoured_or_noticed(speech, caplog, capsys):
    result = tapemill.transcribe(
        speech["apples"],
        path_or_hf_repo="openai/whisper-tiny",
        temperature=(0.1, 0.2),
        logprob_threshold=None,
        clip_timestamps=[0, 3.8],
        condition_on_previous_text=False,
        fp16=False,
        verbose=True,
    )
    (segment,) = result["segments"]
    assert (segment["temperature"], segment["end"] <= 3.8) == (0.1, True)
    assert segment["text"] in capsys.readouterr().out
    assert [message[:10] for message in caplog.messages] == ["fp16=False"]


def test_a_spent_file_and_samples_without_numbers_are_refused():
    (spent := io.BytesIO()).write(b"RIFF")
    for audio, advice in ((spent, "seek"), (np.full(16000, np.nan), "all NaN")):
        with pytest.raises(tapemill.UsageError, match=advice):
            tapemill.transcribe(audio, "tiny")
