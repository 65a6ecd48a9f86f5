"""The extent of each function, from the .eh_frame that even a stripped binary keeps for unwinding.

pyelftools decodes every entry's unwinding program too, which takes seconds for a large library.
"""

from contextlib import suppress

import numpy as np

from perfspe.arrays import Column
from perfspe.loops.cursor import ByteCursor
from perfspe.symbols.elf import ElfFile, string_at
from perfspe.symbols.layout import ADDRESS_MASK

# A pointer's encoding (Linux Standard Base, "DWARF Extensions"): its size and sign, and what it counts from.
_SIZES = {0: 8, 2: 2, 3: 4, 4: 8}
_SIZE_BITS, _SIGNED, _BASE_BITS, _FROM_ITSELF = 0x07, 0x08, 0x70, 0x10


def unwind_ranges(image: ElfFile) -> tuple[Column, Column]:
    """Returns the functions' ELF addresses and sizes."""
    section = image.section(b".eh_frame")
    data, address = (image.data(section), section.address) if section else (b"", 0)
    cursor, ranges = ByteCursor(data), []
    encodings: dict[int, int] = {}
    with suppress(IndexError, KeyError):  # the end, or damage: the entries before it still serve
        while True:
            entry_at = cursor.position
            end, _ = cursor.length()
            if end == cursor.position:
                continue
            link_at = cursor.position
            if link := cursor.fixed(4):
                encoding, base = encodings[link_at - link], address + cursor.position
                start, size = _number(cursor, encoding), _number(cursor, encoding)
                if size > 0 and encoding & _BASE_BITS in (0, _FROM_ITSELF):
                    ranges.append(((start + base if encoding & _FROM_ITSELF else start) & ADDRESS_MASK, size))
            else:
                encodings[entry_at] = _address_encoding(data, cursor)
            cursor.position = end
    starts, sizes = np.array(ranges, np.uint64).reshape(-1, 2).T
    return starts, sizes


def _number(cursor: ByteCursor, encoding: int) -> int:
    raw = cursor.take(_SIZES[encoding & _SIZE_BITS])
    return int.from_bytes(raw, "little", signed=bool(encoding & _SIGNED))


def _address_encoding(data: bytes, cursor: ByteCursor) -> int:
    """Reads a common entry, whose letters say which optional fields follow."""
    version = cursor.byte()
    letters = string_at(data, cursor.position)
    cursor.take(len(letters) + 1)
    cursor.leb()  # code alignment
    cursor.leb()  # data alignment
    if version == 1:  # the return address's register
        cursor.byte()
    else:
        cursor.leb()
    for letter in letters.decode("latin-1"):
        if letter == "R":
            return cursor.byte()
        if letter == "P":
            _number(cursor, cursor.byte())
        elif letter == "L":
            cursor.byte()
        elif letter == "z":
            cursor.leb()
    return 0
