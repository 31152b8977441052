import soundfile

from tapemill.commands.cache import usage
from tests.support import computed, rows, run_directly


def entries(folder):
    return {kind.kind: kind.entries for kind in usage(folder / "cache")}


def test_mels_go_first_then_samples_then_features_and_small_results_last(done):
    sizes = {kind.kind: kind.size for kind in usage(done / "cache")}
    limit = sum(sizes.values())
    for kind in ("mel", "samples", "encode"):
        before, limit = entries(done), limit - sizes[kind]
        run_directly(done / "archive", done, "export", settings={"cache.limit": limit})
        assert entries(done) == before | {kind: 0}


def test_work_in_flight_is_spared_so_a_limit_of_0_repeats_nothing(speech, tmp_path):
    soundfile.write(tmp_path / "long.wav", speech["morning"], 16000)
    settings = {"run.shard_windows": 1}
    free = run_directly(tmp_path / "long.wav", tmp_path / "free", settings=settings)
    tight = run_directly(tmp_path / "long.wav", tmp_path, settings=settings | {"cache.limit": 0})
    assert computed(tight) == computed(free)
    assert rows(tmp_path / "out") == rows(tmp_path / "free/out")
    assert set(entries(tmp_path).values()) == {0}


def test_a_rerun_takes_first_the_recordings_whose_features_are_left(clips, tmp_path):
    settings = {"cache.limit": "4MB", "run.shard_windows": 1}
    run_directly(clips / "archive", tmp_path, settings=settings)
    assert entries(tmp_path)["encode"] == 3
    summary = run_directly(
        clips / "archive", tmp_path, settings=settings | {"decode.temperatures": 0}
    )
    assert computed(summary)["encode"] == 3


def test_a_recording_larger_than_the_limit_does_not_evict_the_small_results(done, speech):
    soundfile.write(done / "archive/long.wav", speech["morning"], 16000)
    run_directly(done / "archive", done, settings={"cache.limit": "1MB", "run.shard_windows": 1})
    assert entries(done)["decode"] == 8
