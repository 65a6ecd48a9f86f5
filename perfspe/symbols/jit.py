"""Reads the perf-PID.map that a JIT compiler writes: lines of start, size and name."""

import os
from collections.abc import Iterator

import numpy as np

from perfspe.arrays import Column
from perfspe.symbols.binary import Binary, Names
from perfspe.symbols.files import read_regular, under
from perfspe.symbols.table import SymbolTable, paint, range_ends
from perfspe.symbols.words import Words
from perfspe.text import printable


def jit_symbols(text: bytes) -> SymbolTable:
    """Where the compiler has used an address again, the later line holds."""
    words = Words(text, minimum=3)
    (addresses, valid_addresses), (sizes, valid_sizes) = words.numbers(0), words.numbers(1)
    name_starts, name_ends = words.span(2)[0], words.span(words.counts - 1)[1]
    lines = np.flatnonzero(valid_addresses & valid_sizes)
    lines = lines[np.argsort(addresses[lines], kind="stable")]
    # An entry of size 0 names its own address.
    starts, ends = addresses[lines], range_ends(addresses[lines], np.maximum(sizes[lines], np.uint64(1)))

    def name_of(index: int) -> str:
        return printable(words.text[name_starts[lines[index]] : name_ends[lines[index]]])

    def latest(contested: Column) -> Column:
        index_of_line = np.full(len(addresses) + 1, -1)
        index_of_line[lines] = np.arange(len(lines))
        return index_of_line[paint(starts, ends, lines, contested)]

    return SymbolTable(starts, ends, name_of, latest)


class JitCode(Binary):
    """Code that a process generated, named by the map file that it wrote."""

    def _load_names(self) -> Names:
        for path in self._candidates():
            text = read_regular(path)
            if text and len(symbols := jit_symbols(text)):
                return Names(symbols, path)
        remedy = "if this is generated code, have the runtime write that file, and copy it beside the capture"
        return self._no_names("it was not found or lists nothing", remedy)

    def _candidates(self) -> Iterator[str]:
        recorded, symfs = os.fsdecode(self.id.path), self._paths.symfs
        if symfs is not None:
            yield from (under(symfs, recorded), under(symfs, os.path.basename(recorded)))
        if self._paths.nearby_dir is not None:
            yield under(self._paths.nearby_dir, os.path.basename(recorded))
        # Unlike binaries, these are read from the host even with --symfs, as in perf.
        yield recorded
