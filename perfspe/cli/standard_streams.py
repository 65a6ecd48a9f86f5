"""Keeps trouble with stdin, stdout and stderr from changing a result or an exit code."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO


def prepare_descriptors() -> None:
    for descriptor in range(3):
        try:
            # A parent can leave a pipe non-blocking, and a pause would then pass for its end.
            os.set_blocking(descriptor, True)
        except OSError:
            # It is closed. The next file to be opened would get its number, and with it our messages.
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)


class _ForgivingFile(io.FileIO):
    """Drops what it cannot write because of `forgiven`."""

    def __init__(self, descriptor: int, forgiven: type[OSError]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._forgiven = forgiven

    def write(self, data: Any, /) -> int:
        rest = memoryview(data)
        with suppress(self._forgiven):
            while rest:
                rest = rest[super().write(rest) :]
        return len(data)


def _forgiving(stream: TextIO | None, descriptor: int, forgiven: type[OSError]) -> TextIO:
    """Python has no `stream` for a descriptor that was closed when it started."""
    file = _ForgivingFile(stream.fileno() if stream else descriptor, forgiven)
    encoding = stream.encoding if stream else "utf-8"
    # With nothing held back, an interrupted command need not wait for a slow reader.
    return io.TextIOWrapper(file, encoding, "backslashreplace", write_through=True)


@contextmanager
def forgiving_streams() -> Iterator[None]:
    """Nothing that befalls stderr matters. On stdout, only a reader that has left is no error."""
    with (
        redirect_stdout(_forgiving(sys.stdout, 1, BrokenPipeError)),
        redirect_stderr(_forgiving(sys.stderr, 2, OSError)),
    ):
        yield
