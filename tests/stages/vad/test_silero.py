import importlib.util
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.configs.errors import UsageError
from tapemill.configs.settings import VadSettings
from tapemill.stages.vad import silero

SILERO = VadSettings(method="silero")


@pytest.fixture
def unloaded():
    silero._load.cache_clear()


def test_it_finds_speech_and_not_a_tone_or_noise(speech):
    noise = np.random.default_rng(0).normal(0, 0.05, 80_000)
    tone = 0.3 * np.sin(np.arange(80_000) / 6)
    samples = np.concatenate([noise, speech["morning"][:96_000], tone], dtype=np.float32)
    ((start, end),) = silero.find_regions([samples], len(samples), SILERO)
    assert abs(start - 80_000) < 16_000
    assert abs(end - 176_000) < 16_000


def test_the_sizes_of_blocks_change_nothing(speech):
    samples = speech["morning"][:300_001]
    whole = silero.probabilities([samples], SILERO)
    assert len(whole) == -(-len(samples) // silero.FRAME)
    pieces = np.split(samples, [0, 1, 700, 262_144, 262_145])
    assert np.array_equal(silero.probabilities(pieces, SILERO), whole)


@pytest.mark.parametrize("length", [0, 1, 512])
def test_next_to_no_samples_hold_no_speech(length):
    assert silero.find_regions([np.zeros(length, np.float32)], length, SILERO) == ()


def test_speech_starts_at_the_upper_threshold_and_ends_under_the_lower():
    chances = np.array([0.4, 0.4, 0.5, 0.4, 0.36, 0.3, 0.45, 0.9, 0, 0], np.float32)
    regions = silero.regions_of(chances, 5120, VadSettings(padding=0, min_silence=0))
    assert regions == ((2 * 512, 5 * 512), (7 * 512, 8 * 512))


@given(st.lists(st.sampled_from([0, 0.4, 1]), min_size=1), st.floats(0, 0.1), st.floats(0, 0.3))
def test_regions_are_apart_and_hold_all_speech(chances, padding, silence):
    length = len(chances) * 512 - 100
    settings = VadSettings(padding=padding, min_silence=silence)
    regions = silero.regions_of(np.array(chances, np.float32), length, settings)
    edges = [edge for region in regions for edge in region]
    assert edges == sorted(set(edges))
    assert all(0 <= edge <= length for edge in edges)
    for frame in np.flatnonzero(np.equal(chances, 1)):
        assert any(start <= frame * 512 < end for start, end in regions)


def test_weights_count_by_their_content(tmp_path):
    (tmp_path / "copy.onnx").write_bytes(silero._installed().read_bytes())
    assert silero.identity(VadSettings(weights=tmp_path / "copy.onnx")) == silero.identity(SILERO)


def test_wrong_weights_are_refused_with_the_way_out(tmp_path, capfd):
    (tmp_path / "text.onnx").write_text("<html>")
    (tmp_path / "empty.onnx").touch()
    streaming = silero._installed().with_name("silero_vad.onnx")
    for path in (*tmp_path.iterdir(), tmp_path / "lost.onnx", tmp_path, streaming):
        with pytest.raises(UsageError, match=rf"(?s){path.name}.*--no-deps.*vad\.weights"):
            silero.identity(VadSettings(weights=path))
    assert capfd.readouterr() == ("", "")


def test_what_is_not_installed_is_named(monkeypatch, unloaded):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match="needs Silero's weights"):
        silero.identity(SILERO)


def test_onnxruntime_is_imported_late_and_the_weights_package_never():
    program = """
import os, sys
from tapemill.stages.vad import silero
assert "onnxruntime" not in sys.modules
silero.identity(silero.VadSettings())
assert not {"silero_vad", "torch"} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    subprocess.run([sys.executable, "-c", program], check=True)
