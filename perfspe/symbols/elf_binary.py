"""Programs, libraries and the vdso."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from perfspe.arrays import Column
from perfspe.symbols import elf
from perfspe.symbols.binary import Binary, Names
from perfspe.symbols.disassembly import Instruction, disassemble
from perfspe.symbols.dwarf.debug_files import DebugFiles
from perfspe.symbols.dwarf.reader import DwarfReader
from perfspe.symbols.elf import ElfError, ElfFile, Section
from perfspe.symbols.elf_symbols import data_symbols, program_symbols
from perfspe.symbols.files import shown
from perfspe.symbols.frames import Frames
from perfspe.symbols.layout import AddressMap
from perfspe.symbols.search import ElfSearch
from perfspe.symbols.table import SymbolTable

_PAGE_SIZES = (1 << 12, 1 << 14, 1 << 16)


class ElfBinary(Binary):
    """A binary whose names, lines and code come from ELF files."""

    _remedy = "give its directory with --symfs, or unpack the output of `perf archive` into ~/.debug"

    @property
    def image_end(self) -> int:
        loads = self._files.image.loads if self._files.image else []
        return max((segment.address + segment.memory_size for segment in loads), default=0)

    @property
    def is_pie(self) -> bool:
        return self._files.image is not None and self._files.image.type == "ET_DYN"

    def elf_addresses(self, lookup_addresses: Column) -> Column:
        return self._layout.elf_addresses(lookup_addresses)

    def load_bias(self, map_start: int, pgoff: int) -> int | None:
        # A map begins at the page that holds its segment's first byte. Segments can share that page, and
        # then the map is taken to be the code's, since those are the maps that perf records by default.
        for page_size in _PAGE_SIZES:
            holders = [
                segment
                for segment in self._layout.segments
                if segment.offset - segment.offset % page_size <= pgoff < segment.offset + segment.file_size
            ]
            if holders:
                segment = max(holders, key=lambda segment: segment.flags & elf.PF_X)
                return map_start - pgoff + segment.offset - segment.address
        return None

    @cached_property
    def debug_files(self) -> DebugFiles | None:
        return self._files.debug_files()

    def code(self, start: int, end: int) -> bytes:
        image = self._files.image
        if image is None or not image.has_code:
            return b""
        elf_address = self._elf_address(start)
        for section in self._code_sections(image):
            distance = elf_address - section.address
            if 0 <= distance < section.size:
                with suppress(ElfError):
                    return image.read(section.offset + distance, min(end - start, section.size - distance))
        return b""

    def disassemble(self, start: int, end: int) -> list[Instruction]:
        if self._files.image is None or self._files.image.machine != "EM_AARCH64":
            return []
        return disassemble(self.code(start, end), self._elf_address(start), start)

    def _elf_address(self, lookup_address: int) -> int:
        return int(self.elf_addresses(np.array([lookup_address], np.uint64))[0])

    def _read_frames(self, lookup_addresses: Column, inlined: bool) -> list[Frames]:
        if self._dwarf is None:
            return super()._read_frames(lookup_addresses, inlined)
        return self._dwarf.find(self.elf_addresses(lookup_addresses), inlined)

    @cached_property
    def _files(self) -> ElfSearch:
        return ElfSearch(self.id, self._paths)

    @cached_property
    def _layout(self) -> AddressMap:
        return AddressMap(self._files.image.loads if self._files.image else ())

    @cached_property
    def _dwarf(self) -> DwarfReader | None:
        return DwarfReader(self.debug_files, self._paths.demangle) if self.debug_files else None

    def _code_sections(self, image: ElfFile) -> list[Section]:
        return [section for section in image.sections if section.flags & elf.SHF_EXECINSTR]

    def _read_symbols(self, names: ElfFile, image: ElfFile) -> SymbolTable:
        return program_symbols(names, image, self._paths)

    def _load_names(self) -> Names:
        files = self._files
        for names in files.names():
            try:
                symbols = self._read_symbols(names, files.image or names)
            except ElfError as error:
                files.reject(names.path, str(error))
                continue
            if len(symbols):
                problem = (
                    files.rejection
                    and f"For {self.id}, {files.rejection}, so names come from {shown(names.path)}."
                )
                return Names(symbols, names.path, problem, files.mismatch)
        if files.image and not files.rejection:
            remedy = "install its debug package, or give the directory of an unstripped copy with --symfs"
            return self._no_names(f"{shown(files.image.path)} is stripped", remedy)
        return self._no_names(files.rejection or "it was not found", self._remedy, files.mismatch)

    def _load_variables(self) -> SymbolTable:
        for names in self._files.names():
            with suppress(ElfError):
                return data_symbols(
                    names, self._files.image or names, self._layout.shift, self._paths.demangle
                )
        return SymbolTable.empty()
