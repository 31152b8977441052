"""Compiles for AArch64 on any machine, and runs the result under QEMU."""

import functools
import platform
import re
import shutil
import struct
import subprocess

import numba
import numpy as np
import pytest
from llvmlite import binding, ir

from tapemill.model.cpu import arm, blocks, simd, tiles
from tapemill.model.cpu.simd import F32, I8, I32, I64
from tapemill.model.cpu.tiles import choose_tile

LINUX, MACOS = "aarch64-unknown-linux-gnu", "arm64-apple-darwin"
SDOT = tiles.TILES["sdot"]

# The program is one segment: headers, a system call, the code, then a page for each operand.
BASE, SYSTEM_CALL, CODE, PAGE = 0x400000, 0x80, 0x100, 0x20000
OPERANDS = ("sizes", "inputs", "weights", "ones", "zeros", "offset", "out")
ADDRESS = {name: BASE + PAGE * page for page, name in enumerate(OPERANDS, 1)}
WRITE, EXIT = 64, 93


@pytest.fixture(autouse=True)
def no_features_listed(monkeypatch):
    """Makes LLVM list no CPU features, as it does on macOS."""
    monkeypatch.setattr(numba.config, "CPU_FEATURES", None)
    monkeypatch.setattr(numba.core.codegen, "get_host_cpu_features", str)
    monkeypatch.setattr(tiles, "cpu_features", frozenset)


def optimised(text, triple, cpu):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, opt=3)
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    return machine, module


def assembly(text, triple=LINUX, cpu="generic"):
    machine, module = optimised(text, triple, cpu)
    return machine.emit_assembly(module)


def program(tile, rows):
    """Returns the IR of a program that computes one block and writes it to standard output."""
    module = ir.Module()
    builder = ir.IRBuilder(
        ir.Function(module, ir.FunctionType(ir.VoidType(), []), "start").append_basic_block()
    )

    def at(name, element):
        return builder.inttoptr(I64(ADDRESS[name]), element.as_pointer())

    depth, signed = (simd.read(builder, at("sizes", I64), I64(index), I64) for index in (0, 1))
    element = F32 if tile is tiles.FLOAT_TILE else I8
    operands = blocks._Operands(
        inputs=at("inputs", element),
        input_stride=depth,
        input_scale=at("ones", F32),
        signed=builder.trunc(signed, ir.IntType(1)),
        weights=at("weights", element),
        depth=depth,
        prefetch_offset=I64(0),
        prefetch_step=I64(64),
        scale=at("ones", F32),
        bias=at("zeros", F32),
        offset=at("offset", I32),
        out=at("out", F32),
        out_stride=I64(16),
        add=ir.IntType(1)(0),
    )
    blocks._emit_block(builder, tile, rows, operands)
    system = builder.inttoptr(I64(BASE + SYSTEM_CALL), ir.FunctionType(I64, [I64] * 4).as_pointer())
    builder.call(system, [I64(1), I64(ADDRESS["out"]), I64(rows * 16 * 4), I64(WRITE)])
    builder.call(system, [I64(0), I64(0), I64(0), I64(EXIT)])
    builder.unreachable()
    return str(module)


@functools.cache
def machine_code(rows):
    machine, module = optimised(program(SDOT, rows), LINUX, "generic")
    compiled = binding.ObjectFileRef.from_data(machine.emit_object(module))
    sections = {section.name(): section.data() for section in compiled.sections()}
    assert not any(name and name.endswith(b"text") and b".rela" in name for name in sections)
    (code,) = (data for name, data in sections.items() if name and name.endswith(b"text") and data)
    return code


def executable(code, operands):
    """Returns an ELF file. The code refers to nothing outside itself, so it needs no linker."""
    size = PAGE * (len(OPERANDS) + 1)
    header = struct.pack("<HHIQQQI6H", 2, 183, 1, BASE + CODE, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    segment = struct.pack("<II6Q", 1, 7, 0, BASE, BASE, size, size, PAGE)
    parts = {
        0: b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + header + segment,
        SYSTEM_CALL: struct.pack("<3I", 0xAA0303E8, 0xD4000001, 0xD65F03C0),  # mov x8, x3; svc; ret
        CODE: code,
    } | {ADDRESS[name] - BASE: array.tobytes() for name, array in operands.items()}
    image = bytearray(size)
    for start, data in parts.items():
        image[start : start + len(data)] = data
    return image


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu-aarch64")
@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize(("rows", "depth"), [(1, 64), (2, 768), (3, 1536), (4, 64), (4, 5120)])
def test_sdot_equals_the_integer_product_at_extreme_values(rows, depth, signed, tmp_path):
    rng = np.random.default_rng(depth)
    inputs = rng.choice([0, 1, 127, 128, 254, 255], (rows, depth))
    weights = rng.choice([-128, -127, -1, 0, 1, 127], (16, depth))
    inputs[2:3], inputs[3:], weights[0], weights[1] = 0, 255, 127, -128
    operands = {
        "sizes": np.array([depth, signed], "<i8"),
        "inputs": inputs.astype("u1"),
        "weights": weights.reshape(16, -1, 4).swapaxes(0, 1).astype("i1"),
        "ones": np.ones(16, "<f4"),
        "offset": (-128 * weights.sum(axis=1)).astype("<i4"),
    }
    path = tmp_path / "block"
    path.write_bytes(executable(machine_code(rows), operands))
    path.chmod(0o700)
    out = subprocess.check_output(["qemu-aarch64", "-cpu", "neoverse-n1", path], timeout=30)
    expected = ((inputs - 128 * signed) @ weights.T).astype(np.float32)
    assert np.array_equal(np.frombuffer(out, "<f4").reshape(rows, 16), expected)


@pytest.mark.parametrize(
    ("triple", "cpu"), [(LINUX, "generic"), (LINUX, "neoverse-n1"), (MACOS, "apple-m1")]
)
def test_sdot_multiplies_by_element_and_spills_nothing(triple, cpu):
    text = assembly(program(SDOT, SDOT.rows), triple, cpu)
    loops = [part for part in re.split(r"\n\.?LBB\w+:", text) if "\tsdot" in part]
    products = [line for line in text.splitlines() if "\tsdot" in line]
    assert len(products) >= 32
    assert all(re.search(r"\[[0-3]\]$", line) for line in products)
    assert not any(re.search(r"\bsp\b", loop[: loop.index("\tb.")]) for loop in loops)


@pytest.mark.parametrize("name", ["portable", "float32"])
def test_the_tiles_for_any_cpu_compile_for_arm(name):
    tile = tiles.TILES[name]
    assert "fmla" in assembly(program(tile, tile.rows))


def test_every_vector_operation_compiles_for_arm():
    def everything(floats, integers, small, square):
        a, b = simd.load(floats, 0), simd.splat(floats[16])
        c = simd.hadamard(simd.fma(a, b, simd.maximum(a - b, simd.absolute(a * b))))
        d = simd.times_power_of_two(simd.round_nearest(c / a), a + b)
        simd.store(floats, 0, d * simd.reduce_sum(c) * simd.reduce_max(d))
        simd.store(integers, 0, c)
        simd.store(small, 0, d)
        simd.store_four(floats, 16, (a, b, c, d))
        simd.store_four(small, 16, (a, b, c, d))
        simd.transpose(square, square[16:], floats[0])

    operations = {
        name for name, x in vars(simd).items() if isinstance(x, numba.core.extending._Intrinsic)
    }
    assert operations <= set(everything.__code__.co_names)
    kinds = numba.float32[::1], numba.int32[::1], numba.uint8[::1], numba.float32[:, ::1]
    compiled = numba.njit([kinds], _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    text = assembly(compiled(everything).inspect_llvm(kinds))
    assert re.search(r"fmla\tv\d+\.4s", text)


@pytest.mark.parametrize(
    ("system", "machine", "cpu_info", "listed", "name"),
    [
        ("Darwin", "arm64", None, None, "sdot"),
        ("Darwin", "arm64", None, "", "portable"),
        ("Darwin", "x86_64", None, None, "portable"),
        ("Linux", "aarch64", "Features\t: fp asimd asimdrdm asimddp\n", None, "sdot"),
        ("Linux", "aarch64", "Features\t: fp asimd crc32\n", None, "portable"),
        ("Linux", "aarch64", None, None, "portable"),
    ],
)
def test_sdot_is_chosen_though_llvm_does_not_list_it(
    system, machine, cpu_info, listed, name, monkeypatch, tmp_path
):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(numba.config, "CPU_FEATURES", listed)
    monkeypatch.setattr(arm, "_CPU_INFO", tmp_path / "cpuinfo")
    if cpu_info:
        (tmp_path / "cpuinfo").write_text(cpu_info)
    assert choose_tile("int8", "auto").name == name
