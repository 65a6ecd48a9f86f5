"""Looks up which entry of a table held at a given time."""

import numpy as np

from perfspe.arrays import Column

LATEST = np.iinfo(np.int64).max


class History:
    """Entries that each hold for one key (below 2**32) from one time on. Of equal times, the last wins."""

    def __init__(self, keys: Column, times: Column) -> None:
        self._times = np.sort(times)
        stamps = self._stamps(keys, times)
        order = np.argsort(stamps, kind="stable")
        self._sorted = stamps[order]
        # Index 0 stands for "before every entry".
        self._entries = np.concatenate([[-1], order])
        self._keys = np.concatenate([[-1], keys[order].astype(np.int64) & 0xFFFF_FFFF])

    def __len__(self) -> int:
        return len(self._times)

    def _stamps(self, keys: Column, times: Column) -> Column:
        return keys.astype(np.uint64) << 32 | self._epochs(times)

    def _epochs(self, times: Column) -> Column:
        if len(times):
            # Usually nothing changes during a batch, which saves a search for each row.
            ends = self._times.searchsorted([times.min(), times.max()], "right").astype(np.uint64)
            if ends[0] == ends[1]:
                return ends[:1]
        return self._times.searchsorted(times, "right").astype(np.uint64)

    def find(self, keys: Column, times: Column) -> Column:
        """The index of the entry that held for each key at each time, or -1."""
        stamps = self._stamps(keys, times)
        found = self._sorted.searchsorted(stamps, "right")
        return np.where(
            self._keys.take(found) == (stamps >> 32).view(np.int64), self._entries.take(found), -1
        )
