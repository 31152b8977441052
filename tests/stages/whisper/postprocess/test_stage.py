import shutil
from dataclasses import replace
from functools import partial

import soundfile

from tapemill.stages.audio.stage import hashed
from tapemill.stages.whisper.decode import DECODE
from tapemill.stages.whisper.postprocess.stage import POSTPROCESS
from tapemill.stages.whisper.recogniser import WHISPER
from tapemill.stages.windows import WINDOWS
from tapemill.text.words import split_text
from tapemill.types import Recording
from tests.sounds import RATE, ringing
from tests.support import context_for

TEXT = " A bell rings twice."


def test_words_over_a_bell_are_dropped_as_the_models_and_timed_as_a_persons(tiny, tmp_path):
    soundfile.write(file := tmp_path / "a.wav", ringing(5), RATE)
    tokens = tuple(tiny.checkpoint.tokenizer.encode(TEXT))
    with context_for(tmp_path, until_stage="decode", language="en") as context:
        (window,) = WINDOWS.windows(
            context, hashed(context, Recording("a", str(file), *stat(file)))
        )
        decoded = context.get(DECODE, window)
        result = replace(decoded.result, tokens=tokens, logprobs=(-1.0,) * len(tokens))
        written = replace(decoded, text=replace(decoded.text, tokens=tokens), result=result)
        DECODE.storage.write(context.cache, context.key(DECODE, window), written)
        shutil.rmtree(tmp_path / "cache/align", ignore_errors=True)  # of the model's own tokens
        assert context.get(POSTPROCESS, window).words == ()
        aligner = WHISPER.aligner(context, window.recording, lambda _: "en")
        (words,) = aligner.map(partial(aligner.time_words, window), [split_text(TEXT)])
    assert "".join(word.text for word in words) == TEXT
    assert all(0 <= word.start <= word.end <= 5 * RATE and word.probability for word in words)


def stat(file):
    return file.stat().st_size, file.stat().st_mtime_ns
