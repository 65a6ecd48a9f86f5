"""Source lines: which one an address belongs to, and its text."""

import codecs
import os
import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from perfspe.symbols.elf import ElfFile
from perfspe.symbols.files import open_regular, under
from perfspe.symbols.identity import SearchPaths
from perfspe.symbols.line_table import LineTable
from perfspe.text import printable

_TOOLS = ("llvm-addr2line", "addr2line", "aarch64-linux-gnu-addr2line")
_TOOL_SECONDS = 600
_MAX_SOURCE_BYTES = 1 << 26


class Frame(NamedTuple):
    """A line of source. `path` is as the compiler recorded it, and safe to print."""

    path: str
    line: int

    @property
    def srcline(self) -> str:
        return f"{os.path.basename(self.path)}:{self.line}"


Frames: TypeAlias = tuple[Frame, ...]
"""A place in code: the line itself, then the calls into which it was inlined. Empty where it is unknown."""


class LineFinder:
    """Looks up ELF addresses in one file's DWARF, in batches, and remembers the answers."""

    def __init__(self, file: ElfFile) -> None:
        self._file = file
        self._known: dict[int, Frames] = {}
        self._line_table: LineTable | None = None

    def find(self, elf_addresses: list[int]) -> list[Frames]:
        if missing := sorted(set(elf_addresses).difference(self._known)):
            places = self._by_tool(missing) or self._by_library(missing)
            for address, (path, line) in zip(missing, places, strict=True):
                self._known[address] = (Frame(printable(path), line),) if line else ()
        return [self._known[address] for address in elf_addresses]

    def _by_tool(self, elf_addresses: list[int]) -> list[tuple[bytes, int]] | None:
        import subprocess

        if self._file.content is not None:
            return None
        request = "".join(f"{address:#x}\n" for address in elf_addresses).encode()
        # With DEBUGINFOD_URLS set, the tools would ask servers about the user's binaries.
        environment = {**os.environ, "DEBUGINFOD_URLS": "", "LC_ALL": "C"}
        for tool in _TOOLS:
            command = [tool, "-e", os.path.abspath(self._file.path)]
            try:
                done = subprocess.run(
                    command, input=request, capture_output=True, env=environment, timeout=_TOOL_SECONDS
                )
            except (OSError, subprocess.TimeoutExpired):
                continue
            answers = done.stdout.splitlines()
            if done.returncode == 0 and len(answers) == len(elf_addresses):
                places = (re.fullmatch(rb"(.*):(\d+)(?: \(discriminator \d+\))?", each) for each in answers)
                return [(place[1], int(place[2])) if place else (b"", 0) for place in places]
        return None

    def _by_library(self, elf_addresses: list[int]) -> list[tuple[bytes, int]]:
        if self._line_table is None:
            self._line_table = LineTable(self._file)
        return [self._line_table.find(address) for address in elf_addresses]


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
