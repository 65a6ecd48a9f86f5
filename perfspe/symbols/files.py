"""Reads files that a capture names, which may turn out to be devices, pipes or directories."""

import os
import stat
from typing import BinaryIO

from perfspe.text import printable


def open_regular(path: str) -> BinaryIO:
    """Opens a regular file. Anything else is an OSError, and is not opened: that could block."""
    if "\0" in path or not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError(f"{shown(path)} is not a regular file")
    return open(path, "rb")


def read_regular(path: str, most: int = -1) -> bytes | None:
    """Returns a regular file's bytes, or None if there is no such file to read."""
    try:
        with open_regular(path) as file:
            return file.read(most)
    except (OSError, MemoryError):
        return None


def rereadable(path: str, scratch: str | os.PathLike[str]) -> str:
    """The path itself, or for a pipe that of a copy in the directory `scratch`."""
    if not os.path.exists(path) or not stat.S_ISFIFO(os.stat(path).st_mode):
        return path
    import shutil

    with open(path, "rb") as pipe, open(os.path.join(scratch, "piped"), "wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return copy.name


def under(root: str, path: str) -> str:
    """Places a recorded path below a directory."""
    return os.path.join(root, path.lstrip("/"))


def shown(path: str) -> str:
    """Spells a path for a message."""
    return printable(os.fsencode(path))
