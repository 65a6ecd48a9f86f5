"""A unit's table of abbreviations, each of which says what attributes an entry has."""

from typing import NamedTuple

from perfspe.datatypes.dwarf.constants import Attribute
from perfspe.datatypes.dwarf.forms import FORMS, IMPLICIT_CONST, OFFSET, ByteReader, Meaning
from perfspe.datatypes.reasons import UnreadableError


class AttributeSlot(NamedTuple):
    """An attribute lies `distance` bytes after the end of the `run`th attribute of varying width."""

    meaning: Meaning
    width: int
    constant: int | None
    run: int
    distance: int


class Abbreviation(NamedTuple):
    tag: int
    has_children: bool
    slots: dict[int, AttributeSlot]
    varying: list[tuple[int, int]]  # For each attribute of varying width: the bytes before it, and its width.
    tail: int  # The bytes after the last of those.
    sibling: AttributeSlot | None


class Abbreviations(dict[int, Abbreviation]):
    """By code. The table is parsed only as far as the codes that are asked for."""

    def __init__(self, reader: ByteReader, offset_size: int) -> None:
        self._reader = reader
        self._offset_size = offset_size
        self._ended = False

    def __missing__(self, wanted: int) -> Abbreviation:
        while not self._ended and (code := self._reader.uleb()):
            self._ended = True  # It stays so if this abbreviation is damaged.
            self[code] = self._parse()
            self._ended = False
            if code == wanted:
                return self[code]
        self._ended = True
        raise UnreadableError

    def _parse(self) -> Abbreviation:
        reader = self._reader
        tag, has_children = reader.uleb(), bool(reader.byte())
        slots: dict[int, AttributeSlot] = {}
        varying: list[tuple[int, int]] = []
        distance = 0
        while True:
            attribute, form = reader.uleb(), reader.uleb()
            if not attribute:
                return Abbreviation(tag, has_children, slots, varying, distance, slots.get(Attribute.SIBLING))
            meaning, width = FORMS[form]
            if width == OFFSET:
                width = self._offset_size
            constant = reader.sleb() if form == IMPLICIT_CONST else None if width else 1
            slots[attribute] = AttributeSlot(meaning, width, constant, len(varying), distance)
            if width >= 0:
                distance += width
            else:
                varying.append((distance, width))
                distance = 0
