"""Decides which cache lines are contended, and whether their sharing is true or false."""

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.views.accesses import Accesses
from perfspe.analysis.views.table import sum_by
from perfspe.arrays import Column, Mask
from perfspe.columns.batch import lazy
from perfspe.columns.numbering import Numbering
from perfspe.spe.operations import Class
from perfspe.spe.packets import Slot

PHYSICAL = -1
"""Stands for the address space of a line that is known by its physical address."""


class LineAccesses:
    """Accesses, seen as touching cache lines."""

    def __init__(self, accesses: Accesses, shift: int) -> None:
        self.accesses, self.rows, self.spe = accesses, accesses.rows, accesses.spe
        self._shift = shift

    def where(self, wanted: Mask) -> "LineAccesses":
        return LineAccesses(self.accesses.where(wanted), self._shift)

    @lazy
    def line(self) -> Column:
        return np.where(self.spe.has(Slot.PHYSICAL), self.spe.phys_addr, self.spe.addr) >> self._shift

    @lazy
    def space(self) -> Column:
        return np.where(self.spe.has(Slot.PHYSICAL), PHYSICAL, self.accesses.space)

    @lazy
    def offset(self) -> Column:
        return (self.spe.addr & (1 << self._shift) - 1).view(np.int64)

    @lazy
    def actor(self) -> Column:
        """The thread. The CPU stands in for an unknown thread, and for the idle one, which every CPU has."""
        return np.where(self.rows.tid > 0, self.rows.tid, -2 - self.rows.cpu)

    @lazy
    def from_peer(self) -> Mask:
        """Loads served from a peer's cache or a modified line."""
        codes = self.rows.source
        listed = np.array([source.peer or source.modified for source in self.rows.machine.sources.values])
        return (listed.take(codes) | self.spe.event("snooped")) & self.spe.is_a(Class.LOAD)

    @lazy
    def maybe_remote_memory(self) -> Mask:
        """Arm's code for "remote" covers the other chip's memory as well as its caches."""
        codes, sources = self.rows.source, self.rows.machine.sources.values
        vague = np.array([source.remote and not source.level and not source.modified for source in sources])
        return vague.take(codes) & ~self.spe.event("snooped")

    def sums(self) -> dict[str, Column | int]:
        timed = self.spe.has(Slot.TOTAL)
        return {
            "samples": 1,
            "writes": self.accesses.writes,
            "timed": timed,
            "lat": self.spe.lat,
            "peer_loads": self.from_peer,
            "peer_timed": self.from_peer & timed,
            "peer_lat": self.spe.lat * self.from_peer,
        }


class Contention:
    def __init__(self) -> None:
        self.lines = GroupBy(2)
        self._touches = GroupBy(3)

    def add(self, touching: LineAccesses) -> None:
        from_cache = touching.from_peer & ~touching.maybe_remote_memory
        lines = self.lines.add([touching.space, touching.line], (), from_cache=from_cache, **touching.sums())
        self._touches.add(
            [lines, touching.offset, touching.actor],
            writes=touching.accesses.writes,
            peer_loads=touching.from_peer,
        )

    def judge(self, records_writes: bool) -> tuple[Mask, Column]:
        """Which lines are contended, and how many peer loads of each were of data that is really shared."""
        line, offset, actor = map(self._touches.key, range(3))
        wrote, count = self._touches.sum("writes") > 0, len(self.lines)
        spot, user = Numbering(2).number(line, offset), Numbering(2).number(line, actor)
        line_of_user = np.zeros(user.max(initial=-1) + 1, np.int64)
        line_of_user[user] = line
        user_wrote = sum_by(user, wrote, len(line_of_user)) > 0

        other_writes_here = sum_by(spot, wrote, len(spot))[spot] > wrote
        other_writes_line = sum_by(line_of_user, user_wrote, count)[line] > user_wrote[user]
        other_touches_here = np.bincount(spot)[spot] > 1
        # Where sampling missed the other thread's writes, any access of its own stands in for them.
        is_true = np.where(other_writes_line, other_writes_here, other_touches_here)

        sums = self.lines.sum
        changes_hands = (sums("from_cache") > 0) | (sums("writes") > 0) | (not records_writes)
        contended = (
            (sums("peer_loads") > 0) & (np.bincount(line_of_user, minlength=count) > 1) & changes_hands
        )
        return contended, sum_by(line, self._touches.sum("peer_loads") * is_true, count)
