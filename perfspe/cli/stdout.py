"""Writes results."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from perfspe.loops.protocol import Bytes

_PIPE_BYTES = 1 << 20


def write_blocks(blocks: Iterable[Bytes]) -> None:
    """Raises BrokenPipeError if the reader leaves."""
    sys.stdout.flush()
    with suppress(ImportError, AttributeError, OSError):
        import fcntl

        fcntl.fcntl(sys.stdout.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    for block in blocks:
        _write(block)


def _write(block: Bytes) -> None:
    rest = memoryview(block)
    while rest:
        rest = rest[os.write(sys.stdout.fileno(), rest) :]


def write_text(text: str) -> None:
    # The command goes on: a reader that has left must not turn a difference into success.
    with suppress(BrokenPipeError):
        write_blocks([text.encode(errors="backslashreplace")])


def write_json(value: Any) -> None:
    write_text(json.dumps(value, indent=2 if sys.stdout.isatty() else None) + "\n")
