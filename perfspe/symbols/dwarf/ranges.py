"""The addresses that an entry covers (DWARF 5, section 2.17)."""

from collections.abc import Iterator

from perfspe.loops.cursor import ByteCursor
from perfspe.symbols.dwarf import forms
from perfspe.symbols.dwarf.units import CodeField, Entry, RootField, Unit

_BASE_INDEX, _INDEX_PAIR, _INDEX_LENGTH, _OFFSET_PAIR, _BASE, _PAIR, _START_LENGTH = range(1, 8)


def ranges_of(unit: Unit, entry: Entry) -> list[tuple[int, int]]:
    """Returns pairs of start and end."""
    form, value = entry[CodeField.RANGES : CodeField.RANGES + 2]
    if form:
        skeleton = unit.skeleton
        base = skeleton.address(*skeleton.root[RootField.LOW_PC : RootField.LOW_PC + 2])
        return list(_listed(unit, form, value, base) if unit.version == 5 else _paired(unit, value, base))
    start = unit.address(*entry[CodeField.LOW_PC : CodeField.LOW_PC + 2])
    form, value = entry[CodeField.HIGH_PC : CodeField.HIGH_PC + 2]
    is_address = form == forms.ADDR or form in forms.ADDRESS_INDEXES
    return [(start, unit.address(form, value) if is_address else start + value)]


def _paired(unit: Unit, offset: int, base: int) -> Iterator[tuple[int, int]]:
    """Reads .debug_ranges, which stays in the binary when the DWARF is split."""
    if unit.skeleton is not unit:
        offset += unit.skeleton.root[RootField.GNU_RANGES + 1]
    cursor, size = ByteCursor(unit.skeleton.file.sections["ranges"], offset), unit.address_size
    while (pair := (cursor.fixed(size), cursor.fixed(size))) != (0, 0):
        if pair[0] == (1 << 8 * size) - 1:
            base = pair[1]
        else:
            yield base + pair[0], base + pair[1]


def _listed(unit: Unit, form: int, offset: int, base: int) -> Iterator[tuple[int, int]]:
    section, size, indexed = unit.file.sections["rnglists"], unit.address_size, unit.indexed_address
    if form == forms.RNGLISTX:
        header_bytes = 12 if unit.offset_size == 4 else 20
        table = unit.root[RootField.RANGE_LISTS + 1] or header_bytes
        offset = table + ByteCursor(section, table + offset * unit.offset_size).fixed(unit.offset_size)
    cursor = ByteCursor(section, offset)
    while kind := cursor.byte():
        if kind == _OFFSET_PAIR:
            yield base + cursor.leb(), base + cursor.leb()
        elif kind == _BASE:
            base = cursor.fixed(size)
        elif kind == _BASE_INDEX:
            base = indexed(cursor.leb())
        elif kind == _PAIR:
            yield cursor.fixed(size), cursor.fixed(size)
        elif kind == _INDEX_PAIR:
            yield indexed(cursor.leb()), indexed(cursor.leb())
        elif kind in (_START_LENGTH, _INDEX_LENGTH):
            start = cursor.fixed(size) if kind == _START_LENGTH else indexed(cursor.leb())
            yield start, start + cursor.leb()
        else:
            raise ValueError("not a range list")
