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
    harness.compare(given.model, folder, results)
    met = [
        harness.check("1.2 times as fast", peer.cost.seconds >= 1.2 * ours.cost.seconds),
        harness.check("WER at most 4.4%", harness.word_error_rate(folder, ours.texts) <= 4.4),
        harness.check("under 2 GB", ours.cost.peak_gb < 2),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
