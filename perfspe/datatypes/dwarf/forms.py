"""How attribute values are encoded."""

from enum import Enum, auto

from perfspe.datatypes.reasons import UnreadableError

IMPLICIT_CONST = 0x21
ADDRESS_SIZE = 8
_LONGEST_LEB = 19

# A width is a number of bytes, or one of these.
ULEB, SLEB, TEXT, BLOCK, BLOCK1, BLOCK2, BLOCK4, OFFSET = range(-1, -9, -1)


class Meaning(Enum):
    """What a form's number stands for."""

    PLAIN = auto()
    ADDRESS = auto()
    ADDRESS_INDEX = auto()
    STRING_OFFSET = auto()
    LINE_STRING_OFFSET = auto()
    STRING_INDEX = auto()
    UNIT_REFERENCE = auto()
    SECTION_REFERENCE = auto()
    LIST_INDEX = auto()
    ELSEWHERE = auto()  # In a type unit, or in the file that dwz shares between binaries.


# The width of each form, by its number in the standard.
_CONSTANTS = {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16, 0x0D: SLEB, 0x0F: ULEB, IMPLICIT_CONST: 0}
_BLOCKS = {0x09: BLOCK, 0x18: BLOCK, 0x0A: BLOCK1, 0x03: BLOCK2, 0x04: BLOCK4}
_STRINGS_FLAGS_AND_OFFSETS = {0x08: TEXT, 0x0C: 1, 0x19: 0, 0x17: OFFSET}
_WIDTHS = {
    Meaning.PLAIN: _CONSTANTS | _BLOCKS | _STRINGS_FLAGS_AND_OFFSETS,
    Meaning.ADDRESS: {0x01: ADDRESS_SIZE},
    Meaning.ADDRESS_INDEX: {0x1B: ULEB, 0x29: 1, 0x2A: 2, 0x2B: 3, 0x2C: 4},
    Meaning.STRING_OFFSET: {0x0E: OFFSET},
    Meaning.LINE_STRING_OFFSET: {0x1F: OFFSET},
    Meaning.STRING_INDEX: {0x1A: ULEB, 0x25: 1, 0x26: 2, 0x27: 3, 0x28: 4},
    Meaning.UNIT_REFERENCE: {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8, 0x15: ULEB},
    Meaning.SECTION_REFERENCE: {0x10: OFFSET},
    Meaning.LIST_INDEX: {0x22: ULEB, 0x23: ULEB},
    Meaning.ELSEWHERE: {0x1C: 4, 0x1D: OFFSET, 0x20: 8, 0x24: 8, 0x1F20: OFFSET, 0x1F21: OFFSET},
}
FORMS = {form: (meaning, width) for meaning, widths in _WIDTHS.items() for form, width in widths.items()}
_LENGTH_WIDTHS = {BLOCK: ULEB, BLOCK1: 1, BLOCK2: 2, BLOCK4: 4}


class ByteReader:
    """A position in a section. Reading past the end is an error, so every loop over one ends."""

    __slots__ = ("data", "position")

    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data = data
        self.position = position

    def take(self, count: int) -> bytes:
        start = self.position
        self.position += count
        if self.position > len(self.data):
            raise UnreadableError
        return self.data[start : self.position]

    def byte(self) -> int:
        self.position += 1
        return self.data[self.position - 1]

    def fixed(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def uleb(self) -> int:
        number = self.data[self.position]
        self.position += 1
        if number < 0x80:
            return number
        number &= 0x7F
        for shift in range(7, 7 * _LONGEST_LEB, 7):
            byte = self.byte()
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise UnreadableError

    def sleb(self) -> int:
        start = self.position
        number = self.uleb()
        bits = 7 * (self.position - start)
        return number - (1 << bits) if number >> (bits - 1) else number

    def text(self) -> bytes:
        return self.take(self.data.index(0, self.position) + 1 - self.position)[:-1]

    def value(self, width: int) -> int | bytes:
        if width >= 0:
            return self.fixed(width)
        if width == ULEB:
            return self.uleb()
        if width == SLEB:
            return self.sleb()
        if width == TEXT:
            return self.text()
        return self.take(self.uleb() if width == BLOCK else self.fixed(_LENGTH_WIDTHS[width]))

    def initial_length(self) -> tuple[int, int]:
        """Reads the length that opens a unit. Returns where the unit ends, and the size of its offsets."""
        length, offset_size = self.fixed(4), 4
        if length == 0xFFFFFFFF:
            length, offset_size = self.fixed(8), 8
        return self.position + length, offset_size
