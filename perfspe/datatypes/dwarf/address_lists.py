"""Range lists and location lists, which are encoded alike."""

from collections.abc import Iterator

from perfspe.datatypes.dwarf.constants import Attribute
from perfspe.datatypes.dwarf.entries import DwarfEntry, DwarfUnit
from perfspe.datatypes.dwarf.forms import ADDRESS_SIZE, ByteReader, Meaning

_NEW_BASE = (1 << 64) - 1
_INDEXED_KINDS = ("end", "base_addressx", "startx_endx", "startx_length", "offset_pair")
_DIRECT_KINDS = ("base_address", "start_end", "start_length")
_RANGE_KINDS = (*_INDEXED_KINDS, *_DIRECT_KINDS)
_LOCATION_KINDS = (*_INDEXED_KINDS, "default_location", *_DIRECT_KINDS)


def code_ranges(entry: DwarfEntry) -> list[range]:
    """The addresses of a unit, a function or a scope. A function's entry point comes first."""
    low, high = entry.number(Attribute.LOW_PC), entry.number(Attribute.HIGH_PC)
    if entry.has(Attribute.RANGES):
        ranges = [addresses for addresses, _ in _list(entry, Attribute.RANGES)]
    elif low is not None and high is not None:
        ranges = [range(low, low + high if entry.meaning(Attribute.HIGH_PC) is Meaning.PLAIN else high)]
    else:
        ranges = []
    # Linkers give the address 0 or 1 to code that they discard.
    return [addresses for addresses in ranges if addresses.start > 1]


def location_list(entry: DwarfEntry) -> Iterator[tuple[range, bytes]]:
    """The expression that holds over each range. GCC's empty ranges hold just before their address."""
    return _list(entry, Attribute.LOCATION)


def _list(entry: DwarfEntry, attribute: int) -> Iterator[tuple[range, bytes]]:
    unit, offset = entry.unit, entry.number(attribute) or 0
    located = attribute == Attribute.LOCATION
    if unit.version < 5:
        section = ".debug_loc" if located else ".debug_ranges"
        return _version_4_list(unit, ByteReader(unit.section(section), offset), located)
    section = ".debug_loclists" if located else ".debug_rnglists"
    if entry.meaning(attribute) is Meaning.LIST_INDEX:
        base = Attribute.LOCLISTS_BASE if located else Attribute.RNGLISTS_BASE
        offset = unit.indexed(section, base, offset, unit.offset_size) + (unit.root.number(base) or 0)
    return _version_5_list(unit, ByteReader(unit.section(section), offset), located)


def _version_4_list(unit: DwarfUnit, reader: ByteReader, located: bool) -> Iterator[tuple[range, bytes]]:
    base = unit.base_address
    while True:
        start, end = reader.fixed(ADDRESS_SIZE), reader.fixed(ADDRESS_SIZE)
        if start == end == 0:
            return
        if start == _NEW_BASE:
            base = end
        else:
            yield range(base + start, base + end), reader.take(reader.fixed(2)) if located else b""


def _version_5_list(unit: DwarfUnit, reader: ByteReader, located: bool) -> Iterator[tuple[range, bytes]]:
    base = unit.base_address
    kinds = _LOCATION_KINDS if located else _RANGE_KINDS
    while (kind := kinds[reader.byte()]) != "end":
        match kind:
            case "offset_pair":
                start, end = base + reader.uleb(), base + reader.uleb()
            case "base_addressx":
                base = unit.address(reader.uleb())
                continue
            case "base_address":
                base = reader.fixed(ADDRESS_SIZE)
                continue
            case "startx_endx":
                start, end = unit.address(reader.uleb()), unit.address(reader.uleb())
            case "startx_length":
                start = unit.address(reader.uleb())
                end = start + reader.uleb()
            case "start_end":
                start, end = reader.fixed(ADDRESS_SIZE), reader.fixed(ADDRESS_SIZE)
            case "start_length":
                start = reader.fixed(ADDRESS_SIZE)
                end = start + reader.uleb()
            case _:
                start = end = 0
        yield range(start, end), reader.take(reader.uleb()) if located else b""
