"""Exact latency distributions. A counter has 16 bits, so an item needs one count for each value seen."""

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.views.table import Columns, Row, known, sum_by
from perfspe.arrays import Column
from perfspe.spe.packets import Slot
from perfspe.spe.records import Records

_COUNTER_BITS = 16
_COUNTER_MASK = (1 << _COUNTER_BITS) - 1
_PERCENTILES = (50, 90, 99)


class Latencies:
    """The methods that read it take `row_of`: the row that each item counts towards, or -1."""

    def __init__(self) -> None:
        self._pairs = GroupBy(1)

    def add(self, items: Column, spe: Records) -> None:
        pairs, timed = items << _COUNTER_BITS | spe.lat.view(np.int64), spe.has(Slot.TOTAL)
        self._pairs.add([pairs if timed.all() else pairs[timed]], samples=1)

    def percentiles(self, row_of: Column, count: int) -> Columns:
        """By nearest rank: the least latency that at least that share of the samples do not exceed."""
        rows, values, samples = self._of(row_of)
        order = np.argsort(rows << _COUNTER_BITS | values)
        values, reached = np.append(values[order], 0), samples[order].cumsum()
        totals = sum_by(rows, samples, count)
        before = totals.cumsum() - totals
        return {
            f"lat_p{percent}": known(
                values[reached.searchsorted(before - (-totals * percent // 100))], totals
            )
            for percent in _PERCENTILES
        }

    def histograms(self, row_of: Column, count: int) -> list[list[Row]]:
        """Buckets that double in width. All rows get the same buckets, so that they can be compared."""
        rows, values, samples = self._of(row_of)
        buckets, width = np.frexp(values)[1], _COUNTER_BITS + 1
        counts = sum_by(rows * width + buckets, samples, count * width).reshape(count, width)
        used = range(buckets.min(initial=width), buckets.max(initial=0) + 1)
        return [
            [{"min": 1 << bits >> 1, "max": (1 << bits) - 1, "samples": row[bits]} for bits in used]
            for row in counts.tolist()
        ]

    def _of(self, row_of: Column) -> tuple[Column, Column, Column]:
        pairs = self._pairs.key(0)
        rows = row_of.take(pairs >> _COUNTER_BITS)
        wanted = np.flatnonzero(rows >= 0)
        return rows[wanted], pairs[wanted] & _COUNTER_MASK, self._pairs.sum("samples")[wanted]
