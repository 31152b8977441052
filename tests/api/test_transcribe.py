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
    with pytest.raises(tapemill.RecordingError, match=r"nowhere\.wav: The file is gone"):
        tapemill.transcribe(tmp_path / "nowhere.wav", "tiny")
    with pytest.raises(tapemill.UsageError, match="one channel of floats"):
        tapemill.transcribe(np.zeros((9, 2)), "tiny")
    with pytest.raises(tapemill.UsageError, match="Did you mean batch_size"):
        tapemill.transcribe(np.zeros(9), "tiny", batchsize=2)
