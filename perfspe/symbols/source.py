"""The text of source lines.

A binary can name any local file as its source, and the text ends up in pages that people publish. So only
what is plainly source code is read, and only from where the options allow.
"""

import codecs
import os
import re
from collections.abc import Iterator

from perfspe.symbols.files import open_regular, shown, under
from perfspe.symbols.frames import Frame
from perfspe.symbols.identity import SearchPaths
from perfspe.text import printable

_MAX_SOURCE_BYTES = 1 << 26
_SUFFIXES = """
    c h i cc cp cpp cxx c++ hh hp hpp hxx h++ ii inc inl ipp tcc tpp txx ixx cppm def cu cuh m mm s sx asm
    rs go zig d swift nim ml mli hs adb ads pas f for f77 f90 f95 f03 f08 ispc pyx pxd pxi l ll y yy rl
"""
# The C++ library's headers, and Eigen's, have no suffix.
_SOURCE_NAME = re.compile(
    rf".*(\.({'|'.join(map(re.escape, _SUFFIXES.split()))})|/include/(c\+\+|eigen3)/(.*/)?\w+)", re.IGNORECASE
)


class SourceFiles:
    """Finds the source files of one binary."""

    def __init__(self, paths: SearchPaths, binary_path: str | None) -> None:
        self._is_wanted = paths.quote_source
        self._is_confined = paths.symfs is not None
        beside_binary = os.path.dirname(binary_path) if binary_path and os.path.isfile(binary_path) else None
        self._roots = [root for root in (paths.source, paths.symfs) if root is not None]
        self._nearby = [home for home in (paths.capture_dir, beside_binary) if home is not None]
        self._lines: dict[str, list[bytes]] = {}
        self.quoted: dict[str, str] = {}
        """For each recorded path whose text was read, the file that supplied it."""
        self.changed: list[str] = []
        """The files that were passed over for their checksum, where no other was found."""

    def text(self, line: Frame, md5: bytes | None = None) -> str | None:
        if line.path not in self._lines:
            self._lines[line.path] = self._read(line.path, md5) if self._is_wanted else []
        lines = self._lines[line.path]
        return printable(lines[line.line - 1].expandtabs()) if 0 < line.line <= len(lines) else None

    def _read(self, recorded: str, md5: bytes | None) -> list[bytes]:
        passed_over = []
        for path in self._candidates(recorded):
            if self._may_read(path) and (content := _content(path)) and b"\0" not in content:
                if md5 is None or md5 in _checksums(content):
                    self.quoted[recorded] = shown(os.path.normpath(path))
                    return content.removeprefix(codecs.BOM_UTF8).splitlines()
                passed_over.append(shown(path))
        self.changed += passed_over[:1]
        return []

    def _candidates(self, recorded: str) -> Iterator[str]:
        # A whole path is better evidence than a file name, so the longest tail that exists is taken.
        parts = os.path.normpath(recorded).strip("/").split("/")
        tails = ["/".join(parts[first:]) for first in range(len(parts))]
        yield from (under(root, tail) for tail in tails for root in self._roots)
        if os.path.isabs(recorded):
            yield recorded
        yield from (under(home, tail) for tail in tails for home in self._nearby)
        yield recorded

    def _may_read(self, path: str) -> bool:
        """Judges the file that a path leads to, through any link or "..", and not the path."""
        if not os.path.isfile(path) or not _SOURCE_NAME.fullmatch(real := os.path.realpath(path)):
            return False
        inside = (real.startswith(os.path.join(os.path.realpath(root), "")) for root in self._roots)
        return not self._is_confined or any(inside)


def _content(path: str) -> bytes:
    try:
        with open_regular(path) as file:
            # Files under /proc give their size as 0, and reading some of them blocks.
            return file.read(min(os.fstat(file.fileno()).st_size, _MAX_SOURCE_BYTES))
    except OSError:
        return b""


def _checksums(content: bytes) -> Iterator[bytes]:
    """Of the file as it is, and as it may have been before a checkout or an editor changed its line ends."""
    from hashlib import md5

    plain = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    for version in (content, plain, plain + b"\n", plain.replace(b"\n", b"\r\n")):
        yield md5(version, usedforsecurity=False).digest()
