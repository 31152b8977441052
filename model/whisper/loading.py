"""Chooses the engine for a checkpoint, and caches it for the next call."""

import functools
import threading

from tapemill.configs.errors import UsageError
from tapemill.configs.settings import DecodeSettings, EngineSettings
from tapemill.model.cpu.tiles import choose_tile
from tapemill.model.engines import engine_name, no_mlx
from tapemill.model.hub import REPOSITORIES, repository_of
from tapemill.model.whisper.checkpoint import Checkpoint, load_checkpoint
from tapemill.model.whisper.cpu.engine import CpuEngine
from tapemill.model.whisper.decoding.slots import MAX_PROMPT_TOKENS, context_tokens
from tapemill.model.whisper.engine import Engine
from tapemill.model.whisper.merge_plan import choose_merging
from tapemill.model.whisper.tokenizer import Tokenizer
from tapemill.threads import available_cores

DRAFT_SHARE = 0.4  # of its frames of sound
_LOADING = threading.Lock()


def load_engine(model: str, settings: EngineSettings) -> Engine:
    name = engine_name(settings)
    with _LOADING:  # so that concurrent callers get the same engine
        return _engine(load_checkpoint(model), name, settings)


def load_draft(model: str, target: Engine, settings: EngineSettings) -> Engine:
    """Loads a draft model, whose encoder may be crude, as no draft changes the output.

    One that has its target's encoder stays as exact, so that it can use the same features.
    """
    if load_checkpoint(model).digests.encoder != target.checkpoint.digests.encoder:
        crude = {"name": engine_name(settings), "precision": "auto", "merge_frames": DRAFT_SHARE}
        settings = settings.model_copy(update=crude)
    return load_engine(model, settings)


@functools.lru_cache(maxsize=4)
def _engine(checkpoint: Checkpoint, name: str, settings: EngineSettings) -> Engine:
    merging = choose_merging(checkpoint.shapes, settings.merge_frames)
    if name == "cpu":
        tile = choose_tile(settings.precision, settings.tile)
        threads = settings.threads or available_cores()
        return CpuEngine(checkpoint, tile, threads, settings.sample_padding, merging)
    try:
        from tapemill.model.whisper.mlx.engine import MlxEngine
    except ImportError as error:
        raise no_mlx(error) from error
    return MlxEngine(checkpoint, settings.precision, merging)


def check_settings(name: str, tokenizer: Tokenizer, settings: DecodeSettings) -> None:
    """Raises a UsageError if the model cannot handle the language, the task or the prompt."""
    for language in settings.language:
        if language not in tokenizer.languages:
            raise UsageError(
                f"--language {language}: model {name} does not know that language. "
                "Choose a model that does, such as large-v3."
            )
    repository = repository_of(name)
    untrained = repository == REPOSITORIES["turbo"] or repository.startswith("distil-whisper/")
    if settings.task == "translate" and (untrained or not tokenizer.multilingual):
        raise UsageError(
            f"--task translate: model {name} was not trained to translate. "
            "Use small, medium or large-v3."
        )
    if (count := len(context_tokens(tokenizer, settings.prompt))) > MAX_PROMPT_TOKENS:
        raise UsageError(
            f"The prompt is {count} tokens long, and Whisper takes {MAX_PROMPT_TOKENS}. Shorten "
            "it, and give any names and terms with --glossary."
        )
