"""The text of source lines."""

import codecs
import os
from collections.abc import Iterator

from perfspe.symbols.files import open_regular, under
from perfspe.symbols.frames import Frame
from perfspe.symbols.identity import SearchPaths
from perfspe.text import printable

_MAX_SOURCE_BYTES = 1 << 26


class SourceFiles:
    """Finds the source files of one binary."""

    def __init__(self, paths: SearchPaths, binary_path: str | None) -> None:
        self._symfs = paths.symfs
        beside_binary = os.path.dirname(binary_path) if binary_path and os.path.isfile(binary_path) else None
        self._homes = [home for home in (paths.symfs, paths.capture_dir, beside_binary) if home is not None]
        self._lines: dict[str, list[bytes]] = {}

    def text(self, line: Frame) -> str | None:
        if line.path not in self._lines:
            self._lines[line.path] = next(filter(None, map(_read_lines, self._candidates(line.path))), [])
        lines = self._lines[line.path]
        return printable(lines[line.line - 1].expandtabs()) if 0 < line.line <= len(lines) else None

    def _candidates(self, recorded: str) -> Iterator[str]:
        if self._symfs is not None:
            yield under(self._symfs, recorded)
        # A whole path is better evidence than a file name, so the longest tail that exists is taken.
        if os.path.isabs(recorded):
            yield recorded
        parts = recorded.strip("/").split("/")
        for first in range(len(parts)):
            yield from (os.path.join(home, *parts[first:]) for home in self._homes)
        yield recorded


def _read_lines(path: str) -> list[bytes]:
    try:
        with open_regular(path) as file:
            # Files under /proc give their size as 0, and reading some of them blocks.
            size = min(os.fstat(file.fileno()).st_size, _MAX_SOURCE_BYTES)
            return file.read(size).removeprefix(codecs.BOM_UTF8).splitlines()
    except OSError:
        return []
