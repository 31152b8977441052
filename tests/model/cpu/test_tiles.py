import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from llvmlite import ir

from tapemill.configs.errors import UsageError
from tapemill.model.cpu import amx, tiles
from tapemill.model.cpu.matrix import multiply, new_matrices, new_rows
from tapemill.model.cpu.simd import I32, shuffle
from tapemill.model.cpu.tiles import choose_tile


def dot_product_by_its_definition(builder, name, result, *operands):
    if "vpdpbusd" not in name and "sdot" not in name:
        return builder.call(
            builder.module.globals.get(name) or declare(builder, name, operands), operands
        )
    sums, left, right = operands
    widen = builder.sext if "sdot" in name else builder.zext
    as_bytes, wide = (ir.VectorType(kind, 4 * sums.type.count) for kind in (ir.IntType(8), I32))
    products = builder.mul(
        widen(builder.bitcast(left, as_bytes), wide),
        builder.sext(builder.bitcast(right, as_bytes), wide),
    )
    for first in range(4):
        sums = builder.add(sums, shuffle(builder, products, list(range(first, wide.count, 4))))
    return sums


def declare(builder, name, operands):
    return ir.Function(
        builder.module, ir.FunctionType(ir.VoidType(), [o.type for o in operands]), name
    )


@pytest.fixture(scope="module", params=tiles.INTEGER_TILES, ids=lambda tile: tile.name)
def product(request):
    """Returns a tile's matrix product, emulating VNNI or `sdot` where the CPU lacks it."""
    tile, run = request.param, multiply
    with pytest.MonkeyPatch.context() as patch:
        if not tile.runs_here:
            if tile.name in ("avx2", "avx512", "amx"):
                pytest.skip(f"this CPU cannot run {tile.name}")
            patch.setattr(tiles, "call", dot_product_by_its_definition)
            patch.setattr(tiles, "allow_dot_product", lambda builder: None)
            run = numba.njit(multiply.py_func)  # not cached, as it is not the real thing

        def product(inputs, weights, signed):
            (count, depth), columns = inputs.shape, len(weights)
            rows, packed = (
                new_rows(tile, count, depth, signed),
                new_matrices(tile, 1, columns, depth),
            )
            rows.values[:, :depth], rows.scale[:], packed.scale[:] = inputs, 1, 1
            layout = weights.reshape(columns // 16, 16, depth // 4, 4).transpose(0, 2, 1, 3)
            packed.values[0] = layout.reshape(columns // 16, -1)
            packed.offset[0] = -128 * weights.sum(axis=1)
            out = np.full((count, columns), np.nan, np.float32)
            run(tile, rows, packed, 0, out, False)
            return out

        yield product


def extreme_weights(rng, columns, depth):
    """Returns weights whose every four that share a 16-bit sum are at one bound or both."""
    fours = [
        [127, 1, 0, 0],
        [-128, 0, 0, 0],
        [32] * 4,
        [-32] * 4,
        [64, 64, -64, -64],
        [127, 1, -128, 0],
    ]
    chosen = rng.permuted(rng.choice(fours, (columns, depth // 8, 2)), axis=-1)
    chosen[0], chosen[1] = 32, -32  # the largest sums there can be
    return chosen.reshape(columns, -1, 2, 2, 2).swapaxes(2, 3).reshape(columns, depth)


@pytest.mark.parametrize("depth", [64, 768, 5120])
@pytest.mark.parametrize("signed", [True, False])
def test_a_tile_equals_the_integer_product_at_extreme_values(product, signed, depth):
    rng = np.random.default_rng(depth)
    weights = extreme_weights(rng, 128, depth)
    for count in (*range(1, 14), 16, 17, 32, 33, 37, 85, 200):
        inputs = rng.choice([0, 1, 127, 128, 254, 255, 255, 255], (count, depth))
        inputs[0] = 255
        assert np.array_equal(
            product(inputs, weights, signed),
            ((inputs - 128 * signed) @ weights.T).astype(np.float32),
        )


COMPILE = """
import sys, numba, numpy as np
from tapemill.model.cpu.tiles import choose_tile
from tapemill.model.cpu.matrix import multiply, new_matrices, new_rows
tile = choose_tile("int8", "auto")
out = np.zeros((1, 64), "f4")
given = tile, new_rows(tile, 1, 64), new_matrices(tile, 1, 64, 64), 0, out, False
kinds = tuple(map(numba.typeof, given))
compiled = numba.njit(multiply.py_func)
compiled.compile(kinds)
print(tile.name, compiled.inspect_asm(kinds))
"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="compiles for x86")
@pytest.mark.parametrize(
    ("cpu", "features", "name", "register"),
    [
        ("znver4", "+avx512vnni,+avx512bw", "vnni512", "zmm"),
        pytest.param(
            "icelake-server", "+avx512vnni,+avx512bw", "vnni512", "zmm", marks=pytest.mark.full
        ),
        ("alderlake", "+avxvnni,+avx2", "vnni256", "ymm"),
    ],
)
def test_a_cpu_with_vnni_gets_its_instruction(cpu, features, name, register):
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    text = subprocess.check_output([sys.executable, "-c", COMPILE], env=environment, text=True)
    products = [line for line in text.splitlines() if "vpdpbusd" in line]
    assert text.split()[0] == name
    assert len(products) >= 24
    assert all(register in line for line in products)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="compiles for x86")
def test_a_cpu_with_amx_gets_its_instruction():
    features = "+amx-tile,+amx-int8,+avx512vnni,+avx512bw"
    environment = os.environ | {"NUMBA_CPU_NAME": "sapphirerapids", "NUMBA_CPU_FEATURES": features}
    permit = "from tapemill.model.cpu import amx; amx.request_permission = lambda: True"
    words = [sys.executable, "-c", permit + COMPILE]
    text = subprocess.check_output(words, env=environment, text=True)
    assert text.split()[0] == "amx"
    assert text.count("tdpbusd") >= 6


def test_amx_is_passed_over_where_the_system_refuses_it(monkeypatch):
    features = frozenset({"amx-int8", "avx512vnni", "avx512bw"})
    monkeypatch.setattr(tiles, "cpu_features", lambda: features)
    monkeypatch.setattr(amx, "request_permission", lambda: False)
    assert choose_tile("int8", "auto").name == "vnni512"


def test_a_tile_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setattr(tiles, "cpu_features", frozenset)
    monkeypatch.setattr(tiles, "unlisted_features", frozenset)
    assert choose_tile("int8", "auto").name == "portable"
    with pytest.raises(UsageError, match=r"cannot run avx2\. Use auto, portable"):
        choose_tile("int8", "avx2")
