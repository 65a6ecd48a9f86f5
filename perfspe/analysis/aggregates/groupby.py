"""The streaming group-by: memory grows with the number of groups, never with the number of rows."""

from collections.abc import Sequence

import numpy as np

from perfspe.arrays import Column
from perfspe.columns.numbering import Numbering, with_room, words


class GroupBy:
    """Sums columns for each distinct key. Groups are numbered in order of first appearance."""

    def __init__(self, width: int) -> None:
        self._numbering = Numbering(width)
        self._sums: dict[str, Column] = {}
        self._firsts: list[Column] = []
        # Sums of plain numbers share one count of rows, and are multiplied out when they are read.
        self._numbers: dict[str, int] = {}
        self._counts = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._numbering)

    def add(
        self,
        keys: Sequence[Column],
        firsts: Sequence[Column] = (),
        **sums: Column | int,
    ) -> Column:
        """Adds rows, and returns their group numbers. Of `firsts`, each group keeps its first row's values.

        A sum is a column of integers or booleans, or a number that every row adds: `samples=1` counts.
        """
        known = len(self)
        ids = self._numbering.number(*keys)
        numbers = {name: value for name, value in sums.items() if isinstance(value, int)}
        if numbers != self._numbers:
            self._settle()
            self._numbers = numbers
        if numbers:
            self._counts = with_room(self._counts, len(self))
            np.add.at(self._counts, ids, 1)
        for name, values in sums.items():
            if not isinstance(values, int):
                np.add.at(self._total(name), ids, words(values).view(np.int64))
        if firsts and len(self) > known:
            rows = np.maximum.accumulate(ids).searchsorted(np.arange(known, len(self)))
            self._firsts = [
                with_room(old, len(self)) for old in self._firsts or [np.zeros(0, np.int64)] * len(firsts)
            ]
            for kept, column in zip(self._firsts, firsts, strict=True):
                kept[known : len(self)] = words(column[rows]).view(np.int64)
        return ids

    def key(self, index: int) -> Column:
        """One key column, as signed words; `.view(np.uint64)` gives addresses back."""
        return self._numbering.keys[:, index].view(np.int64)

    def first(self, index: int) -> Column:
        return self._firsts[index][: len(self)] if self._firsts else np.zeros(0, np.int64)

    def sum(self, name: str) -> Column:
        self._settle()
        return self._total(name)[: len(self)]

    def _total(self, name: str) -> Column:
        total = self._sums[name] = with_room(self._sums.get(name, np.zeros(0, np.int64)), len(self))
        return total

    def _settle(self) -> None:
        counts, self._counts = self._counts[: len(self)], np.zeros(0, np.int64)
        for name, number in self._numbers.items():
            self._total(name)[: len(counts)] += counts * number
