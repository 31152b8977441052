"""Prepares the inputs of a product: layer norm or GELU, then rotation, then quantisation.

Inputs and weights are both multiplied by a Hadamard matrix, 64 values at a time. That leaves their
product unchanged and spreads outliers, which halves the quantisation error. For the float32 tile,
the `quantise_` functions rotate but do not round.
"""

from typing import NamedTuple

import numpy as np

from tapemill.model.cpu.jit import inner, kernel
from tapemill.model.cpu.matrix import BLOCK, InputRows
from tapemill.model.cpu.simd import (
    LANES,
    Floats,
    Vector,
    absolute,
    fma,
    hadamard,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    round_nearest,
    splat,
    store,
    times_power_of_two,
)

LOG2_E = 1.4426950408889634
MIN_SCALE = 1e-20  # stands in for a scale of zero


class LayerNorms(NamedTuple):
    gain: Floats  # [layer, width]
    bias: Floats


@inner
def exp2(x: Vector) -> Vector:
    """Returns 2**x to float32's accuracy, for x up to 100. It treats x below -100 as -100."""
    x = maximum(x, -100.0)
    part = x - round_nearest(x)
    series = fma(part, 1.32764720e-3, 9.67554133e-3)
    series = fma(fma(series, part, 5.55071327e-2), part, 2.40221197e-1)
    series = fma(fma(series, part, 6.93146967e-1), part, 1.00000007)
    return times_power_of_two(series, x)


@inner
def approx_exp2(x: Vector) -> Vector:
    """Returns 2**x to within 0.2%, which is all the accuracy that a byte can hold."""
    x = maximum(x, -100.0)
    part = x - round_nearest(x)
    return times_power_of_two(fma(fma(part, 0.23842894, 0.70344801), part, 1.00044314), x)


@inner
def _gelu(x: Vector) -> Vector:
    """Returns GELU, using the erf of Abramowitz and Stegun (7.1.26), accurate to 1.5e-7."""
    size = absolute(x)
    t = 1.0 / fma(size, 0.3275911 / 2**0.5, 1.0)
    series = fma(fma(t, 1.061405429, -1.453152027), t, 1.421413741)
    series = fma(fma(series, t, -0.284496736), t, 0.254829592) * t
    return fma(series * exp2(x * x * (-0.5 * LOG2_E)), size * -0.5, maximum(x, 0.0))


@inner
def _layer_norm_row(row: Floats, norms: LayerNorms, layer: int, out: Floats) -> None:
    sums = squares = splat(0.0)
    for at in range(0, len(row), LANES):
        sums += load(row, at)
    mean = reduce_sum(sums) / len(row)
    for at in range(0, len(row), LANES):
        centred = load(row, at) - mean
        squares = fma(centred, centred, squares)
    inverse = 1 / np.sqrt(reduce_sum(squares) / len(row) + 1e-5)
    gain, bias = norms.gain[layer], norms.bias[layer]
    for at in range(0, len(row), LANES):
        store(out, at, fma((load(row, at) - mean) * inverse, load(gain, at), load(bias, at)))


@inner
def rotate(row: Floats, out: Floats) -> float:
    """Multiplies each 64 values by the unscaled Hadamard matrix. Returns the largest magnitude."""
    peak = splat(MIN_SCALE)
    for at in range(0, len(row), BLOCK):
        a, b = hadamard(load(row, at)), hadamard(load(row, at + 16))
        c, d = hadamard(load(row, at + 32)), hadamard(load(row, at + 48))
        a, b, c, d = a + b, a - b, c + d, c - d
        a, b, c, d = a + c, b + d, a - c, b - d
        store(out, at, a)
        store(out, at + 16, b)
        store(out, at + 32, c)
        store(out, at + 48, d)
        pair = maximum(absolute(a), absolute(b))
        peak = maximum(peak, maximum(pair, maximum(absolute(c), absolute(d))))
    return reduce_max(peak)  # type: ignore[no-any-return]


@inner
def quantise_row(row: Floats, rows: InputRows, index: int) -> None:
    work, out = rows.work, rows.values[index]
    peak = rotate(row, work)
    if out.itemsize == 1:
        rows.scale[index] = peak / 127
        for at in range(0, len(row), LANES):
            store(out, at, fma(load(work, at), 127 / peak, 128.0))
    else:
        rows.scale[index] = 1
        for at in range(0, len(row), LANES):
            store(out, at, load(work, at))


@kernel
def quantise_rows(x: Floats, rows: InputRows) -> None:
    """Stores x in `rows`."""
    for index in range(len(x)):
        quantise_row(x[index], rows, index)


@kernel
def quantise_layer_norm(x: Floats, norms: LayerNorms, layer: int, rows: InputRows) -> None:
    """Stores layer_norm(x) in `rows`."""
    work = rows.work[: x.shape[1]]
    for index in range(len(x)):
        _layer_norm_row(x[index], norms, layer, work)
        quantise_row(work, rows, index)


@kernel
def quantise_gelu(x: Floats, rows: InputRows) -> None:
    """Stores gelu(x) in `rows`."""
    work = rows.work[: x.shape[1]]
    for index in range(len(x)):
        row = x[index]
        for at in range(0, len(row), LANES):
            store(work, at, _gelu(load(row, at)))
        quantise_row(work, rows, index)


@kernel
def layer_norm(x: Floats, norms: LayerNorms, layer: int) -> None:
    """Applies layer norm to x in place."""
    for index in range(len(x)):
        _layer_norm_row(x[index], norms, layer, x[index])


@kernel
def gelu(x: Floats) -> None:
    """Applies GELU to x in place."""
    for index in range(len(x)):
        row = x[index]
        for at in range(0, len(row), LANES):
            store(row, at, _gelu(load(row, at)))
