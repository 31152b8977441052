"""Compares the `accurate` profile with faster-whisper at five beams, on `longform`.

Both compute word times.
"""

import sys

from benchmarks import harness


def main() -> None:
    args = harness.arguments(__doc__).parse_args()
    folder, flags = args.data / "longform", ("--model", args.model, "--language", "en")
    harness.warm_up(*flags)
    files = sorted(folder.glob("*.flac"))
    peer = harness.run_faster_whisper(args.model, files, "--language", "en", "--beams", 5)
    ours = harness.run_tapemill([folder], *flags, "--config", "accurate")
    harness.compare(args.model, folder, {"faster-whisper": peer, "tapemill": ours})
    met = [
        harness.check("less time", ours.cost.seconds < peer.cost.seconds),
        harness.check("WER at most 3.8%", harness.word_error_rate(folder, ours.texts) <= 3.8),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
