"""Generated code, named by the perf-PID.map or the jit-PID.dump that its compiler wrote."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from perfspe.arrays import Column
from perfspe.symbols.binary import Binary, Names, Supplies
from perfspe.symbols.disassembly import Instruction, disassemble
from perfspe.symbols.files import read_regular, under
from perfspe.symbols.table import SymbolTable, paint, range_ends
from perfspe.symbols.words import Words
from perfspe.text import printable

if TYPE_CHECKING:
    from perfspe.symbols.jitdump import JitDump

_WRITE_MAP = "if this is generated code, have the runtime write that file, and copy it beside the capture"


def jit_symbols(text: bytes) -> SymbolTable:
    """Reads lines of start, size and name. Where an address was used again, the later line holds."""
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

    table = SymbolTable(starts, ends, name_of, latest)
    table.cut = int(np.append(-1, np.flatnonzero(lines == words.unended_line))[-1])
    return table


class JitCode(Binary):
    """Code that a process generated."""

    _dump: "JitDump | None" = None

    @property
    def supplies(self) -> Supplies:
        if self.found and self._dump:
            return Supplies(names=self.found, code=self.found)
        step = "have the runtime write a jit-PID.dump in place of the map" if self.found else _WRITE_MAP
        return Supplies(names=self.found, next_step=step)

    def code(self, start: int, end: int) -> bytes:
        return self._dump.code(start, end) if self.found and self._dump else b""

    def disassemble(self, start: int, end: int) -> list[Instruction]:
        code = self.code(start, end)
        return disassemble(code, start, start) if self._dump and self._dump.is_aarch64 else []

    def _load_names(self) -> Names:
        from perfspe.symbols.jitdump import JitDump

        for path in self._candidates(self.id.path):
            text = read_regular(path)
            if text and len(symbols := jit_symbols(text)):
                return Names(symbols, path)
        for path in self._candidates(self.id.also_at) if self.id.also_at else ():
            if len((dump := JitDump(read_regular(path) or b"", self._paths.demangle)).symbols):
                self._dump = dump
                return Names(dump.symbols, path)
        if self.id.also_at:
            cause = f"{printable(self.id.also_at)} was not found or lists nothing"
            return self._no_names(cause, "copy it beside the capture")
        return self._no_names("it was not found or lists nothing", _WRITE_MAP)

    def _other_warnings(self) -> Iterator[str]:
        yield from super()._other_warnings()
        if self._dump and self._dump.met_reused_address:
            cause = f"Some samples have no name, as {self.found} has several functions at their address"
            yield f"{cause}; record with -k mono and run `perf inject --jit`."

    def _candidates(self, path: bytes) -> Iterator[str]:
        recorded, symfs = os.fsdecode(path), self._paths.symfs
        if symfs is not None:
            yield from (under(symfs, recorded), under(symfs, os.path.basename(recorded)))
        if self._paths.nearby_dir is not None:
            yield under(self._paths.nearby_dir, os.path.basename(recorded))
        # Unlike binaries, these are read from the host even with --symfs, as in perf.
        yield recorded
