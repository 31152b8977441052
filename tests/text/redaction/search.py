"""Looks for a secret in every byte of a folder, and in all that its files decode to."""

import contextlib
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq

from tapemill.model.whisper.checkpoint import load_checkpoint


def texts_under(folder):
    """Yields each file with its bytes, and with its rows and their tokens as text."""
    tokenizer = load_checkpoint("tiny").tokenizer

    def spelled(value):
        if isinstance(value, dict):
            tokens = tokenizer.decode(list(_numbers(value.get("tokens"))))
            return " ".join([tokens, *map(spelled, value.values())])
        if isinstance(value, list):
            return " ".join(map(spelled, value))
        return value if isinstance(value, str) else ""

    for file in (file for file in folder.rglob("*") if file.is_file()):
        data = file.read_bytes()
        yield file, data.decode("latin-1")
        if file.suffix == ".parquet":
            yield from ((file, page) for page in _pages(data))
            yield file, spelled(pq.read_table(file).to_pylist())
        elif file.suffix == ".arrow" and len(data) < 100_000:
            yield file, spelled(pa.ipc.open_file(data).read_all().to_pylist())
        elif file.suffix == ".json":
            yield file, spelled(json.loads(data))


def _numbers(tokens):
    """Yields the tokens in a list, which may hold a list of them for each word."""
    for each in tokens if isinstance(tokens, list) else ():
        yield from _numbers(each) if isinstance(each, list) else [each]


def _pages(data):
    """Decompresses whatever starts like a page, also where no footer leads to it any more."""
    for frame in re.finditer(re.escape(b"\x28\xb5\x2f\xfd"), data):
        page, rest = bytearray(), pa.BufferReader(data[frame.start() :])
        with contextlib.suppress(OSError), pa.CompressedInputStream(rest, "zstd") as stream:
            while byte := stream.read(64):
                page += byte
        yield page.decode("latin-1")


def files_with(pattern, *folders):
    found = (each for folder in folders for each in texts_under(folder))
    return sorted({file.name for file, text in found if re.search(pattern, text, re.IGNORECASE)})
