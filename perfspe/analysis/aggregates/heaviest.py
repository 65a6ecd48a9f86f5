"""A group-by for keys that may be too many to hold, such as cache lines."""

from collections.abc import Sequence

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.arrays import Column, Mask
from perfspe.columns.numbering import words

MOST_GROUPS = 1 << 20
MOST_CANDIDATES = 1 << 16
_SIEVE_BITS = 24
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Sieve:
    """Passes every row whose key is among the given ones, and all rows of a few other keys."""

    def __init__(self, *keys: Column) -> None:
        self._open = np.zeros(1 << _SIEVE_BITS, bool)
        self._open[self._holes(keys)] = True

    def passes(self, *keys: Column) -> Mask:
        return self._open.take(self._holes(keys))

    @staticmethod
    def _holes(keys: Sequence[Column]) -> Column:
        mixed = np.zeros(len(keys[0]), np.uint64)
        for key in keys:
            mixed = (mixed ^ words(key)) * _ODD_MULTIPLIER
        return (mixed >> 64 - _SIEVE_BITS).view(np.int64)


class Heaviest:
    """Forgets the groups that are light by each of the sums named in `weights`, when there are too many.

    The survivors' sums may then be short, so `recount` prepares a second pass that makes them exact.
    """

    def __init__(self, width: int, *weights: str) -> None:
        self.groups = GroupBy(width)
        self.missed = dict.fromkeys(weights, 0)
        """The most that a forgotten group can weigh."""
        self.has_forgotten = False
        self._width = width
        self._sums: list[str] = []
        self._firsts = 0
        self._sieve: Sieve | None = None

    def add(self, keys: Sequence[Column], firsts: Sequence[Column] = (), **sums: Column) -> None:
        self._sums, self._firsts = list(sums), len(firsts)
        if self._sieve:
            rows = np.flatnonzero(self._sieve.passes(*keys))
            keys, firsts = [key[rows] for key in keys], [first[rows] for first in firsts]
            sums = {name: values[rows] for name, values in sums.items()}
        self.groups.add(keys, firsts, **sums)
        if len(self.groups) > MOST_GROUPS and not self._sieve:
            self._keep(MOST_GROUPS // 8)

    def candidates(self) -> Sieve:
        """A sieve for the heaviest groups."""
        if len(self.groups) > MOST_CANDIDATES:
            self._keep(MOST_CANDIDATES)
        return Sieve(*map(self.groups.key, range(self._width)))

    def recount(self) -> None:
        self._sieve = self.candidates()
        self.groups = GroupBy(self._width)

    def _keep(self, most: int) -> None:
        old, kept = self.groups, np.zeros(len(self.groups), bool)
        for weight in self.missed:
            kept[np.argpartition(old.sum(weight), -most)[-most:]] = True
        for weight in self.missed:
            self.missed[weight] += int(old.sum(weight)[~kept].max(initial=0))
        self.has_forgotten = True
        self.groups = GroupBy(self._width)
        self.groups.add(
            [old.key(index)[kept] for index in range(self._width)],
            [old.first(index)[kept] for index in range(self._firsts)],
            **{name: old.sum(name)[kept] for name in self._sums},
        )
