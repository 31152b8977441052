"""Chooses the engine for a checkpoint, and keeps it for the next call."""

import functools
import platform
import threading

from tapemill.configs import settings
from tapemill.configs.errors import UsageError
from tapemill.model.checkpoint import Checkpoint, load_checkpoint
from tapemill.model.checkpoint.hub import REPOSITORIES
from tapemill.model.cpu.engine import CpuEngine, choose_tile
from tapemill.model.decoding.slots import PROMPT_TOKENS, context_tokens
from tapemill.model.engine import Engine
from tapemill.model.threads import available_cores
from tapemill.model.tokenizer import Tokenizer

_LOADING = threading.Lock()
_PRECISIONS = {"cpu": ("auto", "int8", "float32"), "mlx": ("auto", "float16", "float32")}


def engine_name(chosen: settings.EngineSettings) -> str:
    """`auto` is MLX on Apple silicon, unless the precision belongs to the other engine."""
    apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    names = ("mlx", "cpu") if apple else ("cpu",)
    for name in names if chosen.name == "auto" else (chosen.name,):
        if chosen.precision in _PRECISIONS[name]:
            return name
    other = "cpu" if name == "mlx" else "mlx"
    raise UsageError(
        f"--precision {chosen.precision} needs --engine {other}. "
        f"The {name} engine runs in {' or '.join(_PRECISIONS[name][1:])}."
    )


def load_engine(model: str, chosen: settings.EngineSettings) -> Engine:
    name = engine_name(chosen)
    with _LOADING:  # threads that ask at once get one engine
        return _engine(load_checkpoint(model), name, chosen)


@functools.lru_cache(maxsize=4)
def _engine(checkpoint: Checkpoint, name: str, chosen: settings.EngineSettings) -> Engine:
    if name == "cpu":
        tile = choose_tile(chosen.precision, chosen.tile)
        return CpuEngine(
            checkpoint, tile, chosen.threads or available_cores(), chosen.sample_padding
        )
    try:
        from tapemill.model.mlx.engine import MlxEngine
    except ImportError as error:
        raise UsageError(
            f"--engine mlx: MLX cannot be imported ({error}). "
            "Install tapemill with its `mlx` extra, or use --engine cpu."
        ) from error
    return MlxEngine(checkpoint, chosen.precision)


def check_settings(name: str, tokenizer: Tokenizer, chosen: settings.DecodeSettings) -> None:
    """Refuse what this model cannot do."""
    for language in chosen.language:
        if language not in tokenizer.languages:
            raise UsageError(
                f"--language {language}: model {name} does not know that language. "
                "Choose a model that does, such as large-v3."
            )
    repository = REPOSITORIES.get(name, name)
    untrained = repository == REPOSITORIES["turbo"] or repository.startswith("distil-whisper/")
    if chosen.task == "translate" and (untrained or not tokenizer.multilingual):
        raise UsageError(
            f"--task translate: model {name} was not trained to translate. "
            "Use small, medium or large-v3."
        )
    if (count := len(context_tokens(tokenizer, chosen.context))) > PROMPT_TOKENS:
        raise UsageError(
            f"The glossary and the prompt together are {count} tokens long, "
            f"and Whisper takes {PROMPT_TOKENS}. Keep only the terms that it misspells."
        )
