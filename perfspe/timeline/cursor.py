"""Reads the records of one queue, across its buffers."""

from typing import NamedTuple

import numpy as np

from perfspe.arrays import Column
from perfspe.columns.batch import Batch
from perfspe.errors import CaptureError
from perfspe.perfdata.file import PerfFile
from perfspe.perfdata.layouts import Record
from perfspe.spe.decoder import Decoder
from perfspe.spe.records import batch_of

_USUAL_RECORD_BYTES = 64
# Small enough to be still in the cache when it is decoded.
_LONGEST_READ = 1 << 18

AS_INTACT = {"quirks": 0, "load_op": -1, "store_op": -1, "stale_context": -1}
"""The columns that only an imitation of perf fills in, each with its value for an ordinary record."""


class Mark(NamedTuple):
    opened: int
    position: int
    end: int
    bytes_read: int
    state: Column


class Cursor:
    def __init__(self, file: PerfFile, buffers: Column, snapshots: bool, decoder: Decoder) -> None:
        self._file = file
        self._buffers = buffers
        self._entries = file.tables[Record.AUXTRACE][["source", "payload", "size"]]
        self._snapshots = snapshots
        self._decoder = decoder
        self._opened = self._position = self._end = self.bytes_read = 0

    def mark(self) -> Mark:
        return Mark(self._opened, self._position, self._end, self.bytes_read, self._decoder.state.copy())

    def rewind(self, mark: Mark) -> None:
        self._opened, self._position, self._end, self.bytes_read, self._decoder.state = mark

    def read(self, rows: int, times_only: bool = False) -> Batch:
        """About `rows` records, each with its `buffer`; none at the end."""
        table, count = self._decoder.room(rows, times_only), 0
        buffers, counts = list[int](), list[int]()
        while count < table.shape[1] and (self._position < self._end or self._open_next()):
            buffer = int(self._buffers[self._opened - 1])
            wanted = min(
                (table.shape[1] - count + 1) * _USUAL_RECORD_BYTES, self._end - self._position, _LONGEST_READ
            )
            data = self._file.sources[self._entries[buffer]["source"]].read(self._position, wanted)
            if len(data) < wanted:
                raise CaptureError(self._file.name, "the file shrank while it was being read", self._position)
            is_last = self._position + wanted == self._end
            used, filled = self._decoder.walk(data, self._position, is_last, table, count)
            buffers.append(buffer)
            counts.append(filled - count)
            self._position, self.bytes_read, count = self._position + used, self.bytes_read + used, filled
        decoded = batch_of(table, count)

        def fetch(name: str) -> Column:
            if name == "buffer":
                return np.repeat(buffers, counts)
            return np.full(count, AS_INTACT[name]) if name in AS_INTACT else decoded[name]

        return Batch(count, fetch)

    def _open_next(self) -> bool:
        if self._snapshots or self._opened == len(self._buffers):
            self._decoder.interrupt(self._end)
        if self._opened == len(self._buffers):
            return False
        if self._snapshots:
            self._decoder.expect_fragment()
        _, self._position, size = self._entries[self._buffers[self._opened]].item()
        self._end, self._opened = self._position + size, self._opened + 1
        return True
