"""Tells which units may use a name by searching their bytes, so that the others are never parsed."""

from collections.abc import Iterator
from functools import cache

from perfspe.symbols.dwarf.units import Unit

_CHUNK_BYTES = 1 << 18


class NameSearch:
    def __init__(self, name: str) -> None:
        self._text = name.encode() + b"\0"
        self._references: dict[int, list[bytes]] = {}
        self.may_be_in = cache(self._search)

    def _search(self, unit: Unit) -> bool:
        own, supplement = self._references_into(unit.file.sections["str"]), unit.file.supplement()
        shared = self._references_into(supplement.sections["str"]) if supplement else []
        if own and unit.string_offsets and any(map(bytes(unit.string_offsets).__contains__, own)):
            return True
        entries = bytes(unit.data[unit.offset :])
        return any(pattern in entries for pattern in (*own, *shared, self._text))

    def _references_into(self, strings: memoryview) -> list[bytes]:
        """Linkers share the tails of strings, so every occurrence can be the start of one."""
        if id(strings) not in self._references:  # The units of a package have one table between them.
            found = _occurrences(strings, self._text)
            self._references[id(strings)] = [offset.to_bytes(4, "little") for offset in found]
        return self._references[id(strings)]


def _occurrences(data: memoryview, pattern: bytes) -> Iterator[int]:
    """A view cannot be searched, so it is copied in pieces."""
    for start in range(0, len(data), _CHUNK_BYTES):
        chunk, position = bytes(data[start : start + _CHUNK_BYTES + len(pattern) - 1]), -1
        while (position := chunk.find(pattern, position + 1)) >= 0:
            yield start + position
