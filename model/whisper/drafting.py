"""Chooses a draft model for speculative decoding, and decides when one is worth its cost."""

import logging
import statistics
from collections.abc import Sequence

from tapemill.configs.errors import TapemillError, UsageError
from tapemill.configs.settings import Settings
from tapemill.model.hub import REPOSITORIES, is_available, repository_of
from tapemill.model.whisper.checkpoint import load_checkpoint
from tapemill.model.whisper.decoding.batch import batch_size
from tapemill.model.whisper.engine import Engine
from tapemill.model.whisper.tokenizer import ENGLISH_ONLY

log = logging.getLogger(__name__)


_DISTILLED = "distil-large-v3"  # it shares large-v3's encoder, and knows only English
_DEFAULT_DRAFTS = {ENGLISH_ONLY: "tiny.en", 51865: "tiny", 51866: _DISTILLED}  # by vocabulary size

# By tile, the largest batch size at which the default draft speeds a target up, going by
# benchmarks.draft_shapes. A target counts by its width and number of decoder layers, so a
# fine-tuned or converted model is treated like its parent.
_SMALL = 768, 12
_ON_AVX2 = {_SMALL: 2, (1024, 24): 8, (1280, 32): 8}
_MAX_BATCH = {
    "amx": _ON_AVX2 | {_SMALL: 8},
    "vnni512": _ON_AVX2 | {_SMALL: 6},
    # These two lie between avx2 and vnni512, and a faster tile only favours a draft.
    "vnni256": _ON_AVX2,
    "avx512": _ON_AVX2,
    "avx2": _ON_AVX2,
}
# With fewer windows, this target gains less time than it takes to load the draft.
_MIN_WINDOWS = {_SMALL: 4}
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
        self._size = self._shapes.width, self._shapes.decoder_layers
        self._usable: bool | None = None

    def suits(self, language: str) -> bool:
        """Says whether the draft should be used for a window in this language.

        distil-large-v3 drafts only English, unless the user chose it by name. So does tiny for
        small under `auto`, as its narrow gain was measured on English alone.
        """
        if self.name == _DISTILLED:
            return language == "en" or self._setting == _DISTILLED
        return language == "en" or self._setting != "auto" or self._size != _SMALL

    def check(self) -> None:
        """Raises a UsageError if the user asked for a draft with another vocabulary."""
        if self._setting not in ("auto", "none"):
            self._check_vocabulary()

    def objection(self, seconds: Sequence[float]) -> str | None:
        """Returns why the draft should not be used for these windows, as a clause, or None."""
        decode = self._settings.decode
        if self._setting == "none":
            return "--draft is none"
        if decode.beam_size > 1:
            return "beam search cannot use one"
        if self._setting != "auto":
            return None
        if not (max_batch := _MAX_BATCH.get(self._target.kind, {}).get(self._size, 0)):
            return "none is known to speed up this model on this engine"
        if len(seconds) < _MIN_WINDOWS.get(self._size, 1):
            return "too few windows were waiting to repay loading it"
        if batch_size(self._target, decode, len(seconds)) > max_batch:
            return f"a batch of over {max_batch} is faster without it on this CPU"
        if not any(map(self.suits, decode.language or ["en"])):
            return self.only_english
        if self.name != _DISTILLED and statistics.fmean(seconds) < _MIN_MEAN_SECONDS:
            return "the windows were too short to repay its encoder"
        return None if self._available() else f"{self.name} cannot be loaded"

    @property
    def only_english(self) -> str:
        return f"{self.name} drafts only English for this model"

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
