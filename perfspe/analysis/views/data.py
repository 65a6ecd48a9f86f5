"""The hottest data: by variable, mapping, page and cache line."""

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.aggregates.heaviest import Heaviest
from perfspe.analysis.views.accesses import Accesses
from perfspe.analysis.views.table import Columns, Table, known, ranked, ratio, rows_of
from perfspe.arrays import Column
from perfspe.columns.numbering import Numbering
from perfspe.locate.variables import NO_VARIABLE, Variables, mapping_names
from perfspe.samples.machine import Machine
from perfspe.spe.events import EVENT
from perfspe.spe.packets import Slot

_NO_VARIABLES = "No sampled address lies in a named global variable."
_UNMAPPED = "Some addresses lie in no recorded mapping; record with: perf record -d"
_UNITS = {"lat": "cycles", "tlb_misses": "walks"}


class Data:
    """Each group keeps where it was first seen, from which its names are found if it is shown."""

    def __init__(self, machine: Machine, page_shift: int, line_shift: int) -> None:
        self._machine = machine
        self._names = Variables(machine.locator)
        self._variables, self._mappings = GroupBy(1), GroupBy(2)
        self._blocks = {
            "page": (page_shift, Heaviest(2, "lat", "samples", "tlb_misses")),
            "line": (line_shift, Heaviest(2, "lat", "samples")),
        }
        # A heap or stack that grows is mapped again and again, but is one mapping.
        maps = machine.locator.maps
        is_stack = np.array([dso.name.startswith("[stack") for dso in machine.locator.dsos])
        anchors = np.where(is_stack.take(machine.locator.map_dso), maps["end"], maps["start"])
        self._same_map = Numbering(3).number(maps["space"], anchors, machine.locator.map_dso)
        self._latency = 0
        self._events = 0

    def __len__(self) -> int:
        return len(self._mappings)

    def add(self, accesses: Accesses) -> None:
        firsts, sums = _firsts(accesses), _sums(accesses)
        self._events |= int(np.bitwise_or.reduce(accesses.spe.events))
        self._latency += int(accesses.spe.lat.sum())
        self._mappings.add([accesses.space, self._same_map.take(accesses.location.map)], firsts, **sums)
        variables, offsets = self._names.find(*firsts[:3])
        if len(rows := np.flatnonzero(variables != NO_VARIABLE)):
            starts = accesses.spe.addr[rows] - offsets[rows]
            self._variables.add([variables[rows]], [starts], **{name: sums[name][rows] for name in sums})
        for shift, blocks in self._blocks.values():
            blocks.add([accesses.space, accesses.spe.addr >> shift], firsts, **sums)

    def reports(self, unit: str) -> bool:
        """A unit that no access mentions may not report at all, so its misses are absent."""
        return bool(self._events & (EVENT[f"{unit}-access"] | EVENT[f"{unit}-miss"]))

    def begin_recount(self) -> bool:
        """Whether pages or lines were too many to hold, so that `recount` needs a pass."""
        short = [blocks for _, blocks in self._blocks.values() if blocks.has_forgotten]
        for blocks in short:
            blocks.recount()
        return bool(short)

    def recount(self, accesses: Accesses) -> None:
        for shift, blocks in self._blocks.values():
            if blocks.has_forgotten:
                keys = [accesses.space, accesses.spe.addr >> shift]
                blocks.add(keys, _firsts(accesses), **_sums(accesses))

    def variables(self, top: int | None) -> Table:
        groups = self._variables
        chosen = ranked(top, groups.sum("lat"), groups.sum("samples"))
        columns = self._names.describe(groups.key(0)[chosen])
        columns["address"] = groups.first(0)[chosen].view(np.uint64).tolist()
        rows = rows_of(columns | self._figures(groups, chosen))
        return Table(rows, len(groups), None if rows else _NO_VARIABLES)

    def mappings(self, top: int | None) -> Table:
        groups, maps = self._mappings, self._machine.locator.maps
        chosen = ranked(top, groups.sum("lat"), groups.sum("samples"))
        starts, ends = np.full(len(maps), ~np.uint64(0)), np.zeros(len(maps), np.uint64)
        np.minimum.at(starts, self._same_map, maps["start"])
        np.maximum.at(ends, self._same_map, maps["end"])
        start, end = starts[groups.key(1)[chosen]], ends[groups.key(1)[chosen]]
        columns = self._owners(groups, chosen) | {"start": known(start, end), "size": known(end - start, end)}
        note = _UNMAPPED if None in columns["mapping"] else None
        return Table(rows_of(columns | self._figures(groups, chosen)), len(groups), note)

    def blocks(self, kind: str, top: int | None, weight: str = "lat") -> Table:
        """Pages or lines. By any weight but latency, those that have none of it are left out."""
        shift, blocks = self._blocks[kind]
        groups, weights = blocks.groups, blocks.groups.sum(weight)
        count = len(groups) if weight == "lat" else int(np.count_nonzero(weights))
        chosen = ranked(top, weights, groups.sum("lat"), groups.sum("samples"))[:count]
        columns = {kind: (groups.key(1)[chosen].view(np.uint64) << shift).tolist()}
        columns |= self._owners(groups, chosen)
        if kind == "line":
            columns["variable"] = self._names.names(self._names.find(*_where(groups, chosen))[0])
        note = None
        if blocks.has_forgotten:
            note = (
                f"There were too many {kind}s to hold. The figures are exact, "
                f"but {kind}s with up to {blocks.missed[weight]:,} {_UNITS[weight]} may be missing."
            )
        return Table(rows_of(columns | self._figures(groups, chosen)), None if note else count, note)

    def _owners(self, groups: GroupBy, chosen: Column) -> Columns:
        pids = groups.first(3)[chosen]
        return {
            "pid": known(pids, pids >= 0),
            "mapping": mapping_names(self._machine.locator, *_where(groups, chosen)),
        }

    def _figures(self, groups: GroupBy, chosen: Column) -> Columns:
        lat, timed, judged = (groups.sum(name)[chosen] for name in ("lat", "timed", "judged"))
        columns: Columns = {
            "samples": groups.sum("samples")[chosen].tolist(),
            "writes": groups.sum("writes")[chosen].tolist(),
            "lat_total": known(lat, timed),
            "lat_share": ratio(lat, self._latency * (timed > 0)),
            "lat_mean": ratio(lat, timed, 1),
            "accesses": judged.tolist(),
        }
        for unit in ("l1d", "tlb"):
            misses = groups.sum(f"{unit}_misses")[chosen]
            base = judged * self.reports(unit)
            columns |= {f"{unit}_misses": known(misses, base), f"{unit}_miss_rate": ratio(misses, base)}
        return columns


def _firsts(accesses: Accesses) -> list[Column]:
    return [accesses.space, accesses.spe.addr, accesses.rows.merge_time, accesses.pid]


def _where(groups: GroupBy, chosen: Column) -> tuple[Column, Column, Column]:
    return groups.first(0)[chosen], groups.first(1)[chosen].view(np.uint64), groups.first(2)[chosen]


def _sums(accesses: Accesses) -> dict[str, Column]:
    spe = accesses.spe
    sums = {
        "samples": np.ones(len(spe), np.int64),
        "writes": accesses.writes,
        "timed": spe.has(Slot.TOTAL),
        "judged": spe.has(Slot.EVENTS),
        "l1d_misses": spe.event("l1d-miss"),
        "tlb_misses": spe.event("tlb-miss"),
    }
    return {"lat": spe.lat} | {name: column.astype(np.int64, copy=False) for name, column in sums.items()}
