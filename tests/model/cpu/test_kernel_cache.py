import numba

from tapemill.model.cpu.kernel_cache import KernelCache


def doubled(folder):
    """Returns 2 * 21 from a newly decorated kernel, and whether that came from the cache."""
    kernel = numba.njit(lambda number: 2 * number)
    kernel._cache = KernelCache(folder, "doubled")
    return kernel(21), bool(kernel.stats.cache_hits)


def test_a_damaged_kernel_is_compiled_again(tmp_path):
    assert [doubled(tmp_path), doubled(tmp_path)] == [(42, False), (42, True)]
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-9], whole[:999] + bytes(99) + whole[1098:]):
        file.write_bytes(damaged)
        assert [doubled(tmp_path), doubled(tmp_path)] == [(42, False), (42, True)]


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert doubled(tmp_path / "file/kernels") == (42, False)
