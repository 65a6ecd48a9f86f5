"""Reads files that a capture names, which may turn out to be devices, pipes or directories."""

import io
import os
import stat
from typing import Any, BinaryIO

from perfspe.text import printable


def open_regular(path: str) -> BinaryIO:
    """Opens a regular file. Anything else is an OSError, and is not opened: that could block."""
    if "\0" in path or not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError(f"{shown(path)} is not a regular file")
    return open(path, "rb")


class OwnPosition(io.RawIOBase):
    """A forked process shares the kernel's position in an open file, so this keeps its own."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += os.fstat(self._file.fileno()).st_size
        self._position = offset + self._position if whence == os.SEEK_CUR else offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._file.fileno(), [buffer], self._position)
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def read_regular(path: str, most: int = -1) -> bytes | None:
    """Returns a regular file's bytes, or None if there is no such file to read."""
    try:
        with open_regular(path) as file:
            return file.read(most)
    except (OSError, MemoryError):
        return None


def under(root: str, path: str) -> str:
    """Places a recorded path below a directory."""
    return os.path.join(root, path.lstrip("/"))


def shown(path: str) -> str:
    """Spells a path for a message."""
    return printable(os.fsencode(path))
