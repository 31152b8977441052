"""Which draft model a target can use, and when one is worth its cost."""

import logging
import statistics
from collections.abc import Sequence

from tapemill.configs.errors import TapemillError, UsageError
from tapemill.configs.settings import Settings
from tapemill.model.checkpoint import load_checkpoint
from tapemill.model.checkpoint.hub import REPOSITORIES, within_reach
from tapemill.model.decoding.batch import batch_size
from tapemill.model.engine import Engine
from tapemill.model.tokenizer import ENGLISH_ONLY

log = logging.getLogger(__name__)


_DISTILLED = "distil-large-v3"  # it has large-v3's own encoder, and knows only English
_PARTNERS = {ENGLISH_ONLY: "tiny.en", 51865: "tiny", 51866: _DISTILLED}  # by vocabulary

# The largest batch at which its partner speeds a target up, from benchmarks.draft_shapes. A target
# counts by its width and decoder layers, so a fine-tuned or converted one counts as its parent.
_PAYS = {(768, 12): 1, (1024, 24): 2, (1280, 32): 8}
_TIMED = ("avx2", "vnni256", "vnni512")  # timed with the first; faster sums only favour a draft
_FEWEST = {(768, 12): 4}  # windows; with fewer, what this target gains does not pay for the loading
_FULL_ENOUGH = 15  # seconds; a shorter window has too few tokens to repay a draft's own encoder


def check_pair(target: str, draft: str, size: int | None = None, drafts: int | None = None) -> None:
    """Vocabulary sizes that are not given are told from the names, before any download."""
    size, drafts = size or _vocabulary(target), drafts or _vocabulary(draft)
    if size and drafts and size != drafts:
        raise UsageError(
            f"--draft {draft} cannot draft for {target}: its vocabulary has {drafts} tokens, not "
            f"{size}. Use --draft {_PARTNERS[size]} with that model."
        )


def _vocabulary(name: str) -> int | None:
    repository = REPOSITORIES.get(name, name)
    if repository not in REPOSITORIES.values():
        return None
    return ENGLISH_ONLY if repository.endswith(".en") else 51866 if "v3" in repository else 51865


def suits(draft: str, language: str, settings: Settings) -> bool:
    """A draft that the user named is used in any language."""
    return language == "en" or draft != _DISTILLED or draft == settings.model.draft


class Drafts:
    """Follows `model.draft` for one run."""

    def __init__(self, target: Engine, settings: Settings) -> None:
        self._target, self._settings = target, settings
        self._shapes, self._wish = target.checkpoint.shapes, settings.model.draft
        self._name = (
            _PARTNERS[self._shapes.vocabulary] if self._wish in ("auto", "always") else self._wish
        )
        self._usable: bool | None = None

    def check(self) -> None:
        """Refuse a draft that was asked for and cannot work."""
        if self._wish in ("auto", "none"):
            return
        if (beams := self._settings.decode.beam_size) > 1:
            raise UsageError(
                f"--draft {self._wish} cannot be used with --beam-size {beams}: "
                "a draft speeds up greedy decoding only. Leave out one of the two."
            )
        self._check_vocabulary()

    def choose(self, seconds: Sequence[float]) -> str | None:
        """The draft for waiting windows of these lengths, if any."""
        decode = self._settings.decode
        if self._wish == "none" or not seconds or decode.beam_size > 1:
            return None
        if self._wish != "auto":
            return self._name
        size = self._shapes.width, self._shapes.decoder_layers
        largest = _PAYS.get(size, 0) if len(seconds) >= _FEWEST.get(size, 1) else 0
        if (
            self._target.kind not in _TIMED
            or batch_size(self._target, decode, len(seconds)) > largest
        ):
            return None
        if self._name == _DISTILLED:
            worthwhile = not decode.language or "en" in decode.language
        else:
            worthwhile = statistics.fmean(seconds) >= _FULL_ENOUGH
        return self._name if worthwhile and self._available() else None

    def _available(self) -> bool:
        """A draft that nobody asked for never stops a run."""
        if self._usable is None:
            try:
                self._usable = within_reach(self._name)
                if self._usable:
                    self._check_vocabulary()
            except TapemillError:
                self._usable = False
            if not self._usable:
                log.info("Decoding without a draft, as %s cannot be loaded.", self._name)
        return self._usable

    def _check_vocabulary(self) -> None:
        pair = self._target.checkpoint.name, self._name, self._shapes.vocabulary
        check_pair(*pair)
        check_pair(*pair, load_checkpoint(self._name).shapes.vocabulary)
