import shlex
import shutil

import numpy as np
import pyarrow as pa
import pytest
import soundfile

import tapemill
from tapemill.model.whisper.mel import log_mel
from tests import support
from tests.support import encode, run_directly, table


@pytest.fixture
def paused(speech, tmp_path):
    """A stereo file. The left channel has two stretches of speech, 20 s apart."""
    left = np.concatenate([np.zeros(80_000), speech["apples"], np.zeros(320_000), speech["table"]])
    right = np.pad(speech["evening"], (len(left) - len(speech["evening"]), 0))
    (tmp_path / "archive").mkdir()
    soundfile.write(tmp_path / "archive/x.wav", np.stack([left, right], 1), 16000, "FLOAT")
    return tmp_path


def test_each_stage_is_a_table_in_the_files_time(paused, tiny):
    run_directly(paused / "archive", paused, channels="split")
    read = {
        stage: tapemill.read_stage(paused / "out", "x.wav", stage)
        for stage in ("vad", "windows", "mel", "encode", "decode")
    }
    regions, (first, second) = read["vad"].to_pylist(), read["windows"].to_pylist()
    left = [each for each in regions if each["channel"] == 0]
    assert (round(left[0]["start_time"] / 5), round(left[-1]["end_time"] / 5)) == (1, 9)
    assert not any(each["end_time"] > 17 and each["start_time"] < 35 for each in left)
    assert first["spans"] == [{k: r[k] for k in ("start_time", "end_time")} for r in left]
    assert (first["end_time"], second["channel"]) == (left[-1]["end_time"], 1)
    assert "empty baskets" in read["decode"]["text"][0].as_py()
    assert tiny.checkpoint.tokenizer.decode(read["decode"]["tokens"][1].as_py()).startswith(
        " All the"
    )

    right = soundfile.read(paused / "archive/x.wav", dtype="float32")[0][:, 1]
    spans = ([round(16000 * time) for time in span.values()] for span in second["spans"])
    samples = np.concatenate([right[start:end] for start, end in spans])
    assert read["encode"]["features"].type == pa.fixed_shape_tensor(pa.float16(), [1500, 384])
    np.testing.assert_allclose(read["mel"]["mel"][1].to_numpy(), log_mel(samples, 80), atol=0.05)
    found, wanted = read["encode"]["features"][1].to_numpy()[:400], encode(tiny, samples)[:400]
    assert np.corrcoef(found.ravel(), wanted.ravel())[0, 1] > 0.99


def test_mels_and_whole_features_are_mapped_from_the_cache(examples, tmp_path):
    run_directly(examples / "orchard", tmp_path, settings={"engine.sample_padding": False})
    for stage, column in (("mel", "mel"), ("encode", "features")):
        values = tapemill.read_stage(tmp_path / "out", "apples.flac", stage)[column].chunk(0)
        before = values.to_numpy_ndarray().copy()
        for file in (tmp_path / "cache" / stage).rglob("*.arrow"):
            with file.open("r+b") as stream:
                stream.seek(10_000)
                stream.write(bytes(1000))
        assert (values.to_numpy_ndarray() != before).any()


def test_a_miss_names_a_command_that_fills_it_and_changes_no_row(paused):
    settings = {"vad.min_silence": 30, "decode.logprob_threshold": "none"}
    run_directly(
        paused / "archive", paused, channel_names="a b,c", settings=settings, language="en"
    )
    out, rows = paused / "out", table(paused / "out", "recordings")
    before = tapemill.read_stage(out, paused / "archive/x.wav", "decode")
    shutil.rmtree(paused / "cache")
    with pytest.raises(
        tapemill.UsageError, match=r"decode for x\.wav are not in the cache"
    ) as raised:
        tapemill.read_stage(out, "x.wav", "decode")
    assert not (paused / "cache").exists()
    assert (
        support.tapemill(*shlex.split(str(raised.value).partition("run: tapemill")[2])).returncode
        == 0
    )
    assert tapemill.read_stage(out, "x.wav", "decode") == before
    assert table(out, "recordings") == rows


def test_a_run_that_stops_at_a_stage_can_be_read_though_it_has_no_rows(paused):
    (paused / "manifest.csv").write_text("path,audio.channels\nx.wav,1\n")
    run_directly(paused / "archive", paused, until_stage="encode", manifest=paused / "manifest.csv")
    assert tapemill.read_stage(paused / "out", "x.wav", "encode")["channel"].to_pylist() == [1]
    with pytest.raises(tapemill.UsageError, match="--until decode"):
        tapemill.read_stage(paused / "out", paused / "archive/x.wav", "decode")


def test_the_turns_are_those_of_the_table(examples, embedding_model, tmp_path):
    settings = {"speakers.embedding_model": str(embedding_model)}
    run_directly(examples.with_name("interviews"), tmp_path, diarize=True, settings=settings)
    turns = tapemill.read_stage(tmp_path / "out", "mill.opus", "speakers").to_pylist()
    assert turns == [
        {key: row[key] for key in turns[0]} for row in table(tmp_path / "out", "turns")
    ]
    assert {turn["speaker"] for turn in turns} == {"SPEAKER_00", "SPEAKER_01"}


@pytest.mark.parametrize(
    ("path", "stage", "message"),
    [
        ("0.wav", "encoder", "It takes vad, windows, mel, encode"),
        ("O.wav", "mel", "no recording O.wav. Did you"),
    ],
)
def test_a_wrong_name_is_refused(clips, path, stage, message):
    with pytest.raises(tapemill.UsageError, match=message):
        tapemill.read_stage(clips / "out", path, stage)


def test_a_summary_lists_the_paths_that_its_run_stored(done):
    shutil.copy(done / "archive/0.wav", done / "archive/copy.wav")
    (done / "archive/empty.wav").touch()
    summary = run_directly(done / "archive", done)
    assert (summary.stored, list(summary.failures)) == (("copy.wav",), ["empty.wav"])
    assert run_directly(done / "archive", done).stored == ()
