"""Which binaries perf has read by each sample. It reads one when a sample first lies in it."""

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.samples.rows import Rows

_NEVER = np.iinfo(np.int64).max


class LoadedBinaries:
    def __init__(self) -> None:
        self._first_row = np.zeros(0, np.int64)

    def advance(self, rows: Rows) -> None:
        """Call it for each batch, in order."""
        if not len(self._first_row):
            self._first_row = np.full(len(rows.machine.locator.dsos), _NEVER)
        self._first_row[self._first_row != _NEVER] = 0
        np.minimum.at(self._first_row, rows.location.dso, np.arange(len(rows)))

    def holds(self, dsos: Column, rows: Column) -> Mask:
        """Whether each binary has been read by that row of the latest batch."""
        return self._first_row.take(dsos) <= rows
