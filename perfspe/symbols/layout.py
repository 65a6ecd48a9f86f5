"""Converts between the ELF addresses of a binary and its lookup addresses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.symbols.elf import Segment

ADDRESS_MASK = (1 << 64) - 1


@dataclass(frozen=True)
class AddressMap:
    """Lookup addresses are file offsets within `segments`, and ELF addresses plus `shift` elsewhere."""

    segments: Sequence[Segment] = ()
    shift: int = 0

    def elf_addresses(self, lookup_addresses: Column) -> Column:
        lookup_addresses = np.asarray(lookup_addresses, np.uint64)
        result: Column = lookup_addresses - np.uint64(self.shift & ADDRESS_MASK)
        # .bss takes no room in the file, so its offsets yield to those of real bytes.
        spans = [(segment, segment.memory_size) for segment in reversed(self.segments)]
        spans += [(segment, segment.file_size) for segment in reversed(self.segments)]
        for segment, size in spans:
            distances = lookup_addresses - np.uint64(segment.offset)
            result = np.where(distances < size, distances + np.uint64(segment.address), result)
        return result

    def lookup_addresses(self, elf_addresses: Column) -> tuple[Column, Mask]:
        """Returns the lookup addresses, and which of them a segment holds."""
        elf_addresses = np.asarray(elf_addresses, np.uint64)
        result: Column = elf_addresses + np.uint64(self.shift & ADDRESS_MASK)
        held = np.zeros(len(result), bool)
        for segment in reversed(self.segments):
            distances = elf_addresses - np.uint64(segment.address)
            inside = distances < max(segment.memory_size, segment.file_size)
            result = np.where(inside, distances + np.uint64(segment.offset), result)
            held |= inside
        return result, held
