import json
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from tapemill.model.whisper.tokenizer import Tokenizer, read_ranks


def fetch(file):
    return Path(hf_hub_download("openai/whisper-tiny", file))


def test_special_tokens_are_those_that_the_checkpoint_lists(tiny):
    tokenizer, listed = (
        tiny.checkpoint.tokenizer,
        json.loads(fetch("generation_config.json").read_bytes()),
    )
    assert sorted(tokenizer.suppressed) == listed["suppress_tokens"]
    assert {f"<|{c}|>": tokenizer.language_token(c) for c in tokenizer.languages} == listed[
        "lang_to_id"
    ]


def test_both_vocabulary_files_give_the_same_ranks():
    ranks = read_ranks(fetch("vocab.json"))
    assert ranks == read_ranks(fetch("tokenizer.json"))
    assert (len(ranks), ranks[b" the"]) == (50257, 264)


@pytest.mark.parametrize(
    ("size", "wanted"),
    [
        (51864, (50256, 50257, 50357, 50358, 50361, 50362, 50363, "en")),
        (51865, (50257, 50258, 50358, 50359, 50362, 50363, 50364, "su")),
        (51866, (50257, 50258, 50359, 50360, 50363, 50364, 50365, "yue")),
    ],
)
def test_each_vocabulary_has_its_own_special_tokens(size, wanted):
    t = Tokenizer({bytes([byte]): byte for byte in range(256)}, size)
    found = (
        t.eot,
        t.sot,
        t.translate,
        t.transcribe,
        t.no_speech,
        t.no_timestamps,
        t.timestamp_begin,
    )
    assert (*found, t.languages[-1]) == wanted


def test_text_that_looks_like_a_special_token_stays_text(tiny):
    tokenizer = tiny.checkpoint.tokenizer
    assert tokenizer.decode(tokenizer.encode("<|endoftext|> größe")) == "<|endoftext|> größe"


def test_a_space_that_is_a_token_of_its_own_is_not_suppressed():
    tokenizer = Tokenizer({bytes([byte]): byte for byte in range(256)}, 51865)
    assert {ord(" "), ord("#")} & tokenizer.suppressed == {ord("#")}
