"""An English-only checkpoint, and one that never predicts silence."""

import pytest

from tests.support import run_directly, table, word_errors


@pytest.mark.full
@pytest.mark.parametrize("model", ["base.en", "turbo"])
def test_speech_is_written_and_noise_is_not(data, tmp_path, model):
    files = [data / name for name in ("clips/jfk.flac", "nospeech/applause.flac")]
    run_directly([*files, data / "nospeech/room_tone.wav"], tmp_path, model=model)
    speech, *noises = sorted(table(tmp_path / "out", "recordings"), key=lambda row: row["path"])
    assert word_errors((data / "clips/jfk.txt").read_text(), speech["text"]) == 0
    assert [row["status"] for row in noises] == ["no_speech"] * 2
