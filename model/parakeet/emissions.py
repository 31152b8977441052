"""What the transducer writes, and what it carries from one token to the next."""

from dataclasses import dataclass
from typing import NamedTuple

from tapemill.model.cpu.simd import Floats


@dataclass(frozen=True)
class Emission:
    token: int
    logprob: float
    frame: int
    duration: int  # in frames


class Prediction(NamedTuple):
    """What the LSTM has made of the tokens so far."""

    state: Floats  # [layer, the output and the cell, width]
    output: Floats  # projected for the joint network
