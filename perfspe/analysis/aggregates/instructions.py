"""Numbers instructions, and names the few that are shown."""

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.views.table import Columns, known
from perfspe.arrays import Column
from perfspe.columns.batch import lazy
from perfspe.locate.locations import KERNEL_HALF, NO_SYMBOL, Locations
from perfspe.locate.locator import Locator
from perfspe.samples.rows import Rows
from perfspe.symbols import BinaryKind


class Instructions:
    """An instruction is a place in a binary, whichever process ran it. With no binary, it is a process's."""

    def __init__(self, locator: Locator) -> None:
        self.locator = locator
        self._groups = GroupBy(2)
        self._is_private = np.array(
            [
                dso.id.kind == BinaryKind.ANONYMOUS and (dso.is_absolute or not dso.id.path)
                for dso in locator.dsos
            ]
        )

    def __len__(self) -> int:
        return len(self._groups)

    def number(self, rows: Rows, where: Locations | None = None) -> Column:
        """Numbers the rows' own instructions, or others that they name, such as targets."""
        where = where or rows.location
        owners, private = where.dso, self._is_private.take(where.dso)
        if private.any():
            owners = np.where(private & (where.address < KERNEL_HALF), -1 - rows.space, owners)
        return self._groups.add([owners, where.offset], [where.address, where.dso])

    @property
    def ip(self) -> Column:
        """The run-time address at which each was first seen."""
        return self._groups.first(0).view(np.uint64)

    @property
    def dso(self) -> Column:
        return self._groups.first(1)

    @property
    def offset(self) -> Column:
        return self._groups.key(1).view(np.uint64)

    @lazy
    def symbols(self) -> Column:
        """Read it after the pass."""
        return _symbols(self.locator, self.dso, self.offset)[0]

    def describe(self, chosen: Column) -> Columns:
        dsos, offsets = self.dso[chosen], self.offset[chosen]
        symbols, symoffs = _symbols(self.locator, dsos, offsets)
        names = {symbol: self.locator.symbol_name(symbol) for symbol in set(symbols.tolist()) - {NO_SYMBOL}}
        return {
            "ip": self.ip[chosen].tolist(),
            "sym": [names.get(symbol) for symbol in symbols.tolist()],
            "symoff": known(symoffs, symbols != NO_SYMBOL),
            "dso": [self.locator.dsos[dso].short_name if dso else None for dso in dsos.tolist()],
            **source_columns(self.locator, dsos, offsets),
        }


def _symbols(locator: Locator, dsos: Column, offsets: Column) -> tuple[Column, Column]:
    ids, (symbols, symoffs, *_) = locator.symbols(dsos, offsets)
    return symbols.take(ids), symoffs.take(ids)


def source_columns(locator: Locator, dsos: Column, offsets: Column) -> Columns:
    lines = [frames[0] if frames else None for frames in locator.frames(dsos, offsets)]
    places = list(zip(dsos.tolist(), lines, strict=True))
    texts = {(dso, line): locator.binary(dso).source_text(line) for dso, line in set(places) if line}
    return {
        "srcline": [line and line.srcline for line in lines],
        "src_path": [line and line.path for line in lines],
        "src_text": [line and (text := texts[dso, line]) and text.strip() for dso, line in places],
    }
