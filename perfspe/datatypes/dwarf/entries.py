"""Units, and the tree of entries in each."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache, cached_property

from perfspe.datatypes.dwarf.abbreviations import Abbreviation, Abbreviations, AttributeSlot
from perfspe.datatypes.dwarf.constants import Attribute, Tag
from perfspe.datatypes.dwarf.forms import ADDRESS_SIZE, ByteReader, Meaning
from perfspe.datatypes.reasons import Reason, UnreadableError
from perfspe.text import printable

# What follows the common header of a DWARF 5 unit, by unit type: bytes, and offsets.
_EXTRA_HEADER = {2: (8, 1), 4: (8, 0), 5: (8, 0), 6: (8, 1)}
_LONGEST_ORIGIN_CHAIN = 8
_DECLARING = (Tag.FUNCTION, Tag.LEXICAL_BLOCK, Tag.STRUCT, Tag.CLASS)


class DwarfUnit:
    """One unit of .debug_info. Making it reads only its header."""

    def __init__(
        self, section: Callable[[str], bytes], start: int, entry_at: Callable[[int], "DwarfEntry"]
    ) -> None:
        self.section = section
        self.start = start
        self.entry_anywhere = entry_at
        self.data = section(".debug_info")
        reader = ByteReader(self.data, start)
        self.end, self.offset_size = reader.initial_length()
        self.version = reader.fixed(2)
        if self.version >= 5:
            extra_bytes, extra_offsets = _EXTRA_HEADER.get(reader.fixed(1), (0, 0))
            address_size, table = reader.fixed(1), reader.fixed(self.offset_size)
            reader.take(extra_bytes + extra_offsets * self.offset_size)
        else:
            table, address_size = reader.fixed(self.offset_size), reader.fixed(1)
        if not 2 <= self.version <= 5 or address_size != ADDRESS_SIZE:
            raise UnreadableError
        self._first = reader.position
        self.abbreviations = Abbreviations(ByteReader(section(".debug_abbrev"), table), self.offset_size)
        self._entries: dict[int, DwarfEntry] = {}
        self._subtree_ends: dict[int, int] = {}
        self.address = cache(self._address)
        self._table_start = cache(lambda attribute: self.root.number(attribute))

    @cached_property
    def root(self) -> "DwarfEntry":
        return self.entry(self._first)

    @cached_property
    def base_address(self) -> int:
        return self.root.number(Attribute.LOW_PC) or 0

    @cached_property
    def outer_entries(self) -> list["DwarfEntry"]:
        """Those that are in no function and no struct."""
        return list(self.root.descendants(lambda entry: entry.tag == Tag.NAMESPACE))

    @cached_property
    def local_entries(self) -> list["DwarfEntry"]:
        """Those that functions declare, such as static variables and lambdas."""
        functions = [entry for entry in self.outer_entries if entry.tag == Tag.FUNCTION]
        return [
            each for entry in functions for each in entry.descendants(lambda inner: inner.tag in _DECLARING)
        ]

    def entry(self, offset: int) -> "DwarfEntry":
        entry = self._entries.get(offset)
        if entry is None:
            if not self._first <= offset < self.end:
                raise UnreadableError
            entry = self._entries[offset] = DwarfEntry(self, offset)
        return entry

    def indexed(self, section: str, base: int, index: int, width: int) -> int:
        """Reads from one of the unit's tables, which begins where the root's attribute `base` says."""
        start = self._table_start(base)
        if start is None:
            raise UnreadableError
        return ByteReader(self.section(section), start + index * width).fixed(width)

    def _address(self, index: int) -> int:
        return self.indexed(".debug_addr", Attribute.ADDR_BASE, index, ADDRESS_SIZE)

    def subtree_end(self, offset: int) -> int:
        """Steps over an entry and its descendants. This is the loop that a large unit spends its time in."""
        if offset in self._subtree_ends:
            return self._subtree_ends[offset]
        data, abbreviations, reader = self.data, self.abbreviations, ByteReader(self.data)
        open_entries: list[int] = []
        position = offset
        while position < self.end:
            start = position
            code = data[position]
            position += 1
            if code >= 0x80:
                reader.position = start
                code, position = reader.uleb(), reader.position
            if code:
                _, has_children, _, varying, tail, sibling = abbreviations[code]
                if sibling and (after := self._sibling(start)) > start:
                    position = after
                else:
                    for distance, width in varying:
                        reader.position = position + distance
                        reader.value(width)
                        position = reader.position
                    position += tail
                    if has_children:
                        open_entries.append(start)
            elif open_entries:
                self._subtree_ends[open_entries.pop()] = position
            if not open_entries:
                break
        return position

    def _sibling(self, offset: int) -> int:
        return self.start + (self.entry(offset).number(Attribute.SIBLING) or 0)


class DwarfEntry:
    """A debugging information entry. An attribute is decoded when it is asked for."""

    __slots__ = ("_abbreviation", "_children", "_values_start", "offset", "tag", "unit")

    def __init__(self, unit: DwarfUnit, offset: int) -> None:
        reader = ByteReader(unit.data, offset)
        self.unit = unit
        self.offset = offset
        self._abbreviation: Abbreviation = unit.abbreviations[reader.uleb()]
        self._values_start = reader.position
        self._children: list[DwarfEntry] | None = None
        self.tag = self._abbreviation.tag

    def has(self, attribute: int) -> bool:
        return attribute in self._abbreviation.slots

    def meaning(self, attribute: int) -> Meaning:
        return self._abbreviation.slots[attribute].meaning

    def value(self, attribute: int) -> int | bytes | None:
        """A number or bytes, with indexes of addresses and offsets of strings looked up."""
        slot = self._abbreviation.slots.get(attribute)
        if slot is None:
            return None
        value, unit = self._raw(slot), self.unit
        if slot.meaning is Meaning.PLAIN or isinstance(value, bytes):
            return value
        match slot.meaning:
            case Meaning.ADDRESS_INDEX:
                return unit.address(value)
            case Meaning.STRING_INDEX:
                value = unit.indexed(
                    ".debug_str_offsets", Attribute.STR_OFFSETS_BASE, value, unit.offset_size
                )
                return ByteReader(unit.section(".debug_str"), value).text()
            case Meaning.STRING_OFFSET:
                return ByteReader(unit.section(".debug_str"), value).text()
            case Meaning.LINE_STRING_OFFSET:
                return ByteReader(unit.section(".debug_line_str"), value).text()
            case Meaning.ELSEWHERE:
                raise UnreadableError(Reason.DWARF_ELSEWHERE)
        return value

    def number(self, attribute: int) -> int | None:
        value = self.value(attribute)
        return value if isinstance(value, int) else None

    def referenced(self, attribute: int) -> "DwarfEntry | None":
        offset = self.number(attribute)
        if offset is None:
            return None
        if self.meaning(attribute) is Meaning.SECTION_REFERENCE:
            return self.unit.entry_anywhere(offset)
        return self.unit.entry(self.unit.start + offset)

    def holder_of(self, attribute: int) -> "DwarfEntry | None":
        """This entry or, for an inlined copy or a definition, the original that has the attribute."""
        entry: DwarfEntry | None = self
        for _ in range(_LONGEST_ORIGIN_CHAIN):
            if entry is None or entry.has(attribute):
                return entry
            entry = entry.referenced(Attribute.ABSTRACT_ORIGIN) or entry.referenced(Attribute.SPECIFICATION)
        raise UnreadableError

    @property
    def name(self) -> str | None:
        holder = self.holder_of(Attribute.NAME)
        raw = holder and holder.value(Attribute.NAME)
        return printable(raw) if isinstance(raw, bytes) else None

    @property
    def type(self) -> "DwarfEntry | None":
        holder = self.holder_of(Attribute.TYPE)
        return holder and holder.referenced(Attribute.TYPE)

    @property
    def children(self) -> list["DwarfEntry"]:
        if self._children is None:
            unit, abbreviation, children = self.unit, self._abbreviation, []
            if abbreviation.has_children:
                position = self._reader_after(len(abbreviation.varying)).position + abbreviation.tail
                while position < unit.end and unit.data[position]:
                    children.append(unit.entry(position))
                    position = unit.subtree_end(position)
            self._children = children
        return self._children

    def descendants(self, enter: Callable[["DwarfEntry"], bool]) -> Iterator["DwarfEntry"]:
        # Damaged sibling links can make subtrees overlap.
        pending, seen = [self], set()
        while pending:
            for child in pending.pop().children:
                if child not in seen:
                    seen.add(child)
                    yield child
                    if enter(child):
                        pending.append(child)

    def ancestors(self) -> list["DwarfEntry"]:
        """Outermost first, without the unit's root."""
        found, entry = [], self.unit.root
        while entry is not self:
            found.append(entry)
            index = bisect_right(entry.children, self.offset, key=lambda child: child.offset)
            if not index:
                raise UnreadableError
            entry = entry.children[index - 1]
        return found[1:]

    def _raw(self, slot: AttributeSlot) -> int | bytes:
        if slot.constant is not None:
            return slot.constant
        if not slot.run and slot.width > 0:  # Most attributes, so this is worth a short cut.
            start = self._values_start + slot.distance
            return int.from_bytes(self.unit.data[start : start + slot.width], "little")
        reader = self._reader_after(slot.run)
        reader.position += slot.distance
        return reader.value(slot.width)

    def _reader_after(self, runs: int) -> ByteReader:
        reader = ByteReader(self.unit.data, self._values_start)
        for distance, width in self._abbreviation.varying[:runs]:
            reader.position += distance
            reader.value(width)
        return reader
