import random

from hypothesis import given
from hypothesis import strategies as st

from tapemill.configs.loading import load_settings
from tapemill.runtime.shards import ShardScheduler, ShardSizer
from tapemill.types import Recording, Window


@given(st.lists(st.integers(0, 9), min_size=1), st.integers(1, 6), st.integers(1, 4), st.integers())
def test_in_any_order_of_finishing_each_window_runs_once_before_its_recording_ends(
    counts, size, workers, seed
):
    windows = {
        recording: [Window(recording, f"{number}-{n}", ((n, n + 1),)) for n in range(count)]
        for number, count in enumerate(counts)
        for recording in [Recording(str(number), "", 1, 1, str(number))]
    }
    sizer = ShardSizer(load_settings(settings={"run.shard_windows": size}), 0, workers, 1)
    scheduler, rng = ShardScheduler(list(windows), sizer, workers), random.Random(seed)
    running, ran, ended = [], [], []
    while True:
        while len(running) < workers and (shard := scheduler.next_shard()):
            if isinstance(shard[0], Recording):
                scheduler.begin_reading(shard)
            running.append(shard)
            assert len(shard) <= 1.5 * size + 1
        if not running:
            break
        for bulky in (False, True):
            in_use = set(scheduler.owners_in_use(bulky))
            assert {item.owner for shard in running for item in shard} <= in_use
        shard = running.pop(rng.randrange(len(running)))
        if isinstance(shard[0], Recording):
            scheduler.finish_reading(shard, [w for each in shard for w in windows[each]])
        else:
            scheduler.finish_windows(shard)
            ran += shard
        for recording in scheduler.pop_finished():
            assert set(windows[recording]) <= set(ran)
            ended.append(recording)
    assert (len(ended), set(ended), scheduler.left) == (len(windows), set(windows), 0)
    assert len(ran) == len(set(ran)) == sum(counts)
