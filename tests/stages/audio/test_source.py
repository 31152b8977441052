import errno
import os

import pytest

from tapemill.configs.errors import SourceError
from tapemill.stages.audio.decode import decode
from tapemill.stages.audio.source import open_source


@pytest.mark.parametrize("name", ["orchard/apples.flac", "harbour/evening.mp3"])
@pytest.mark.parametrize("good_bytes", [0, 60_000])
def test_a_failed_read_is_neither_bad_content_nor_the_end(examples, monkeypatch, name, good_bytes):
    pread = os.pread

    def failing_disk(descriptor, count, offset):
        if offset >= good_bytes:
            raise OSError(errno.EIO, "Input/output error")
        return pread(descriptor, count, offset)

    monkeypatch.setattr(os, "pread", failing_disk)
    with pytest.raises(SourceError, match="Input/output"), open_source(examples / name) as source:
        list(decode(source, None, set(), print))
