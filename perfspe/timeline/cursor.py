"""Reads the records of one queue, across its stretches."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from perfspe.arrays import Column
from perfspe.columns.batch import Batch
from perfspe.errors import CaptureError
from perfspe.loops.protocol import LONGEST_PACKET
from perfspe.spe.decoder import Decoder
from perfspe.spe.records import batch_of
from perfspe.timeline.stretches import Stretch

_USUAL_RECORD_BYTES = 64
# Small enough to be still in the cache when it is decoded.
_LONGEST_READ = 1 << 18
# Enough to find the bounds of records again.
_RUN_UP_BYTES = 1 << 12

AS_INTACT = {"quirks": 0, "load_op": -1, "store_op": -1, "stale_context": -1}
"""The columns that only an imitation of perf fills in, each with its value for an ordinary record."""


class Mark(NamedTuple):
    opened: int
    position: int
    end: int
    bytes_read: int
    state: Column


class Cursor:
    def __init__(self, stretches: Sequence[Stretch], snapshots: bool, decoder: Decoder) -> None:
        self._stretches = stretches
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
            stretch, left = self._stretches[self._opened - 1], self._end - self._position
            wanted = min((table.shape[1] - count + 1) * _USUAL_RECORD_BYTES, left, _LONGEST_READ)
            # The last few bytes before a cut are read apart, since faults are expected in them.
            is_at_cut = stretch.is_cut and left <= _USUAL_RECORD_BYTES
            if stretch.is_cut and not is_at_cut:
                wanted = min(wanted, left - 1)
            data = self._read(stretch, wanted)
            with self._decoder.overlooking_faults() if is_at_cut else nullcontext():
                used, filled = self._decoder.walk(data, self._position, wanted == left, table, count)
            buffers.append(stretch.buffer)
            counts.append(filled - count)
            self._position, self.bytes_read, count = self._position + used, self.bytes_read + used, filled
        decoded = batch_of(table, count)

        def fetch(name: str) -> Column:
            if name == "buffer":
                return np.repeat(buffers, counts)
            return np.full(count, AS_INTACT[name]) if name in AS_INTACT else decoded[name]

        return Batch(count, fetch)

    def _read(self, stretch: Stretch, size: int) -> bytes:
        data = stretch.source.read(self._position, size)
        if len(data) < size:
            raise CaptureError(stretch.source.name, "the file shrank while it was being read", self._position)
        return data

    def _open_next(self) -> bool:
        if self._opened and self._stretches[self._opened - 1].is_cut:
            with self._decoder.overlooking_faults():
                self._decoder.interrupt(self._end)
        if self._snapshots or self._opened == len(self._stretches):
            self._decoder.interrupt(self._end)
        if self._opened == len(self._stretches):
            return False
        if self._snapshots:
            self._decoder.expect_fragment()
        stretch = self._stretches[self._opened]
        self._position, self._end, self._opened = stretch.start, stretch.end, self._opened + 1
        if stretch.new_from > stretch.start:
            self._pass_repeated(stretch)
        return True

    def _pass_repeated(self, stretch: Stretch) -> None:
        """Decodes the end of what the last snapshot had, so that a record which it cut is completed."""
        self._position = max(stretch.start, stretch.new_from - _RUN_UP_BYTES)
        # A walk that is not final stops this far before the end of its data.
        size = min(stretch.new_from + LONGEST_PACKET, stretch.end) - self._position
        data = self._read(stretch, size).ljust(stretch.new_from + LONGEST_PACKET - self._position, b"\0")
        with self._decoder.overlooking_faults():
            used, _ = self._decoder.walk(data, self._position, False, self._decoder.room(len(data)), 0)
        self._position = min(self._position + used, stretch.end)
        self.bytes_read += self._position - stretch.start
