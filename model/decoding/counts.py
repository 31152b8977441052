"""Counts of the work that decoding took."""

from dataclasses import astuple, dataclass


@dataclass
class DecodingCounts:
    """Totals over all fallback attempts. A batched pass counts once for each window in it."""

    tokens: int = 0
    target_passes: int = 0
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    fallbacks: int = 0

    def __add__(self, other: "DecodingCounts") -> "DecodingCounts":
        return DecodingCounts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def tokens_per_pass(self) -> float:
        return self.tokens / max(self.target_passes, 1)

    @property
    def acceptance_rate(self) -> float:
        return self.accepted_tokens / max(self.drafted_tokens, 1)
