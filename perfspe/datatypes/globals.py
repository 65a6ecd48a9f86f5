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

_MOST_UNITS_SEARCHED = 12
# The variable, its type, and the address at which it starts.
GlobalVariable = tuple[DwarfEntry, DataType, int]


class GlobalVariables:
    def __init__(self, image: ElfImage, debug_info: DebugInfo, types: TypeCatalogue) -> None:
        self._image = image
        self._debug_info = debug_info
        self._types = types
        self._index = cache(self._index_unit)
        self._units_naming = cache(self._list_units_naming)
        self.at = cache(self._find)

    def _find(self, address: int, user: DwarfUnit) -> GlobalVariable | None:
        """Looks first in the unit whose code uses the address."""
        for unit, nested in self._places_to_look(address, user):
            for _, found in self._index(unit, nested).at(address):
                return found
        return None

    def _places_to_look(self, address: int, user: DwarfUnit) -> Iterator[tuple[DwarfUnit, bool]]:
        yield user, False
        symbol = self._image.symbol_at(address)
        # Virtual tables, type information and guards have symbols, but are not variables.
        if symbol and not symbol.startswith(("_ZT", "_ZG")):
            if not symbol.startswith("_ZZ") and "." not in symbol:
                yield from ((unit, False) for unit in self._units_naming(symbol))
            yield user, True  # A function's static variable.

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
