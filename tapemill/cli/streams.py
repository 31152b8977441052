"""Keeps a run going when nobody reads its output, as after `| head` or a closed terminal."""

import errno
import io
import os
import sys
from typing import Any

_NO_READER = (errno.EPIPE, errno.EIO, errno.EBADF)


class _Forgiving(io.FileIO):
    """Drops what nobody can read. Standard error also drops what does not fit on its disk."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in _NO_READER and self.fileno() != 2:
                raise
            return len(data)


def protect_streams() -> None:
    # A closed standard descriptor would be given to the next file, and messages would land there.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        stream = io.TextIOWrapper(
            io.BufferedWriter(_Forgiving(descriptor, "w", closefd=False)),
            getattr(getattr(sys, name), "encoding", None),
            errors="backslashreplace",  # cron may give it an ASCII locale
            line_buffering=True,
        )
        setattr(sys, name, stream)
