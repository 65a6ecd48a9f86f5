"""Finds the unit and the function that hold an address, and the units that use a name."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Generic, TypeVar

from perfspe.datatypes.dwarf.address_lists import code_ranges
from perfspe.datatypes.dwarf.constants import Attribute, Tag
from perfspe.datatypes.dwarf.entries import DwarfEntry, DwarfUnit
from perfspe.datatypes.dwarf.forms import ADDRESS_SIZE, ByteReader
from perfspe.datatypes.reasons import Reason, UnreadableError

# What reading nonsense can raise. Types that contain themselves end in a RecursionError.
DAMAGE = (UnreadableError, LookupError, ValueError, ArithmeticError, RecursionError)
_Owner = TypeVar("_Owner")


class RangeIndex(Generic[_Owner]):
    """Looks up an address among ranges that are disjoint, or else start together."""

    def __init__(self, owned: Iterable[tuple[range, _Owner]]) -> None:
        self._owned = sorted(owned, key=lambda pair: pair[0].start)
        self._starts = [addresses.start for addresses, _ in self._owned]

    def at(self, address: int) -> list[tuple[range, _Owner]]:
        first = after = bisect_right(self._starts, address)
        while first and self._starts[first - 1] == self._starts[after - 1]:
            first -= 1
        return [pair for pair in self._owned[first:after] if address in pair[0]]


class DebugInfo:
    """All the units of a file."""

    def __init__(self, section: Callable[[str], bytes]) -> None:
        self._section = section
        self._functions = cache(self._index_functions)
        self._string_offsets = cache(self._find_string)
        self._damaged = False

    def function_at(self, address: int) -> DwarfEntry:
        holders = self._unit_ranges.at(address)
        if not holders:
            raise UnreadableError(Reason.DAMAGED if self._damaged else Reason.NO_DWARF)
        unit = holders[0][1]
        if unit.root.has(Attribute.DWO_NAME) or unit.root.has(Attribute.GNU_DWO_NAME):
            raise UnreadableError(Reason.DWARF_ELSEWHERE)
        # GCC nests a lambda's code in the function that declares it, which takes a longer walk.
        found = self._functions(unit, False).at(address) or self._functions(unit, True).at(address)
        if not found:
            raise UnreadableError(Reason.NO_DWARF)
        # Several names at one address mean that the linker folded identical code.
        if len(found) > 1 and len({function.name for _, function in found}) > 1:
            raise UnreadableError(Reason.VARIABLES_DISAGREE)
        return found[0][1]

    def units_naming(self, name: str) -> Iterator[DwarfUnit]:
        """Those that may use a name, found by searching bytes, so that the others are never read."""
        return (unit for unit in self._units if self.may_name(unit, name))

    def may_name(self, unit: DwarfUnit, name: str) -> bool:
        offsets, info = self._string_offsets(name), self._section(".debug_info")
        if any(
            info.find(pattern, unit.start, unit.end) >= 0 for pattern in (name.encode() + b"\0", *offsets)
        ):
            return True
        table = self._section(".debug_str_offsets")
        if not table or not (base := unit.root.number(Attribute.STR_OFFSETS_BASE)):
            return False
        end, _ = ByteReader(table, max(base - 2 * unit.offset_size, 0)).initial_length()
        return any(table.find(pattern, base, end) >= 0 for pattern in offsets)

    def _find_string(self, name: str) -> list[bytes]:
        # Linkers share the tails of strings, so every occurrence can be the start of one.
        found = _occurrences(self._section(".debug_str"), name.encode() + b"\0")
        return [at.to_bytes(4, "little") for at in found]

    @cached_property
    def _units(self) -> list[DwarfUnit]:
        units, start = [], 0
        try:
            while start < len(self._section(".debug_info")):
                units.append(DwarfUnit(self._section, start, self._entry_at))
                start = units[-1].end
        except DAMAGE:
            self._damaged = True
        return units

    def _entry_at(self, offset: int) -> DwarfEntry:
        return self._units[bisect_right(self._units, offset, key=lambda unit: unit.start) - 1].entry(offset)

    @cached_property
    def _unit_ranges(self) -> RangeIndex[DwarfUnit]:
        listed: dict[int, list[range]] = {}
        with suppress(*DAMAGE):
            listed = dict(_aranges(self._section(".debug_aranges")))
        owned = []
        for unit in self._units:
            try:
                owned += [(each, unit) for each in listed.get(unit.start) or code_ranges(unit.root)]
            except DAMAGE:
                self._damaged = True
        return RangeIndex(owned)

    def _index_functions(self, unit: DwarfUnit, nested: bool) -> RangeIndex[DwarfEntry]:
        entries = unit.local_entries if nested else unit.outer_entries
        functions = [entry for entry in entries if entry.tag == Tag.FUNCTION]
        return RangeIndex((each, function) for function in functions for each in code_ranges(function))


def _occurrences(data: bytes, pattern: bytes) -> Iterator[int]:
    position = -1
    while (position := data.find(pattern, position + 1)) >= 0:
        yield position


def _aranges(data: bytes) -> Iterator[tuple[int, list[range]]]:
    reader = ByteReader(data)
    while (header := reader.position) < len(data):
        end, offset_size = reader.initial_length()
        _version, unit_start, _sizes = reader.fixed(2), reader.fixed(offset_size), reader.fixed(2)
        reader.take((header - reader.position) % (2 * ADDRESS_SIZE))
        ranges = []
        while reader.position < end:
            start, length = reader.fixed(ADDRESS_SIZE), reader.fixed(ADDRESS_SIZE)
            if start > 1 and length:
                ranges.append(range(start, start + length))
        yield unit_start, ranges
        reader.position = end
