"""Whisper's tokenizer, built with tiktoken from a checkpoint's own vocabulary."""

import functools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import tiktoken

from tapemill.configs.languages import CODES
from tapemill.model.whisper.shapes import FRAMES

ENGLISH_ONLY = 51864  # the size of the `.en` models' vocabulary
VOCABULARIES = (ENGLISH_ONLY, 51865, 51866)

_SPLIT_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

# Symbols that occur in speaker tags and captions for sounds. Their tokens are suppressed.
_SYMBOLS = [*'"#()*+/:;<=>@[\\]^_`{|}~「」『』', "('", '("']
_SYMBOLS += [mark * times for mark in "<>-()♪" for times in (2, 3)]
_SYMBOLS += ["-(", "-[", "[[", "]]", "{{", "}}"]
_MUSIC = "♩♪♫♬♭♮♯"


def read_ranks(path: Path) -> dict[bytes, int]:
    """Returns the text tokens of a `vocab.json` or a `tokenizer.json`, as ranks by bytes."""
    content = json.loads(path.read_bytes())
    vocabulary = content["model"]["vocab"] if path.name == "tokenizer.json" else content
    # These files spell a printable byte as itself, and the others as letters from U+0100 on.
    unprintable = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    letters = {256 + number: byte for number, byte in enumerate(unprintable)}
    eot = vocabulary.get("<|endoftext|>", len(vocabulary))
    return {
        token.translate(letters).encode("latin-1"): rank
        for token, rank in vocabulary.items()
        if rank < eot
    }


class Tokenizer:
    """Text tokens come first, then `eot` and the other special tokens, then the timestamps."""

    def __init__(self, ranks: Mapping[bytes, int], size: int) -> None:
        self._encoding = tiktoken.Encoding(
            "whisper", pat_str=_SPLIT_PATTERN, mergeable_ranks=dict(ranks), special_tokens={}
        )
        self.size = size
        self.multilingual = size != ENGLISH_ONLY
        self.eot = 50257 if self.multilingual else 50256
        self.sot = self.eot + 1
        self.timestamp_begin = size - (FRAMES + 1)
        self.translate = self.timestamp_begin - 6
        self.transcribe = self.timestamp_begin - 5
        self.sot_prev = self.timestamp_begin - 3
        self.no_speech = self.timestamp_begin - 2
        self.no_timestamps = self.timestamp_begin - 1
        self.languages = CODES[: self.translate - self.sot - 1] if self.multilingual else ("en",)

    def encode(self, text: str) -> list[int]:
        """Returns the tokens of `text`. Text that looks like a special token stays text."""
        return self._encoding.encode_ordinary(text)

    def bytes_of(self, tokens: Iterable[int]) -> bytes:
        return self._encoding.decode_bytes([token for token in tokens if token < self.eot])

    def decode(self, tokens: Iterable[int]) -> str:
        """Returns the text of the tokens, leaving out special tokens and timestamps."""
        return self.bytes_of(tokens).decode(errors="replace")

    def language_token(self, code: str) -> int:
        return self.sot + 1 + self.languages.index(code)

    def sot_sequence(self, language: str, task: str) -> list[int]:
        """Returns the start token, then the language and task tokens if the model has them."""
        if not self.multilingual:
            return [self.sot]
        task_token = self.translate if task == "translate" else self.transcribe
        return [self.sot, self.language_token(language), task_token]

    @functools.cached_property
    def suppressed(self) -> frozenset[int]:
        """The tokens that are never sampled: non-speech symbols and most special tokens.

        The checkpoint's own list is not used, because fine-tuning often empties it.
        """
        tokens = {self.encode(" -")[0], self.encode(" '")[0]}
        for symbol in [*_SYMBOLS, *_MUSIC]:
            for spelling in (self.encode(symbol), self.encode(" " + symbol)):
                if len(spelling) == 1 or symbol in _MUSIC:
                    tokens.add(spelling[0])
        tokens -= set(self.encode(" "))  # some vocabularies join no space to the word after it
        return frozenset(tokens | {self.sot, *range(self.translate, self.no_timestamps)})
