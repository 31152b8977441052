import logging

import numpy as np
import pytest

from tapemill.model.cpu.tiles import INTEGER_TILES, choose_tile
from tapemill.model.whisper.cpu.engine import CpuEngine
from tapemill.model.whisper.cpu.weights import encoder_weights
from tests.support import decode_all, encode

TOKENS = [50258, 50259, 50359, 50363, 440, 16814, 322, 264]


@pytest.mark.parametrize(
    "tile", [t for t in INTEGER_TILES if t.runs_here], ids=lambda tile: tile.name
)
def test_every_tile_and_thread_count_gives_the_same_bits(tiny, speech, tile):
    other = CpuEngine(tiny.checkpoint, tile, threads=3)
    features = encode(tiny, speech["apples"])
    assert np.array_equal(encode(other, speech["apples"]), features)
    for ours, theirs in zip(
        *(e.load_slot(features).attend(TOKENS, [(3, 0)]) for e in (tiny, other)), strict=True
    ):
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("threads", [2, 7])
def test_threads_that_share_a_decoder_step_change_no_bit(tiny, speech, threads):
    features = {name: encode(tiny, speech[name]) for name in ("apples", "table")}
    alone, shared = (
        decode_all(CpuEngine(tiny.checkpoint, choose_tile("int8", "auto"), count), features)
        for count in (1, threads)
    )
    assert shared == alone


def test_packed_weights_are_kept_and_made_again_if_damaged(tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TAPEMILL_HOME", str(tmp_path))
    caplog.set_level(logging.INFO, "tapemill")

    def load():
        caplog.clear()
        weights = encoder_weights(tiny.checkpoint, choose_tile("int8", "auto"))
        return "Packing the weights of tiny" in caplog.text, weights.blocks.mlp1.values.tobytes()

    packing, values = load()
    assert packing
    assert load() == (False, values)
    (file,) = tmp_path.glob("weights/*.bin")
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    assert load() == (True, values)
