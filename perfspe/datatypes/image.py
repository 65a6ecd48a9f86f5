"""What is needed of an ELF file: its sections, code, symbols and global offset table."""

import struct
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, BinaryIO, NamedTuple

from perfspe.datatypes.dwarf.forms import ByteReader
from perfspe.datatypes.dwarf.units import RangeIndex
from perfspe.datatypes.reasons import Reason, UnreadableError
from perfspe.text import printable

_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_SHF_ALLOC = 2
_R_AARCH64_RELATIVE = 1027


class _SymbolRow(NamedTuple):
    name_offset: int
    info: int
    other: int
    section: int
    address: int
    size: int


class ElfImage:
    """A file that is not a little-endian, linked AArch64 ELF file has no sections."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.section = cache(self._read_section)

    def read(self, address: int, size: int) -> bytes:
        name = self.section_at(address)
        data = self.section(name) if name else b""
        start = address - self._sections[name]["sh_addr"] if name else 0
        if start + size > len(data):
            raise UnreadableError(Reason.NO_CODE)
        return data[start : start + size]

    def section_at(self, address: int) -> str | None:
        return next((name for _, name in self._loaded.at(address)), None)

    def symbol_at(self, address: int) -> str | None:
        for _, name_offset in self._symbols.at(address):
            return printable(ByteReader(self.section(".strtab"), name_offset).text())
        return None

    def extent_at(self, address: int) -> range:
        """Of the symbol that covers an address."""
        return next((addresses for addresses, _ in self._symbols.at(address)), range(0))

    def got_target(self, slot: int) -> int | None:
        """The address that a slot of the global offset table will hold, if it is in this file."""
        if slot not in self._relocations:
            return int.from_bytes(self.read(slot, 8), "little") or None
        kind, symbol, addend = self._relocations[slot]
        if kind == _R_AARCH64_RELATIVE:
            return addend
        row = self._dynamic_symbol(symbol)
        return row.address + addend if row.section else None

    def got_name(self, slot: int) -> str | None:
        if slot not in self._relocations:
            return None
        row = self._dynamic_symbol(self._relocations[slot][1])
        return printable(ByteReader(self.section(".dynstr"), row.name_offset).text())

    @cached_property
    def _sections(self) -> dict[str, Any]:
        from elftools.elf.elffile import ELFFile

        try:
            elf = ELFFile(self._file)
            usable = elf["e_machine"] == "EM_AARCH64" and elf["e_type"] != "ET_REL" and elf.little_endian
            return {section.name: section for section in elf.iter_sections()} if usable else {}
        except Exception:  # pyelftools raises many kinds on a damaged file.
            return {}

    def _read_section(self, name: str) -> bytes:
        section = self._sections.get(name)
        if section is None or section["sh_type"] == "SHT_NOBITS":
            return b""
        try:
            if section["sh_offset"] + section["sh_size"] <= self._file.seek(0, 2):
                return section.data()
        except Exception as error:
            raise UnreadableError from error
        raise UnreadableError

    @cached_property
    def _loaded(self) -> RangeIndex[str]:
        return RangeIndex(
            (range(section["sh_addr"], section["sh_addr"] + section["sh_size"]), name)
            for name, section in self._sections.items()
            if section["sh_flags"] & _SHF_ALLOC and section["sh_type"] != "SHT_NOBITS"
        )

    def _rows(self, section: str, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
        data = self.section(section)
        return layout.iter_unpack(data[: len(data) - len(data) % layout.size])

    @cached_property
    def _symbols(self) -> RangeIndex[int]:
        rows = map(_SymbolRow._make, self._rows(".symtab", _SYMBOL))
        return RangeIndex(
            (range(row.address, row.address + row.size), row.name_offset) for row in rows if row.size
        )

    @cached_property
    def _relocations(self) -> dict[int, tuple[int, ...]]:
        return {
            row[0]: row[1:] for name in (".rela.dyn", ".rela.plt") for row in self._rows(name, _RELOCATION)
        }

    def _dynamic_symbol(self, index: int) -> _SymbolRow:
        row = ByteReader(self.section(".dynsym"), index * _SYMBOL.size).take(_SYMBOL.size)
        return _SymbolRow._make(_SYMBOL.unpack(row))
