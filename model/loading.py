"""Chooses the engine for a checkpoint, and keeps it for the next call."""

import functools

from tapemill.configs import settings
from tapemill.model.checkpoint import Checkpoint, load_checkpoint
from tapemill.model.cpu.engine import CpuEngine, choose_tile
from tapemill.model.engine import Engine
from tapemill.model.team import available_cores


def load_engine(model: str, chosen: settings.Engine) -> Engine:
    return _engine(load_checkpoint(model), chosen)


@functools.lru_cache(maxsize=2)
def _engine(checkpoint: Checkpoint, chosen: settings.Engine) -> Engine:
    tile = choose_tile(chosen.precision, chosen.tile)
    return CpuEngine(checkpoint, tile, chosen.threads or available_cores())
