"""The default VAD with the real network, on speech that the network alone would lose."""

import numpy as np
import pytest
from scipy import signal

from tapemill.configs.settings import SEGMENTATION_MODEL, VadSettings
from tapemill.model.loudness import frame_energies
from tapemill.model.speakers.networks import SEGMENTATION
from tapemill.model.speakers.segmentation import even_chunks
from tapemill.stages.vad.pyannote import find_regions
from tapemill.threads import shared_pool
from tests.sounds import RATE, breath, hiss, music, whispered


def kept(*parts):
    """Returns a mark for each sample that is put to the model, in an array for each part."""
    samples = np.concatenate(parts).astype(np.float32)
    chunks = even_chunks(SEGMENTATION.load(SEGMENTATION_MODEL), samples, shared_pool(1))
    sections, marks = [((0, len(samples)), chunks)], np.zeros(len(samples), bool)
    regions, _ = find_regions(sections, frame_energies([samples]), len(samples), VadSettings())
    for start, end in regions:
        marks[start:end] = True
    return np.split(marks, np.cumsum([len(part) for part in parts]))


def by_radio(voice):
    clipped = np.clip(0.4 * voice / voice.std() + hiss(len(voice) / RATE, 0.15), -0.2, 0.2)
    return signal.sosfilt(signal.butter(6, [500, 2200], "band", fs=RATE, output="sos"), clipped) / 4


@pytest.mark.parametrize("change", [whispered, by_radio, lambda voice: voice / 25])
def test_a_whisper_a_radio_and_a_faint_voice_are_kept_beside_plain_speech(speech, change):
    voice, plain = speech["table"], speech["apples"][: 4 * RATE]
    marks = kept(plain, change(voice) + hiss(len(voice) / RATE, 1e-4), plain)[1]
    assert marks[abs(voice) > 0.02].mean() > 0.99


def test_pauses_and_faint_breaths_are_left_out_and_music_is_not(speech):
    pause = np.concatenate([hiss(1), breath(0.4) / 30 + hiss(0.4), hiss(1)])
    marks = kept(speech["apples"], pause, speech["table"], music(6))
    assert (marks[1].mean() < 0.1, marks[3].all()) == (True, True)


def test_without_any_speech_all_sound_is_kept():
    assert kept(hiss(3), music(6) / 30)[1].all()
