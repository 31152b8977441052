"""Times reruns of later stages from the cache against the cold run, excluding start-up."""

from benchmarks.speed_parts.bench import Bench, Figures, last_run, working_seconds

TARGETS = {"decode": 1 / 2, "export": 1 / 20}


def run(bench: Bench) -> Figures:
    cold = working_seconds(bench.cold())
    print(f"cold: {cold:.2f} s")
    figures = {"cold_seconds": cold}
    for stage, target in TARGETS.items():
        result = bench.rerun("--from", stage)
        seconds, computed = working_seconds(result), last_run(result)[stage]["computed"]
        print(f"--from {stage}: {seconds:.2f} s, {seconds / cold:.3f} of the cold run")
        bench.check(f"--from {stage}: at most {target}", computed > 0 and seconds <= target * cold)
        figures[stage] = {"seconds": seconds, "share": seconds / cold}
    return figures
