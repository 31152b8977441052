"""Every setting that affects rows: what a dry run says of it, and that a recording can own it."""

import shutil

import av
import numpy as np
import pytest

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings
from tapemill.configs.settings import SEGMENTATION_MODEL, Settings
from tapemill.model.speakers import networks
from tapemill.runtime.coordinator import process
from tapemill.types import Recording
from tests.checkpoints import write_transformers
from tests.sounds import RATE, hiss, ringing
from tests.support import computed, context_for, full, planned, plans, run_directly

FROM_VAD = "vad windows mel encode language decode align postprocess export"
FROM_DECODE = "decode align postprocess export"

# Each with another value, and the stages that it must make compute.
CHANGES = {
    "model.name": ("a folder", f"language {FROM_DECODE}"),  # only its decoder differs
    "model.fallback": ("base", "export"),  # tests/stages/parakeet tries it with Parakeet
    "engine.name": ("mlx", f"encode language {FROM_DECODE}"),
    "engine.precision": ("float32", f"encode language {FROM_DECODE}"),
    "engine.sample_padding": (False, "export"),  # tiny never samples its padding
    "engine.merge_frames": (0.7, f"encode language {FROM_DECODE}"),
    "audio.track": (1, f"audio segmentation {FROM_VAD}"),
    "audio.channels": (1, f"audio segmentation {FROM_VAD}"),
    "audio.channel_names": ("A,B", f"audio segmentation {FROM_VAD}"),
    "vad.method": ("silero", FROM_VAD),
    "speakers.segmentation_model": ("a file", f"segmentation {FROM_VAD}"),
    "vad.weights": ("unused.onnx", "export"),
    "vad.clips": ("1,5", f"segmentation {FROM_VAD}"),
    "vad.margin_db": (40, FROM_VAD),
    "vad.padding": (0.1, FROM_VAD),
    "vad.min_silence": (10, FROM_VAD),
    "windows.max_seconds": (5, FROM_VAD.removeprefix("vad ")),
    "decode.language": ("de", FROM_DECODE),
    "decode.language_scope": ("window", FROM_VAD.removeprefix("vad ")),
    "decode.task": ("translate", FROM_DECODE),
    "decode.prompt": ("no capitals here", FROM_DECODE),
    "decode.glossary": (["Njord"], FROM_DECODE),
    "decode.timestamps": (True, FROM_DECODE),
    "decode.beam_size": (2, FROM_DECODE),
    "decode.patience": (2, FROM_DECODE),
    "decode.length_penalty": (1, FROM_DECODE),
    "decode.best_of": (2, FROM_DECODE),
    "decode.temperatures": (0.3, FROM_DECODE),
    "decode.logprob_threshold": ("none", FROM_DECODE),
    "decode.compression_ratio_threshold": (3, FROM_DECODE),
    "decode.no_speech_threshold": (0.9, FROM_DECODE),
    "decode.second_pass": (True, None),  # that depends on the gaps
    "align.enabled": (False, "postprocess export"),
    "align.method": ("openai", "postprocess export"),
    "align.median_width": (1, "align postprocess export"),
    # tests/stages/speakers/test_diarization.py tries these with the networks.
    "speakers.enabled": (False, None),
    "speakers.count": ("auto", None),
    "speakers.threshold": (0.5, "export"),
    "speakers.names": ("Ann", "export"),
    "speakers.embedding_model": ("unused.onnx", "export"),
    "speakers.rttm": ("a file", "export"),
    "export.script": ("simplified", "export"),
    "export.replace": ({"apples": "pears"}, "export"),
}
QUICK = ("audio.track", "vad.padding", "decode.timestamps", "align.median_width", "export.replace")
CASES = [*QUICK, *full(*(key for key in CHANGES if key not in QUICK))]

# A dry run cannot know which gaps a first pass will leave, so there is no second one here.
BASE = {"decode.second_pass": False}


@pytest.fixture(scope="module")
def base(speech, tmp_path_factory):
    """A finished file with two stereo tracks. In each, two sides speak, a tone between."""
    folder = tmp_path_factory.mktemp("base")
    with av.open(folder / "a.mkv", "w") as file:
        tracks = [file.add_stream("flac", RATE, layout="stereo") for _ in range(2)]
        for track, names in zip(tracks, [("apples", "table"), ("evening", "morning")], strict=True):
            samples = np.stack([hiss(12), hiss(12)[::-1]])
            samples[0, RATE : 4 * RATE + RATE // 2] += speech[names[0]][: 3 * RATE + RATE // 2]
            samples[1, 7 * RATE : 11 * RATE] += speech[names[1]][: 4 * RATE]
            samples[0, 5 * RATE : 6 * RATE + RATE // 2] += ringing(1.5) / 15
            frame = av.AudioFrame.from_ndarray(np.float32(samples), "fltp", "stereo")
            frame.sample_rate, frame.pts = RATE, 0
            file.mux(track.encode(frame) + track.encode(None))
    run_directly(folder / "a.mkv", folder, settings=BASE)
    return folder


def changed(key, folder):
    def other_decoder(tensors):
        name = "model.decoder.layer_norm.weight"
        return tensors | {name: tensors[name] * np.float32(1.01)}

    if key == "speakers.rttm":
        (folder / "a.rttm").write_text("SPEAKER a 1 0 9 <NA> <NA> Ann <NA> <NA>")
        return {key: folder / "a.rttm"}
    if key == "speakers.segmentation_model":  # the same network, with steeper leaky ReLUs
        slopes = np.float32(0.01).tobytes(), np.float32(0.2).tobytes()
        file = networks.SEGMENTATION._on_disk(SEGMENTATION_MODEL)
        (folder / "other.onnx").write_bytes(file.read_bytes().replace(*slopes))
        return {key: str(folder / "other.onnx")}
    is_model = key == "model.name"
    return {key: write_transformers(folder / "m", other_decoder) if is_model else CHANGES[key][0]}


def test_every_setting_that_affects_rows_is_tried():
    assert CHANGES.keys() == Settings().affecting_rows().keys()


@pytest.mark.parametrize("key", CASES)
def test_a_dry_run_names_exactly_the_stages_that_then_compute(base, tmp_path, key):
    folder = shutil.copytree(base, tmp_path / "copy")
    given = {"model": None, "settings": {"model.name": "tiny"} | BASE | changed(key, tmp_path)}
    named = planned(base / "a.mkv", folder, **given)
    assert named == list(computed(run_directly(base / "a.mkv", folder, **given)))
    if stages := CHANGES[key][1]:
        assert named == stages.split()


@pytest.mark.parametrize(
    ("evicted", "stages"),
    [
        ("mel", FROM_DECODE),
        ("encode", f"encode {FROM_DECODE}"),
        ("mel encode", f"mel encode {FROM_DECODE}"),
        ("mel samples encode", f"audio mel encode {FROM_DECODE}"),
        ("samples levels", f"audio mel {FROM_DECODE}"),
        ("language", f"language {FROM_DECODE}"),
    ],
)
def test_a_dry_run_knows_what_has_left_the_cache(base, tmp_path, evicted, stages):
    folder = shutil.copytree(base, tmp_path / "copy")
    for kind in evicted.split():
        shutil.rmtree(folder / "cache" / kind)
    given = {"settings": BASE, "beam_size": 2}
    named = planned(base / "a.mkv", folder, **given)
    assert named == list(computed(run_directly(base / "a.mkv", folder, **given))) == stages.split()


@pytest.mark.parametrize(
    ("first", "then", "caveat"),
    [
        ({}, {"align.method": "openai"}, "new stretches to retry"),
        ({"decode.language": "en"}, {}, "the language that it detects"),
        ({}, {"vad.margin_db": 6.01}, "cut as before"),
    ],
)
def test_a_dry_run_says_what_it_cannot_know(base, tmp_path, first, then, caveat):
    run_directly(base / "a.mkv", tmp_path, settings=first)
    (plan,) = plans(base / "a.mkv", tmp_path, settings=then, reset="language")
    assert caveat in " ".join(plan.caveats)


def test_a_dry_run_knows_that_a_draft_needs_features_of_its_own(base, tmp_path):
    def other_encoder(tensors):
        name = "model.encoder.layer_norm.weight"
        return tensors | {name: tensors[name] * np.float32(1.01)}

    given = {"model": write_transformers(tmp_path / "m", other_encoder), "settings": BASE}
    run_directly(base / "a.mkv", tmp_path, **given)
    named = planned(base / "a.mkv", tmp_path, "decode", draft="always", **given)
    assert named == ["encode", *FROM_DECODE.split()]


def test_a_dry_run_refuses_the_prompts_that_the_run_refuses(base, tmp_path):
    prompt = " ".join(f"Zyx{number}" for number in range(200))
    (tmp_path / "list.csv").write_text(f"path,decode.prompt\na.mkv,{prompt}\n")
    for start in (planned, run_directly):
        with pytest.raises(UsageError, match="tokens long"):
            start(base / "a.mkv", tmp_path, prompt=prompt)
        with pytest.raises(UsageError, match=r"list\.csv, line 2: .* tokens long"):
            start(base / "a.mkv", tmp_path, manifest=tmp_path / "list.csv")


class Collected(list):
    def reuse(self, recordings):
        return recordings

    def store(self, transcripts):
        self.extend(transcripts)


@pytest.mark.parametrize("key", CASES)
def test_a_recordings_own_setting_gives_the_rows_of_a_run_with_that_setting(base, tmp_path, key):
    def transcript(name, settings, overrides):
        folder, output = shutil.copytree(base, tmp_path / name), Collected()
        given = {"model": None, "settings": {"model.name": "tiny"} | BASE | settings}
        with context_for(folder, **given) as context:
            recording = Recording("a.mkv", str(base / "a.mkv"), None, None, overrides=overrides)
            process(context, [recording], output)
        (found,) = output
        return found.recording.text, found.recording.settings, found.segments, found.words

    change, (section, name) = changed(key, tmp_path), key.split(".")
    value = getattr(getattr(load_settings(settings=change), section), name)
    wanted = transcript("run", change, ())
    assert transcript("own", {}, ((key, value),)) == wanted
    assert wanted[0]
