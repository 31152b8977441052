"""Times whole runs on `longform` with and without a draft, at batch sizes 1 and 6.

The target's encoder runs once and its time is added to every run, as no draft changes that work.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import harness


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--draft", default="tiny")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 6])
    args = parser.parse_args()
    inputs, flags = [args.data / "longform"], ("--model", args.model, "--language", "en")
    harness.warm_up(*flags, "--draft", args.draft)
    met = []
    with tempfile.TemporaryDirectory() as folder:
        encoded, cache = Path(folder, "encoded"), Path(folder, "cache")
        first = harness.run_tapemill(
            inputs, *flags, "--draft", "none", "--until", "encode", cache=encoded
        )
        shared = sum(row["seconds"] for row in first.tables["runs"])
        print(f"whisper-{args.model} on {harness.describe_machine()}; {shared:.1f} s shared")
        print(
            f"{'batch':<7}{'draft':<7}{'seconds':>9}{'encode':>8}{'decode':>8}{'tokens/pass':>13}{'accepted':>10}"
        )
        for batch in args.batch_sizes:
            seconds, rows, rates = {}, {}, {}
            for draft in ("none", args.draft, "auto"):
                shutil.rmtree(cache, ignore_errors=True)
                shutil.copytree(encoded, cache)
                result = harness.run_tapemill(
                    inputs, *flags, "--draft", draft, "--batch-size", batch, cache=cache
                )
                runs = {row["stage"]: row for row in result.tables["runs"]}
                work = runs["decode"]
                seconds[draft], rates[draft] = (
                    shared + result.cost.seconds,
                    work["tokens"] / work["target_passes"],
                )
                rows[draft] = [result.tables[name] for name in ("segments", "words", "regions")]
                print(
                    f"{batch:<7}{draft:<7}{seconds[draft]:>9.1f}{runs['encode']['seconds']:>8.1f}"
                    f"{work['seconds']:>8.1f}{rates[draft]:>13.2f}"
                    f"{work['accepted_tokens'] / max(work['drafted_tokens'], 1):>10.0%}"
                )
            best = min(seconds["none"], seconds[args.draft])
            met += [
                harness.check("identical rows", rows["none"] == rows[args.draft] == rows["auto"]),
                harness.check("at least 3 tokens per target pass", rates[args.draft] >= 3),
                harness.check(
                    "auto is within 3% of the faster choice", seconds["auto"] <= 1.03 * best
                ),
            ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
