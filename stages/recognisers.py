"""The recognisers. To add one, write its module and list it here."""

from tapemill.configs.settings import Settings
from tapemill.stages.parakeet.recogniser import PARAKEET
from tapemill.stages.recogniser import Recogniser
from tapemill.stages.whisper.recogniser import WHISPER

RECOGNISERS: list[Recogniser] = [WHISPER, PARAKEET]  # the first takes any name that no other does


def recogniser_for(settings: Settings) -> Recogniser:
    return next(each for each in reversed(RECOGNISERS) if each.serves(settings))
