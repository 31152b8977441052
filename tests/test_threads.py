import multiprocessing
import threading

import pytest

from tapemill.threads import ThreadPool, cgroup_quotas, raise_if_cancelled


def test_results_keep_their_order_through_nested_work():
    pool = ThreadPool(3)
    found = pool.map(lambda a: pool.map(lambda b: a * b, range(a)), range(20))
    assert found == [[a * b for b in range(a)] for a in range(20)]


def test_idle_threads_help_with_a_lone_item():
    pool, barrier = ThreadPool(3), threading.Barrier(3, timeout=60)
    (arrivals,) = pool.map(lambda _: pool.map(lambda _: barrier.wait(), range(3)), [None])
    assert sorted(arrivals) == [0, 1, 2]


def test_an_error_stops_the_other_items_and_the_pool_goes_on():
    pool, both, begun = ThreadPool(2), threading.Barrier(2, timeout=60), []

    def work(item):
        begun.append(item)
        both.wait()
        if item == 0:
            raise KeyError("broken")
        while True:
            raise_if_cancelled()

    with pytest.raises(KeyError, match="broken"):
        pool.map(work, range(10))
    assert sorted(begun) == [0, 1]
    assert pool.map(str, [1]) == ["1"]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"cpu.max": "250000 100000"}),
        ("0::/a.slice/b", {"a.slice/cpu.max": "300000 100000", "a.slice/b/cpu.max": "max 100000"}),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
        ),
    ],
)
def test_a_quota_is_found_in_a_container_and_under_systemd(tmp_path, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(cgroup_quotas(tmp_path, tmp_path / "membership")) == [3]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_threads_of_its_own():
    pool = ThreadPool(2)
    pool.map(abs, [-1])
    child = multiprocessing.get_context("fork").Process(target=pool.map, args=(abs, [-1]))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
