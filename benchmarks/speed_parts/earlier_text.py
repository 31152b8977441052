"""Times a rerun with a new glossary, with the earlier text as its draft and with no draft."""

import shutil

from benchmarks import harness
from benchmarks.speed_parts.bench import Bench, Figures, digest, last_run


def run(bench: Bench) -> Figures:
    bench.cold()
    (glossary := bench.scratch / "glossary.txt").write_text("Montmartre\nQuilter\nSaint Ives\n")
    flags, results = (*bench.warmed(), "--from", "decode", "--glossary", glossary), {}
    for draft in ("none", "auto"):
        out = shutil.copytree(bench.scratch / "out", bench.scratch / f"out-{draft}")
        results[draft] = result = harness.run_tapemill(
            [bench.longform], *flags, "--draft", draft, cache=bench.scratch / "cache", out=out
        )
        stages = last_run(result)
        print(
            f"--draft {draft}: {result.cost.seconds:.1f} s,",
            *(f"{stage} {stages[stage]['seconds']:.1f} s," for stage in ("decode", "align")),
            f"{stages['decode']['tokens'] / stages['decode']['target_passes']:.2f} tokens a pass",
        )
    speed = results["none"].cost.seconds / results["auto"].cost.seconds
    bench.check("earlier text: identical rows", digest(results["none"]) == digest(results["auto"]))
    bench.check(f"earlier text: 1.4 times as fast ({speed:.2f})", speed >= 1.4)
    return {"speed": speed}
