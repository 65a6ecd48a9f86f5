"""DWARF line tables through pyelftools, for machines with no addr2line."""

import posixpath
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from perfspe.symbols.elf import ElfFile


class _Row(NamedTuple):
    start: int
    end: int
    path: bytes
    line: int


class LineTable:
    """All of a file's line programs, decoded at once."""

    def __init__(self, file: ElfFile) -> None:
        from elftools.elf.elffile import ELFFile

        self._rows: list[_Row] = []
        # Damaged DWARF makes pyelftools raise errors of any type. The rows before the damage still serve.
        with suppress(Exception), file.open() as stream:
            parser: Any = ELFFile
            dwarf = parser(stream).get_dwarf_info(follow_links=False)
            for unit in dwarf.iter_CUs():
                if program := dwarf.line_program_for_CU(unit):
                    directory = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
                    self._rows.extend(_rows(program, directory.value if directory else b""))
        self._rows.sort()

    def find(self, elf_address: int) -> tuple[bytes, int]:
        """Returns the path and the line, which is 0 if there is none."""
        index = bisect_right(self._rows, elf_address, key=lambda row: row.start) - 1
        if index < 0 or elf_address >= self._rows[index].end:
            return b"", 0
        return self._rows[index].path, self._rows[index].line


def _rows(program: Any, compiled_in: bytes) -> Iterator[_Row]:
    states = [entry.state for entry in program.get_entries() if entry.state]
    # Before DWARF 5, files and directories are numbered from 1.
    unlisted = [b""] if program["version"] < 5 else []
    directories = [*unlisted, *program["include_directory"]]
    paths = unlisted + [
        posixpath.join(compiled_in, directories[entry.dir_index], entry.name)
        for entry in program["file_entry"]
    ]
    for state, following in pairwise(states):
        if not state.end_sequence and state.address < following.address:
            yield _Row(state.address, following.address, paths[state.file], state.line)
