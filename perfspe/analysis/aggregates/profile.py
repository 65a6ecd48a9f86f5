"""What happened to the samples of each item, be it an instruction or a data source.

The pass only counts each distinct outcome of each item. Rates and causes are derived afterwards, for the
rows that are shown, and an item can then count towards any coarser row, such as its function.
"""

from collections.abc import Callable

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.aggregates.latencies import Latencies
from perfspe.analysis.views.table import Columns, known, ratio, sum_by
from perfspe.arrays import Column, Mask
from perfspe.samples.data_source import DataSource
from perfspe.samples.machine import Machine
from perfspe.samples.rows import SpeRows
from perfspe.spe.events import EVENT
from perfspe.spe.operations import Class, class_by_code
from perfspe.spe.packets import Slot

MISS_UNITS = ("l1d", "llc", "tlb")
_CACHE_EVENTS = [f"{unit}-{outcome}" for unit in MISS_UNITS for outcome in ("access", "miss")]
_EVENTS = sum(EVENT[name] for name in (*_CACHE_EVENTS, "not-taken", "mispredict", "remote-access", "snooped"))
_PACKETS = sum(1 << slot.bit for slot in (Slot.TOTAL, Slot.ISSUE, Slot.TRANSLATION, Slot.EVENTS))
# An outcome is one word: the events, then these fields.
_PACKETS_SHIFT, _OP_SHIFT, _SOURCE_SHIFT = 24, 40, 50


class Profile:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.groups = GroupBy(2)
        self.latencies = Latencies()

    def add(self, items: Column, rows: SpeRows) -> None:
        spe = rows.spe
        marks = spe.events & _EVENTS | (spe.payload(Slot.PRESENT) & _PACKETS) << _PACKETS_SHIFT
        outcomes = marks.view(np.int64) | spe.op << _OP_SHIFT | rows.source << _SOURCE_SHIFT
        self.groups.add([items, outcomes], samples=1, lat=spe.lat, issue=spe.issue_lat, xlat=spe.xlat_lat)
        self.latencies.add(items, spe)

    def weights(self, count: int) -> tuple[Column, Column]:
        """Each item's total latency and samples."""
        items = self.groups.key(0)
        return sum_by(items, self.groups.sum("lat"), count), sum_by(items, self.groups.sum("samples"), count)


class Outcomes:
    """The outcomes that count towards `count` rows. `row_of` gives each item's row, or -1."""

    def __init__(self, profile: Profile, row_of: Column, count: int) -> None:
        self._profile, self._row_of, self.count = profile, row_of, count
        rows = row_of.take(profile.groups.key(0))
        wanted = np.flatnonzero(rows >= 0)
        self.row, self._word = rows[wanted], profile.groups.key(1)[wanted]
        self.samples, self.lat, self.issue, self.xlat = (
            profile.groups.sum(name)[wanted] for name in ("samples", "lat", "issue", "xlat")
        )
        self.op = self._word >> _OP_SHIFT & (1 << _SOURCE_SHIFT - _OP_SHIFT) - 1
        self.source = self._word >> _SOURCE_SHIFT

    def event(self, *names: str) -> Mask:
        return self._word & sum(EVENT[name] for name in names) != 0

    def has(self, slot: Slot) -> Mask:
        return self._word >> _PACKETS_SHIFT + slot.bit & 1 != 0

    def is_a(self, kind: Class) -> Mask:
        return class_by_code().take(self.op) == int(kind)

    def served(self, test: Callable[[DataSource], bool]) -> Mask:
        return np.array([test(source) for source in self._profile.machine.sources.values]).take(self.source)

    def total(self, values: Column) -> Column:
        return sum_by(self.row, values, self.count)

    def tally(self, wanted: Mask) -> Column:
        return self.total(self.samples * wanted)

    def table(self, columns: Column, values: Column, width: int) -> Column:
        """Sums the values by row and column."""
        return sum_by(self.row * width + columns, values, self.count * width).reshape(self.count, width)

    def latency(self) -> Columns:
        timed, total = self.tally(self.has(Slot.TOTAL)), self.total(self.lat)
        whole = int(self._profile.groups.sum("lat").sum())
        return {
            "samples": self.total(self.samples).tolist(),
            "lat_samples": timed.tolist(),
            "lat_total": known(total, timed),
            "lat_share": ratio(total, whole * (timed > 0)),
            **self._profile.latencies.percentiles(self._row_of, self.count),
        }

    def split(self) -> Columns:
        """Execution is what the other two leave, so it is known only where the issue latency is."""
        timed = self.has(Slot.TOTAL)
        parts = {
            "issue": (self.issue, self.has(Slot.ISSUE)),
            "xlat": (self.xlat, self.has(Slot.TRANSLATION)),
            "exec": (np.maximum(self.lat - self.issue - self.xlat, 0), timed & self.has(Slot.ISSUE)),
        }
        columns: Columns = {}
        for name, (cycles, present) in parts.items():
            columns[f"{name}_lat_total"] = known(self.total(cycles * present), self.tally(present))
            whole = self.total(self.lat * (present if name == "exec" else present | self.has(Slot.ISSUE)))
            columns[f"{name}_share"] = ratio(
                self.total(cycles * (present & timed)), whole * (self.tally(present) > 0)
            )
        return columns

    def misses(self) -> Columns:
        """A unit that no record mentions may not report at all, so its misses are absent."""
        is_access = self.is_a(Class.LOAD) | self.is_a(Class.STORE) | self.event(*_CACHE_EVENTS)
        accesses = self.tally(is_access & self.has(Slot.EVENTS))
        seen = int(np.bitwise_or.reduce(self._profile.groups.key(1)))
        columns: Columns = {"accesses": accesses.tolist()}
        for unit in MISS_UNITS:
            judged = accesses * bool(seen & (EVENT[f"{unit}-access"] | EVENT[f"{unit}-miss"]))
            misses = self.tally(self.event(f"{unit}-miss"))
            columns |= {f"{unit}_misses": known(misses, judged), f"{unit}_miss_rate": ratio(misses, judged)}
        return columns

    def main_source(self) -> Columns:
        """The known source that served the most loads."""
        sources = self._profile.machine.sources.values
        names = list(dict.fromkeys(source.name for source in sources))
        column = np.array([names.index(source.name) for source in sources]).take(self.source)
        loads = self.table(column, self.samples * (self.is_a(Class.LOAD) & (column > 0)), len(names))
        most = loads.max(axis=1)
        return {
            "source": [names[index] for index in loads.argmax(axis=1).tolist()],
            "source_samples": known(most, most),
        }

    def branching(self) -> Columns:
        judged = self.is_a(Class.BRANCH) & self.has(Slot.EVENTS)
        branches = self.tally(judged)
        taken, missed = (
            self.tally(judged & happened) for happened in (~self.event("not-taken"), self.event("mispredict"))
        )
        return {
            "branches": branches.tolist(),
            "taken": known(taken, branches),
            "taken_rate": ratio(taken, branches),
            "mispredicted": known(missed, branches),
            "miss_rate": ratio(missed, branches),
        }
