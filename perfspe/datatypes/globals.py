"""The global or static variable that lies at an ELF address."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from perfspe.datatypes.catalogue import DataType, TypeCatalogue, defined
from perfspe.datatypes.dwarf.constants import Attribute, Tag
from perfspe.datatypes.dwarf.entries import DwarfEntry, DwarfUnit
from perfspe.datatypes.dwarf.expressions import ABSOLUTE, pieces
from perfspe.datatypes.dwarf.units import DebugInfo, RangeIndex
from perfspe.datatypes.image import ElfImage
from perfspe.text import printable

_MOST_UNITS_SEARCHED = 12
# The variable, its type, and the address at which it starts.
GlobalVariable = tuple[DwarfEntry, DataType, int]


def _declares_what_it_uses(unit: DwarfUnit) -> bool:
    """GCC's units do, except those of link-time optimisation. Clang's do not."""
    producer = unit.root.value(Attribute.PRODUCER)
    return isinstance(producer, bytes) and producer.startswith((b"GNU C", b"GNU F"))


class GlobalVariables:
    def __init__(self, image: ElfImage, debug_info: DebugInfo, types: TypeCatalogue) -> None:
        self._image = image
        self._debug_info = debug_info
        self._types = types
        self._index = cache(self._index_unit)
        self._units_naming = cache(self._list_units_naming)
        self._declarations = cache(self._list_declarations)
        self.at = cache(self._find)

    def _find(self, address: int, user: DwarfUnit) -> GlobalVariable | None:
        """Looks first in the unit whose code uses the address."""
        for _, found in self._index(user, False).at(address):
            return found
        symbol = self._image.symbol_at(address)
        # Virtual tables, type information and guards have symbols, but are not variables.
        if not symbol or symbol.startswith(("_ZT", "_ZG")):
            return None
        if declared := self._as_declared(user, symbol, self._image.extent_at(address)):
            return declared
        for unit, nested in self._places_to_look(symbol, user):
            for _, found in self._index(unit, nested).at(address):
                return found
        return None

    def _as_declared(self, unit: DwarfUnit, symbol: str, extent: range) -> GlobalVariable | None:
        """An `extern` declaration of the right size spares the search for the definition."""
        entry = self._declarations(unit).get(symbol)
        declared = self._types.of(entry.type) if entry else None
        if entry and declared and defined(declared).size == len(extent):
            return entry, defined(declared), extent.start
        return None

    def _list_declarations(self, unit: DwarfUnit) -> dict[str, DwarfEntry]:
        found = {}
        for entry in unit.outer_entries:
            if entry.tag == Tag.VARIABLE and entry.has(Attribute.DECLARATION):
                if isinstance(linked_as := entry.value(Attribute.LINKAGE_NAME), bytes):
                    found[printable(linked_as)] = entry
                elif entry.has(Attribute.EXTERNAL) and entry.name:
                    found[entry.name] = entry
        return found

    def _places_to_look(self, symbol: str, user: DwarfUnit) -> Iterator[tuple[DwarfUnit, bool]]:
        if symbol.startswith("_ZZ") or "." in symbol:
            yield user, True  # A function's static variable.
        elif not _declares_what_it_uses(user) or self._debug_info.may_name(user, symbol):
            yield from ((unit, False) for unit in self._units_naming(symbol))

    def _list_units_naming(self, symbol: str) -> list[DwarfUnit]:
        return list(islice(self._debug_info.units_naming(symbol), _MOST_UNITS_SEARCHED))

    def _index_unit(self, unit: DwarfUnit, nested: bool) -> RangeIndex[GlobalVariable]:
        owned = []
        for entry in unit.local_entries if nested else unit.outer_entries:
            location = entry.value(Attribute.LOCATION) if entry.tag == Tag.VARIABLE else None
            for piece in pieces(location, unit) if isinstance(location, bytes) else ():
                is_placed = piece.base == ABSOLUTE and piece.in_memory and piece.offset
                if is_placed and (declared := self._types.of(entry.type)):
                    held = defined(declared)
                    addresses = range(piece.offset, piece.offset + (piece.size or held.size))
                    owned.append((addresses, (entry, held, piece.offset - piece.start)))
        return RangeIndex(owned)
