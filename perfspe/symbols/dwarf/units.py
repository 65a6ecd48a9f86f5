"""The units of .debug_info, and those attributes of their entries that place and name code."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.loops.cursor import ByteCursor
from perfspe.loops.dwarf import scan_entries
from perfspe.symbols.dwarf import forms
from perfspe.symbols.dwarf.sections import DebugSections, text_at

SUBPROGRAM, INLINED_SUBROUTINE, COMPILE_UNIT, SKELETON_UNIT = 0x2E, 0x1D, 0x11, 0x4A
OFFSET, DEPTH, TAG = range(3)
_UNIT_TYPES_WITH_ID, _TYPE_UNITS = (4, 5), (2, 6)
_BLOCKS = (0x0B, 0x25, 0x32)  # lexical, catch and try
_ROWS_AT_ONCE = 4096

Entry: TypeAlias = list[int]
"""A row of `scan_entries`. `entry[field]` is an attribute's form, or 0, and its value follows."""


class CodeField(IntEnum):
    """The fields of a function, or of a call that was inlined."""

    LOW_PC, HIGH_PC, RANGES, NAME, LINKAGE_NAME, ORIGIN, CALL_FILE, CALL_LINE = range(3, 19, 2)


class RootField(IntEnum):
    """The fields of a unit's first entry."""

    LOW_PC, LINES, DIRECTORY, DWO_NAME, DWO_ID, ADDRESSES, STRINGS, RANGE_LISTS, GNU_RANGES = range(3, 21, 2)


class _Selection(NamedTuple):
    tags: bytes
    columns: bytes
    width: int

    @classmethod
    def of(cls, tags: list[int], fields: Mapping[int, int]) -> "_Selection":
        columns = bytearray(max(fields) + 1)
        for attribute, field in fields.items():
            columns[attribute] = field // 2
        return cls(bytes(tag in tags for tag in range(256)), bytes(columns), max(fields.values()) + 2)


_CODE = _Selection.of(
    [SUBPROGRAM, INLINED_SUBROUTINE, *_BLOCKS],
    {
        0x11: CodeField.LOW_PC,
        0x12: CodeField.HIGH_PC,
        0x55: CodeField.RANGES,
        0x03: CodeField.NAME,
        0x6E: CodeField.LINKAGE_NAME,
        0x2007: CodeField.LINKAGE_NAME,
        0x31: CodeField.ORIGIN,  # DW_AT_abstract_origin
        0x47: CodeField.ORIGIN,  # DW_AT_specification
        0x58: CodeField.CALL_FILE,
        0x59: CodeField.CALL_LINE,
    },
)
_ROOT = _Selection.of(
    list(range(256)),
    {
        0x11: RootField.LOW_PC,
        0x10: RootField.LINES,
        0x1B: RootField.DIRECTORY,
        0x76: RootField.DWO_NAME,
        0x2130: RootField.DWO_NAME,
        0x2131: RootField.DWO_ID,
        0x73: RootField.ADDRESSES,
        0x2133: RootField.ADDRESSES,
        0x72: RootField.STRINGS,
        0x74: RootField.RANGE_LISTS,
        0x2132: RootField.GNU_RANGES,
    },
)


def has_code(entries: Column) -> Mask:
    return (entries[:, CodeField.HIGH_PC] != 0) | (entries[:, CodeField.RANGES] != 0)


class UnitList:
    """The units of one file. `supplement` finds the file into which dwz moved what several files share."""

    def __init__(
        self,
        sections: DebugSections | Mapping[str, memoryview],
        supplement: "Callable[[], UnitList | None]" = lambda: None,
    ) -> None:
        self.sections = sections
        self.supplement = supplement

    @cached_property
    def units(self) -> "list[Unit]":
        units: list[Unit] = []
        with suppress(IndexError, ValueError):  # the units before any damage still serve
            while True:
                units.append(Unit(self, units[-1].end if units else 0))
        return units

    def holding(self, offset: int) -> "Unit":
        return self.units[bisect_right(self.units, offset, key=lambda unit: unit.offset) - 1]


class Unit:
    """Damage raises IndexError or ValueError."""

    def __init__(self, file: UnitList, offset: int) -> None:
        self.file, self.offset = file, offset
        header = ByteCursor(file.sections["info"], offset)
        self.end, self.offset_size = header.length()
        self.version, self._id = header.fixed(2), 0
        if self.version == 5:
            kind, self.address_size = header.byte(), header.byte()
            self._abbreviations_at = header.fixed(self.offset_size)
            if kind in _UNIT_TYPES_WITH_ID:
                self._id = header.fixed(8)
            elif kind in _TYPE_UNITS:
                header.take(8 + self.offset_size)
        else:
            self._abbreviations_at, self.address_size = header.fixed(self.offset_size), header.byte()
        if not 2 <= self.version <= 5 or self.address_size not in (4, 8):
            raise ValueError("not a unit")
        self._root_at = header.position
        self.skeleton = self
        """For a unit of a .dwo file, the one in the binary that holds its addresses."""

    @cached_property
    def root(self) -> Entry:
        return self._entry_at(self._root_at, _ROOT)

    @property
    def dwo_id(self) -> int:
        return self._id or self.root[RootField.DWO_ID + 1]

    def code_entries(self) -> Column:
        """The functions that have addresses, and all inlined calls and blocks, in the file's order."""
        parts, position, depth = [np.zeros((0, _CODE.width), np.uint64)], self._root_at, 0
        while position < min(self.end, len(self.file.sections["info"])):
            rows, position, depth = self._scan(position, depth, _CODE, _ROWS_AT_ONCE)
            parts.append(rows[has_code(rows) | (rows[:, TAG] != SUBPROGRAM)])
        return np.concatenate(parts)

    def referent(self, form: int, value: int) -> "tuple[Unit, Entry] | None":
        """Follows a reference to a function, which may lie in another unit or in the supplement."""
        if form in forms.UNIT_REFERENCES:
            unit, value = self, self.offset + value
        elif form == forms.REF_ADDR:
            unit = self.file.holding(value)
        elif form in forms.SUPPLEMENT_REFERENCES and (supplement := self.file.supplement()):
            unit = supplement.holding(value)
        else:
            return None
        entry = unit._entry_at(value, _CODE)
        return (unit, entry) if entry[OFFSET] == value else None

    def text_of(self, entry: Entry, field: int) -> bytes:
        return self.text(entry[field], entry[field + 1])

    def text(self, form: int, value: int) -> bytes:
        sections = self.file.sections
        if form in forms.STRING_INDEXES:
            # A split unit names no base: its table begins after the header, which DWARF 4 does not have.
            header_bytes = 2 * self.offset_size if self.version == 5 else 0
            place = (self.root[RootField.STRINGS + 1] or header_bytes) + value * self.offset_size
            return text_at(
                sections["str"], ByteCursor(sections["str_offsets"], place).fixed(self.offset_size)
            )
        if form in forms.SUPPLEMENT_STRINGS:
            supplement = self.file.supplement()
            return text_at(supplement.sections["str"], value) if supplement else b""
        name = {forms.STRING: "info", forms.STRP: "str", forms.LINE_STRP: "line_str"}.get(form)
        return text_at(sections[name], value) if name else b""

    def address(self, form: int, value: int) -> int:
        return self.indexed_address(value) if form in forms.ADDRESS_INDEXES else value

    def indexed_address(self, index: int) -> int:
        place = self.skeleton.root[RootField.ADDRESSES + 1] + index * self.address_size
        return ByteCursor(self.skeleton.file.sections["addr"], place).fixed(self.address_size)

    def _entry_at(self, position: int, selection: _Selection) -> Entry:
        if position >= min(self.end, len(self.file.sections["info"])):
            raise IndexError("no such entry")
        return self._scan(position, 0, selection, 1)[0][0].tolist()

    def _scan(self, position: int, depth: int, selection: _Selection, most: int) -> tuple[Column, int, int]:
        sections, out = self.file.sections, np.empty((most, selection.width), np.uint64)
        count, position, depth = scan_entries(
            sections["info"][: self.end],
            position,
            depth,
            sections["abbrev"][self._abbreviations_at :],
            forms.storage_of_forms(self.version, self.address_size, self.offset_size),
            selection.tags,
            selection.columns,
            out,
            selection.width,
        )
        return out[:count], position, depth
