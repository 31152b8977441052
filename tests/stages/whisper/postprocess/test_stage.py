from dataclasses import replace

import pytest
import soundfile

from tapemill.stages.audio.stage import hashed
from tapemill.stages.whisper.decode import DECODE
from tapemill.stages.whisper.postprocess.stage import POSTPROCESS
from tapemill.stages.windows import WINDOWS
from tapemill.types import Recording, WindowText
from tests.sounds import RATE, ringing
from tests.support import context_for


@pytest.mark.parametrize(("origin", "kept"), [("person", " A bell rings twice."), ("model", "")])
def test_a_persons_text_is_aligned_and_never_dropped(tiny, tmp_path, origin, kept):
    soundfile.write(file := tmp_path / "a.wav", ringing(5), RATE)
    tokens = tuple(tiny.checkpoint.tokenizer.encode(" A bell rings twice."))
    with context_for(tmp_path, until_stage="decode", language="en") as context:
        (window,) = WINDOWS.windows(
            context, hashed(context, Recording("a", str(file), *stat(file)))
        )
        decoded = context.get(DECODE, window)
        result = replace(decoded.result, tokens=tokens, logprobs=(-1.0,) * len(tokens))
        written = replace(decoded, text=WindowText(tokens, "en", origin), result=result)
        DECODE.storage.write(context.cache, context.key(DECODE, window), written)
        words = context.get(POSTPROCESS, window).words
    assert "".join(word.text for word in words) == kept
    assert all(0 <= word.start <= word.end <= window.samples and word.focus for word in words)


def stat(file):
    return file.stat().st_size, file.stat().st_mtime_ns
