import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tapemill.model.loudness import runs
from tapemill.model.speakers.segmentation import CHUNK_FRAMES, STEP_FRAMES, stitch

CLASSES = [set(), {0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}]


@given(st.lists(st.permutations(range(3)), min_size=4, max_size=4))
def test_voices_keep_their_track_however_each_chunk_numbers_them(orders):
    spoken, frames = [(10, 700), (500, 1300), (1350, 1400)], 3 * STEP_FRAMES + CHUNK_FRAMES
    classes = np.zeros((4, CHUNK_FRAMES, 7), np.float32)
    for chunk, frame in np.ndindex(4, CHUNK_FRAMES):
        now = chunk * STEP_FRAMES + frame
        heard = {orders[chunk][n] for n, (start, end) in enumerate(spoken) if start <= now < end}
        classes[chunk, frame, CLASSES.index(heard)] = 1
    assert (
        sorted(run for track in stitch(classes, frames).active.T for run in runs(track)) == spoken
    )


def test_speech_that_is_never_certain_is_left_out():
    speech = np.repeat([0, 0.7, 0, 0.7, 0.9, 0], 100)[:CHUNK_FRAMES, None]
    classes = np.hstack([1 - speech, speech, np.zeros((CHUNK_FRAMES, 5))])
    assert runs(stitch(classes[None], CHUNK_FRAMES).active.any(axis=1)) == [(300, 500)]
