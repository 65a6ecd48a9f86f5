"""The text of source lines.

A binary can name any local file as its source, and the text ends up in pages that people publish. So only
what is plainly source code is read, and only from where the options allow.
"""

import codecs
import os
import re
from collections.abc import Callable, Iterator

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

    def __init__(
        self, paths: SearchPaths, binary_path: str | None, recorded_paths: Callable[[], set[str]]
    ) -> None:
        self._recorded_paths = recorded_paths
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
        self.unclear: list[str] = []
        """Likewise, those that could be another of the binary's files."""

    def text(self, line: Frame, md5: bytes | None = None) -> str | None:
        if line.path not in self._lines:
            self._lines[line.path] = self._read(line.path, md5) if self._is_wanted else []
        lines = self._lines[line.path]
        return printable(lines[line.line - 1].expandtabs()) if 0 < line.line <= len(lines) else None

    def _read(self, recorded: str, md5: bytes | None) -> list[bytes]:
        changed, unclear = [], []
        for path, tail in self._candidates(recorded):
            if not self._may_read(path) or not (content := _content(path)) or b"\0" in content:
                continue
            if md5 is not None and md5 not in _checksums(content):
                changed.append(shown(path))
            elif md5 is None and self._could_be_another(recorded, tail):
                unclear.append(shown(path))
            else:
                self.quoted[recorded] = shown(os.path.normpath(path))
                return content.removeprefix(codecs.BOM_UTF8).splitlines()
        self.changed += changed[:1]
        self.unclear += [path for path in unclear[:1] if path not in self.unclear]
        return []

    def _candidates(self, recorded: str) -> Iterator[tuple[str, str]]:
        """Each with the tail of the recorded path that it matches. A longer tail is better evidence."""
        parts = os.path.normpath(recorded).strip("/").split("/")
        tails = ["/".join(parts[first:]) for first in range(len(parts))]
        yield from ((under(root, tail), tail) for tail in tails for root in self._roots)
        if os.path.isabs(recorded):
            yield recorded, tails[0]
        yield from ((under(home, tail), tail) for tail in tails for home in self._nearby)
        yield recorded, tails[0]

    def _could_be_another(self, recorded: str, tail: str) -> bool:
        """As `util.c` could, in a program with `a/util.c` and `b/util.c`."""
        if (whole := _rooted(recorded)) == f"/{tail}":
            return False
        name = os.path.basename(tail)
        alike = (_rooted(path) for path in self._recorded_paths() if path.endswith(name))
        return any(
            own.endswith(f"/{tail}") and not (own.endswith(whole) or whole.endswith(own)) for own in alike
        )

    def _may_read(self, path: str) -> bool:
        """Judges the file that a path leads to, through any link or "..", and not the path."""
        if not os.path.isfile(path) or not is_source(real := os.path.realpath(path)):
            return False
        inside = (real.startswith(os.path.join(os.path.realpath(root), "")) for root in self._roots)
        return not self._is_confined or any(inside)


def _rooted(path: str) -> str:
    return os.path.normpath("/" + path.lstrip("/"))


def is_source(path: str) -> bool:
    return bool(_SOURCE_NAME.fullmatch(path))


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
