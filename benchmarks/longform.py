"""tapemill beside faster-whisper on `longform`: whole processes, English given, word times on."""

import sys

from benchmarks import harness


def main() -> None:
    given = harness.arguments(__doc__).parse_args()
    folder = given.data / "longform"
    flags = "--model", given.model, "--language", "en"
    harness.warm_up(*flags)
    results = {
        "faster-whisper": harness.run_faster_whisper(
            given.model, sorted(folder.glob("*.flac")), "--language", "en"
        ),
        "tapemill": harness.run_tapemill([folder], *flags),
    }
    peer, ours = results.values()

    print(f"whisper-{given.model} on {harness.describe_machine()}")
    print(f"{'':<16}{'seconds':>9}{'speed':>7}{'WER %':>7}{'peak GB':>9}")
    for name, result in results.items():
        cost, errors = result.cost, harness.word_error_rate(folder, result.texts)
        speed = peer.cost.seconds / cost.seconds
        print(f"{name:<16}{cost.seconds:>9.1f}{speed:>7.2f}{errors:>7.2f}{cost.peak_gb:>9.2f}")
    print(", ".join(f"{row['stage']} {row['seconds']:.1f} s" for row in ours.tables["runs"]))
    met = [
        harness.check("1.2 times as fast", peer.cost.seconds >= 1.2 * ours.cost.seconds),
        harness.check("WER at most 4.4%", harness.word_error_rate(folder, ours.texts) <= 4.4),
        harness.check("under 2 GB", ours.cost.peak_gb < 2),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
