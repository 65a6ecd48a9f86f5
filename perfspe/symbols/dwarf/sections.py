"""The debug sections of one file: unpacked, relocated, and read when they are first wanted."""

import mmap
import re
from collections.abc import Mapping

import numpy as np

from perfspe.loops.protocol import Bytes
from perfspe.symbols.compressed import section_content
from perfspe.symbols.elf import SHF_COMPRESSED, ElfError, ElfFile, Section

# The relocations that store a symbol's address, with their sizes. DWARF needs no others.
_ABSOLUTE_RELOCATIONS = {"EM_AARCH64": {257: 8, 258: 4}, "EM_X86_64": {1: 8, 10: 4, 11: 4}}
_STRING = re.compile(rb"[^\0]{0,1048576}")


class DebugSections:
    """Sections by short name: "line" is .debug_line. An absent one is empty.

    `addresses` places the sections of a relocatable file, by number. `suffix` is ".dwo" for split DWARF.
    """

    def __init__(self, file: ElfFile, addresses: Mapping[int, int] | None = None, suffix: str = "") -> None:
        self.file = file
        self._addresses = addresses or {}
        self._suffix = suffix
        self._read: dict[str, memoryview] = {}
        self._damage: dict[str, str] = {}

    def __getitem__(self, name: str) -> memoryview:
        if name in self._damage:
            raise ElfError(self._damage[name])
        if name not in self._read:
            spellings = [f"{prefix}debug_{name}{self._suffix}".encode() for prefix in (".", ".z")]
            # Type units can have sections of their own, in groups, which come before the main one.
            numbers = [number for number, part in enumerate(self.file.sections) if part.name in spellings]
            try:
                self._read[name] = memoryview(self._content(numbers[-1]) if numbers else b"")
            except ElfError as error:
                self._damage[name] = str(error)  # so that it is tried once
                raise
        return self._read[name]

    def _content(self, number: int) -> Bytes:
        section = self.file.sections[number]
        is_packed = section.flags & SHF_COMPRESSED or section.name.startswith(b".z")
        content = section_content(self.file, section) if is_packed else self._mapped(section)
        if self.file.type == "ET_REL":
            for part in self.file.sections:
                if part.type == "SHT_RELA" and part.info == number:
                    content = self._relocated(content, part)
        return content

    def _mapped(self, section: Section) -> Bytes:
        """Most of a large section is never touched, so it is mapped and not read."""
        if self.file.content is not None or section.size < 1 << 20 or not section.has_bytes:
            return self.file.data(section)
        try:
            with self.file.open() as stream:
                whole = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise ElfError(f"cannot be read ({error.strerror})") from error
        return memoryview(whole)[section.offset : section.offset + section.size]

    def _relocated(self, content: Bytes, section: Section) -> Bytes:
        file, result = self.file, np.frombuffer(content, np.uint8).copy()
        relocations = file.relocations(section)
        symbols = file.symbols(file.linked(section))[relocations.symbol]
        bases = np.array([self._addresses.get(number, 0) for number in range(len(file.sections) + 1)], "u8")
        values = bases.take(symbols["shndx"], mode="clip") + symbols["value"] + relocations.addend
        for kind, size in _ABSOLUTE_RELOCATIONS.get(file.machine, {}).items():
            chosen = relocations.type == kind
            places = relocations.address[chosen].astype(np.intp)[:, None] + np.arange(size)
            result[places] = values[chosen].astype(f"<u{size}").view(np.uint8).reshape(-1, size)
        return result.data


def text_at(section: Bytes, offset: int) -> bytes:
    if offset >= len(section) or not (match := _STRING.match(section, offset)):
        raise IndexError("no such string")
    return match[0]
