"""The parts of an ELF file that symbols need, read on demand and checked against the file's size.

pyelftools takes longer to import than a small report takes to compute, so it serves for DWARF only.
"""

import io
import os
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import BinaryIO, NamedTuple

import numpy as np

from perfspe.arrays import Column
from perfspe.symbols.files import open_regular

ET_DYN = 3
EM_386, EM_ARM, EM_X86_64, EM_AARCH64 = 3, 40, 62, 183
PT_LOAD, PT_NOTE = 1, 4
PF_X = 1
SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_REL, SHT_DYNSYM = 2, 4, 7, 8, 9, 11
SHF_ALLOC, SHF_EXECINSTR = 2, 4
SHN_LORESERVE, SHN_XINDEX = 0xFF00, 0xFFFF
NT_GNU_BUILD_ID = 3

_MAX_NOTE_BYTES = 1 << 16
_MAX_SECTIONS = 1 << 20
_MAX_SECTION_NAME_BYTES = 256
_SYMBOL_FIELDS = {
    32: [("name", "u4"), ("value", "u4"), ("size", "u4"), ("info", "u1"), ("other", "u1"), ("shndx", "u2")],
    64: [("name", "u4"), ("info", "u1"), ("other", "u1"), ("shndx", "u2"), ("value", "u8"), ("size", "u8")],
}


class ElfError(Exception):
    """A file cannot be read as ELF. The message completes the sentence "The file ..."."""


class Section(NamedTuple):
    name: bytes
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


class Relocations(NamedTuple):
    address: Column
    symbol: Column
    addend: Column


class ElfFile:
    """An ELF file at `path`, or in `content`. No descriptor stays open: a capture can name thousands."""

    def __init__(self, path: str, content: bytes | None = None) -> None:
        self.path = path
        self.content = content
        ident = self.read(0, 16)
        if ident[:4] != b"\x7fELF" or ident[4] not in (1, 2) or ident[5] not in (1, 2):
            raise ElfError("is not an ELF file")
        self.bits = 32 * ident[4]
        self.byte_order = "<" if ident[5] == 1 else ">"
        (header,) = self._table("HH4xWWW8xH2xHH", 16, 1)
        self.type: int = header[0]
        self.machine: int = header[1]
        segments_at, sections_at, segment_count, section_count, names_index = header[3:]
        self.segments = self._read_segments(segments_at, segment_count)
        self.loads = [segment for segment in self.segments if segment.type == PT_LOAD]
        self.sections = self._read_sections(sections_at, section_count, names_index) if sections_at else []

    def open(self) -> BinaryIO:
        return open_regular(self.path) if self.content is None else io.BytesIO(self.content)

    def read(self, offset: int, size: int) -> bytes:
        try:
            with self.open() as file:
                if offset < 0 or size < 0 or offset + size > file.seek(0, os.SEEK_END):
                    raise ElfError("is cut short or damaged")
                file.seek(offset)
                return file.read(size)
        except OSError as error:
            raise ElfError(f"cannot be read ({error.strerror or 'not a regular file'})") from error
        except MemoryError as error:
            raise ElfError("is too large to read") from error

    def section(self, name: bytes) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def section_of_type(self, section_type: int) -> Section | None:
        return next((section for section in self.sections if section.type == section_type), None)

    def linked(self, section: Section) -> Section:
        if section.link >= len(self.sections):
            raise ElfError("is damaged: a section links to one that does not exist")
        return self.sections[section.link]

    def data(self, section: Section) -> bytes:
        return b"" if section.type == SHT_NOBITS else self.read(section.offset, section.size)

    def symbols(self, section: Section) -> Column:
        return self._array(section, _SYMBOL_FIELDS[self.bits])

    def relocations(self, section: Section) -> Relocations:
        word = f"u{self.bits // 8}"
        fields = ["offset", "info", "addend"] if section.type == SHT_RELA else ["offset", "info"]
        rows = self._array(section, [(field, word) for field in fields])
        addends = rows["addend"] if section.type == SHT_RELA else np.zeros(len(rows), np.uint64)
        return Relocations(rows["offset"], rows["info"] >> (32 if self.bits == 64 else 8), addends)

    @cached_property
    def build_id(self) -> bytes:
        places = [(section.offset, section.size) for section in self.sections if section.type == SHT_NOTE]
        places = places or [(part.offset, part.file_size) for part in self.segments if part.type == PT_NOTE]
        notes = (self.read(offset, min(size, _MAX_NOTE_BYTES)) for offset, size in places)
        return next(filter(None, (build_id_in_notes(note, self.byte_order) for note in notes)), b"")

    @property
    def has_code(self) -> bool:
        """False for a separate debug file, which keeps the sections' headers but not their bytes."""
        return not any(part.flags & SHF_EXECINSTR and part.type == SHT_NOBITS for part in self.sections)

    @property
    def has_lines(self) -> bool:
        return bool(self.section(b".debug_line") or self.section(b".zdebug_line"))

    def _array(self, section: Section, fields: list[tuple[str, str]]) -> Column:
        layout = np.dtype([(name, self.byte_order + code) for name, code in fields])
        data = self.data(section)
        return np.frombuffer(data, layout, len(data) // layout.itemsize)

    def _table(self, codes: str, offset: int, count: int) -> Iterator[tuple[int, ...]]:
        """Unpacks rows by `struct` codes, where W is a word of the file's class."""
        layout = struct.Struct(self.byte_order + codes.replace("W", "Q" if self.bits == 64 else "I"))
        return layout.iter_unpack(self.read(offset, count * layout.size))

    def _read_segments(self, offset: int, count: int) -> list[Segment]:
        if self.bits == 64:
            return [Segment(*row) for row in self._table("IIQQ8xQQ8x", offset, count)]
        return [Segment(row[0], row[5], *row[1:5]) for row in self._table("III4xIII4x", offset, count)]

    def _read_sections(self, offset: int, count: int, names_index: int) -> list[Section]:
        codes = "IIWWWWIIWW"
        # Numbers too large for the file header are kept in section 0.
        first = Section(b"", *next(self._table(codes, offset, 1))[1:])
        count = count or first.size
        names_index = first.link if names_index == SHN_XINDEX else names_index
        if not names_index < count <= _MAX_SECTIONS:
            raise ElfError("is damaged: its section table makes no sense")
        rows = list(self._table(codes, offset, count))
        names = self.data(Section(b"", *rows[names_index][1:]))
        return [
            Section(names[row[0] : row[0] + _MAX_SECTION_NAME_BYTES].partition(b"\0")[0], *row[1:])
            for row in rows
        ]


def string_at(strings: bytes, offset: int) -> bytes:
    end = strings.find(b"\0", offset)
    return strings[offset:end] if end >= 0 else strings[offset:]


def build_id_in_notes(notes: bytes, byte_order: str) -> bytes:
    position = 0
    while position + 12 <= len(notes):
        name_size, size, note_type = struct.unpack_from(byte_order + "III", notes, position)
        name_at = position + 12
        value_at = name_at + (name_size + 3) // 4 * 4
        if note_type == NT_GNU_BUILD_ID and notes[name_at:value_at] == b"GNU\0":
            return notes[value_at : value_at + size]
        position = value_at + (size + 3) // 4 * 4
    return b""


def read_build_id(path: str) -> bytes:
    """Returns an ELF file's build id, or nothing if it has none or cannot be read."""
    try:
        return ElfFile(path).build_id
    except ElfError:
        return b""
