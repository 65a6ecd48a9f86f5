"""The extent of each function, from the .eh_frame that even a stripped binary keeps for unwinding.

pyelftools decodes every entry's unwinding program too, which takes seconds for a large library.
"""

import struct
from collections import defaultdict
from contextlib import suppress

import numpy as np

from perfspe.arrays import Column
from perfspe.loops.cursor import ByteCursor
from perfspe.symbols.elf import ElfFile, string_at

_ENTRY = struct.Struct("<II")  # its length, and how far back its common entry is, or 0 if it is one
# A pointer's encoding (Linux Standard Base, "DWARF Extensions"): its size and sign, and what it counts from.
_SIZES = {0: 8, 2: 2, 3: 4, 4: 8}
_SIZE_BITS, _SIGNED, _BASE_BITS, _FROM_ITSELF = 0x07, 0x08, 0x70, 0x10


def unwind_ranges(image: ElfFile) -> tuple[Column, Column]:
    """Returns the functions' ELF addresses and sizes."""
    section = image.section(b".eh_frame")
    data, address = (image.data(section), section.address) if section else (b"", 0)
    encodings: dict[int, int] = {}
    by_encoding: dict[int, list[int]] = defaultdict(list)
    position = 0
    with suppress(
        IndexError, KeyError, struct.error
    ):  # the end, or damage: the entries before it still serve
        while True:
            length, link = _ENTRY.unpack_from(data, position)
            if length and link:
                by_encoding[encodings[position + 4 - link]].append(position + _ENTRY.size)
            elif length:
                encodings[position] = _address_encoding(data, ByteCursor(data, position + _ENTRY.size))
            position += 4 + length
    parts = [_ranges(data, address, encoding, np.array(places)) for encoding, places in by_encoding.items()]
    starts, sizes = np.concatenate([np.zeros((2, 0), np.int64), *parts], axis=1)
    return starts[sizes > 0].view(np.uint64), sizes[sizes > 0].view(np.uint64)


def _ranges(data: bytes, address: int, encoding: int, places: Column) -> Column:
    """Reads the start and size that stand at each place."""
    size = _SIZES.get(encoding & _SIZE_BITS)
    if size is None or encoding & _BASE_BITS not in (0, _FROM_ITSELF):
        return np.zeros((2, 0), np.int64)
    raw = np.frombuffer(data, np.uint8).take(places[:, None] + np.arange(2 * size), mode="clip")
    pairs = raw.view(f"<{'i' if encoding & _SIGNED else 'u'}{size}").astype(np.int64).T
    if encoding & _FROM_ITSELF:
        pairs[0] += (places.astype(np.uint64) + np.uint64(address)).view(np.int64)
    return pairs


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
            cursor.take(_SIZES[cursor.byte() & _SIZE_BITS])
        elif letter == "L":
            cursor.byte()
        elif letter == "z":
            cursor.leb()
    return 0
