"""Chooses a draft model for speculative decoding, and decides when one is worth its cost."""

import logging
import statistics
from collections.abc import Sequence

from tapemill.configs.errors import TapemillError, UsageError
from tapemill.configs.settings import Settings
from tapemill.model.checkpoint import load_checkpoint
from tapemill.model.checkpoint.hub import REPOSITORIES, is_available, repository_of
from tapemill.model.decoding.batch import batch_size
from tapemill.model.engine import Engine
from tapemill.model.tokenizer import ENGLISH_ONLY

log = logging.getLogger(__name__)


_DISTILLED = "distil-large-v3"  # it shares large-v3's encoder, and knows only English
_DEFAULT_DRAFTS = {ENGLISH_ONLY: "tiny.en", 51865: "tiny", 51866: _DISTILLED}  # by vocabulary size

# The largest batch size at which the default draft speeds a target up, as measured by
# benchmarks.draft_shapes. The key is the target's width and number of decoder layers, so a
# fine-tuned or converted model is treated like its parent.
_MAX_BATCH = {(768, 12): 1, (1024, 24): 2, (1280, 32): 8}
# The timings are from avx2. They hold for the others, as a faster tile only favours a draft.
_BENCHMARKED_TILES = ("avx2", "avx512", "vnni256", "vnni512", "amx")
# With fewer windows, this target gains less time than it takes to load the draft.
_MIN_WINDOWS = {(768, 12): 4}
_MIN_MEAN_SECONDS = 15  # a shorter window has too few tokens to repay a draft's own encoder


def check_draft(settings: Settings) -> None:
    """Raises a UsageError for a draft that cannot work, as far as that shows without any model."""
    draft, beams = settings.model.draft, settings.decode.beam_size
    _check_pair(settings.model.name, draft)
    if beams > 1 and draft not in ("auto", "none"):
        raise UsageError(
            f"--draft {draft} cannot be used with --beam-size {beams}: "
            "a draft speeds up greedy decoding only. Leave out one of the two."
        )


def _check_pair(
    target: str,
    draft: str,
    target_vocabulary: int | None = None,
    draft_vocabulary: int | None = None,
) -> None:
    """Raises a UsageError if the draft's vocabulary is not the target's.

    A vocabulary size that is not given is inferred from the model's name, so that the check can run
    before any download.
    """
    target_vocabulary, draft_vocabulary = (
        target_vocabulary or _vocabulary(target),
        draft_vocabulary or _vocabulary(draft),
    )
    if target_vocabulary and draft_vocabulary and target_vocabulary != draft_vocabulary:
        raise UsageError(
            f"--draft {draft} cannot draft for {target}: its vocabulary has "
            f"{draft_vocabulary} tokens, not {target_vocabulary}. "
            f"Use --draft {_DEFAULT_DRAFTS[target_vocabulary]} with that model."
        )


def _vocabulary(name: str) -> int | None:
    repository = repository_of(name)
    if repository not in REPOSITORIES.values():
        return None
    return ENGLISH_ONLY if repository.endswith(".en") else 51866 if "v3" in repository else 51865


def supports_language(draft: str, language: str, settings: Settings) -> bool:
    """Says whether the draft should be used for a window in this language.

    distil-large-v3 drafts only English, unless the user chose it by name.
    """
    return language == "en" or draft != _DISTILLED or draft == settings.model.draft


def takes_earlier_text(target: Engine, settings: Settings) -> bool:
    """Says whether a window's earlier text should be its draft. A model that was asked for wins.

    On MLX a draft could change a near tie, so that a rerun would depend on the run before it.
    """
    greedy = settings.decode.beam_size == 1
    return settings.model.draft == "auto" and greedy and target.kind != "mlx"


class DraftSelector:
    """Applies the `model.draft` setting for one run."""

    def __init__(self, target: Engine, settings: Settings) -> None:
        self._target, self._settings = target, settings
        self._shapes, self._setting = target.checkpoint.shapes, settings.model.draft
        self.name = (
            _DEFAULT_DRAFTS[self._shapes.vocabulary]
            if self._setting in ("auto", "always")
            else self._setting
        )
        self._usable: bool | None = None

    def check(self) -> None:
        """Raises a UsageError if the user asked for a draft with another vocabulary."""
        if self._setting not in ("auto", "none"):
            self._check_vocabulary()

    def choose(self, seconds: Sequence[float]) -> str | None:
        """Returns the name of the draft to use for waiting windows of these lengths, or None."""
        decode = self._settings.decode
        if self._setting == "none" or not seconds or decode.beam_size > 1:
            return None
        if self._setting != "auto":
            return self.name
        size = self._shapes.width, self._shapes.decoder_layers
        max_batch = _MAX_BATCH.get(size, 0) if len(seconds) >= _MIN_WINDOWS.get(size, 1) else 0
        if (
            self._target.kind not in _BENCHMARKED_TILES
            or batch_size(self._target, decode, len(seconds)) > max_batch
        ):
            return None
        if self.name == _DISTILLED:
            worthwhile = not decode.language or "en" in decode.language
        else:
            worthwhile = statistics.fmean(seconds) >= _MIN_MEAN_SECONDS
        return self.name if worthwhile and self._available() else None

    def _available(self) -> bool:
        """Says whether the default draft can be loaded. Its failure must not stop the run."""
        if self._usable is None:
            try:
                self._usable = is_available(self.name)
                if self._usable:
                    self._check_vocabulary()
            except TapemillError:
                self._usable = False
            if not self._usable:
                log.info("Decoding without a draft model, because %s cannot be loaded.", self.name)
        return self._usable

    def _check_vocabulary(self) -> None:
        pair = self._target.checkpoint.name, self.name, self._shapes.vocabulary
        _check_pair(*pair)
        _check_pair(*pair, load_checkpoint(self.name).shapes.vocabulary)
