from dataclasses import replace
from types import SimpleNamespace

import pytest
import soundfile

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings
from tapemill.configs.settings import EngineSettings
from tapemill.model.whisper import drafting
from tapemill.model.whisper.features import distinct_rows
from tapemill.model.whisper.loading import load_draft, load_engine
from tapemill.model.whisper.shapes import Shapes
from tests.checkpoints import random_tensors, write_mlx, write_transformers
from tests.support import computed, encode, rows, run_directly, table

EXACT = EngineSettings(precision="float32")


def entries(folder, kind):
    return len(list((folder / "cache" / kind).rglob("*.arrow")))


@pytest.mark.full
def test_a_distilled_draft_reuses_the_targets_features(examples, tmp_path):
    name = write_transformers(
        tmp_path / "m", lambda all: {k: v for k, v in all.items() if "decoder.layers.3" not in k}
    )
    run_directly(examples, tmp_path / "plain", draft="none")
    summary = run_directly(examples, tmp_path / "drafted", draft=name)
    assert (entries(tmp_path / "drafted", "encode"), computed(summary)["encode"]) == (5, 5)
    assert rows(tmp_path / "drafted/out") == rows(tmp_path / "plain/out")
    (row,) = [row for row in table(tmp_path / "drafted/out", "runs") if row["stage"] == "decode"]
    assert row["drafted_tokens"] > row["accepted_tokens"] > 0
    assert row["tokens"] > row["target_passes"]


def test_each_model_gets_its_own_bands_once_and_35_s_end_at_35_s(speech, tmp_path):
    target = write_mlx(tmp_path / "m", random_tensors(Shapes(128, 64, 1, 1, 51865)))
    soundfile.write(tmp_path / "a.wav", speech["morning"][: 35 * 16000], 16000)
    settings = {
        "vad.method": "none",
        "decode.temperatures": 0,
        "decode.prompt": " a" * 223,
        "decode.no_speech_threshold": "none",  # random weights hear no speech
        "decode.compression_ratio_threshold": "none",
        "align.enabled": False,
    }
    given = {
        "model": target,
        "draft": "tiny",
        "draft_tokens": 1,
        "language": "en",
        "settings": settings,
    }
    assert computed(run_directly(tmp_path / "a.wav", tmp_path, **given))["encode"] == 2
    assert (entries(tmp_path, "mel"), entries(tmp_path, "encode")) == (4, 4)
    assert table(tmp_path / "out", "segments")[-1]["end_time"] == 35
    again = run_directly(tmp_path / "a.wav", tmp_path, "decode", **given)
    assert list(computed(again)) == ["decode", "postprocess", "export"]
    assert again.decoding.drafted_tokens > 0


def test_another_vocabulary_is_refused_before_any_work_with_a_pair_that_works(examples, tmp_path):
    with pytest.raises(
        UsageError, match=r"tiny cannot draft for large-v3.*--draft distil-large-v3"
    ):
        run_directly(tmp_path, tmp_path, model="large-v3", draft="tiny")
    other = write_mlx(tmp_path / "m", random_tensors(Shapes(128, 64, 1, 1, 51866)))
    with pytest.raises(UsageError, match=r"51866 tokens, not 51865\. Use --draft tiny"):
        run_directly(examples, tmp_path, draft=other)
    with pytest.raises(UsageError, match="cannot be used with --beam-size 5"):
        run_directly(examples, tmp_path, draft="tiny", config="accurate")
    assert not (tmp_path / "out").exists()


SMALL, MEDIUM = Shapes(80, 768, 12, 12, 51865), Shapes(80, 1024, 24, 24, 51865)
LARGE_V3, TURBO = Shapes(128, 1280, 32, 32, 51866), Shapes(128, 1280, 32, 4, 51866)


def selector(shapes, kind="avx2", **flags):
    """These models are too large for a test, so only their shapes take part."""
    target = SimpleNamespace(
        checkpoint=SimpleNamespace(name="some/model", shapes=shapes),
        kind=kind,
        lanes=2,
        decoder_batch=lambda settings: settings.batch_size,
    )
    return drafting.DraftSelector(target, load_settings(**flags))


@pytest.mark.parametrize(
    ("shapes", "kind", "seconds", "flags", "wanted"),
    [
        (MEDIUM, "avx2", [28] * 2, {}, "tiny"),
        (replace(MEDIUM, vocabulary=51864), "avx2", [28], {}, "tiny.en"),
        (MEDIUM, "avx2", [28] * 64, {}, "tiny"),
        (MEDIUM, "avx2", [28] * 64, {"batch_size": 16}, None),
        (MEDIUM, "avx2", [3], {}, None),
        (MEDIUM, "avx2", [28], {"beam_size": 5}, None),
        (MEDIUM, "mlx", [28], {}, None),
        (MEDIUM, "avx2", [28], {"draft": "none"}, None),
        (LARGE_V3, "avx2", [3], {}, "distil-large-v3"),
        (LARGE_V3, "avx2", [28], {"language": "de"}, None),
        (TURBO, "avx2", [28], {}, None),
        (SMALL, "avx2", [28] * 64, {}, None),
        (SMALL, "amx", [28] * 64, {}, "tiny"),
        (SMALL, "amx", [28] * 64, {"language": "fr"}, None),
        (SMALL, "amx", [28], {}, None),
        (SMALL, "avx2", [28] * 64, {"batch_size": 1}, "tiny"),
        (SMALL, "mlx", [28] * 64, {"config": "speculative"}, "tiny"),
    ],
)
def test_auto_drafts_only_where_it_was_timed_to_pay(
    shapes, kind, seconds, flags, wanted, monkeypatch
):
    monkeypatch.setattr(drafting, "is_available", lambda name: True)
    monkeypatch.setattr(drafting, "load_checkpoint", lambda name: SimpleNamespace(shapes=shapes))
    chosen = selector(shapes, kind, **flags)
    assert (None if chosen.objection(seconds) else chosen.name) == wanted


def test_auto_goes_on_without_a_draft_that_is_out_of_reach(monkeypatch):
    monkeypatch.setattr(drafting, "is_available", lambda name: False)
    assert selector(LARGE_V3).objection([28]) == "distil-large-v3 cannot be loaded"


@pytest.mark.parametrize(
    ("shapes", "draft", "german"),
    [
        (LARGE_V3, "auto", False),
        (LARGE_V3, "always", False),
        (LARGE_V3, "distil-large-v3", True),
        (MEDIUM, "auto", True),
        (SMALL, "auto", False),
        (SMALL, "always", True),
    ],
)
def test_some_drafts_are_for_english_unless_they_are_asked_for(shapes, draft, german):
    chosen = selector(shapes, draft=draft)
    assert (chosen.suits("en"), chosen.suits("de")) == (True, german)


def test_a_draft_keeps_few_frames_unless_it_has_the_targets_encoder(tiny, speech, tmp_path):
    other = load_engine(write_mlx(tmp_path, random_tensors(Shapes(80, 64, 1, 1, 51865))), EXACT)
    assert load_draft("tiny", load_engine("tiny", EXACT), EXACT) is load_engine("tiny", EXACT)
    features = encode(load_draft("tiny", other, EXACT), speech["morning"][:480_000])
    assert len(distinct_rows(features)[0]) == 640


@pytest.mark.full
def test_tiny_drafts_for_small_on_real_speech(data, tmp_path):
    files, given = (
        sorted((data / "longform").glob("*.flac"))[:2],
        {"model": "small", "cache": tmp_path / "cache"},
    )
    run_directly(files, tmp_path / "plain", draft="none", **given)
    summary = run_directly(files, tmp_path / "drafted", "decode", draft="tiny", **given)
    assert rows(tmp_path / "drafted/out") == rows(tmp_path / "plain/out")
    assert summary.decoding.tokens_per_pass >= 3
