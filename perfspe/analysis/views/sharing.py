"""Contended cache lines. Three passes keep memory small: candidates, verdicts, and the top's details."""

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.aggregates.heaviest import Heaviest, Sieve
from perfspe.analysis.aggregates.instructions import Instructions
from perfspe.analysis.passes import Passes, filters_in_force, refuse
from perfspe.analysis.views.accesses import OPS, RECORD_ACCESSES, accesses_of, shift_of
from perfspe.analysis.views.contention import PHYSICAL, Contention, LineAccesses
from perfspe.analysis.views.table import (
    Columns,
    Table,
    heaviest_in_each,
    known,
    nest,
    positions,
    ranked,
    rows_of,
)
from perfspe.arrays import Column
from perfspe.capture.health import RECORD_THREADS, counted
from perfspe.capture.scan import Scan
from perfspe.columns.numbering import Numbering
from perfspe.locate.variables import NO_VARIABLE, Variables, mapping_names
from perfspe.samples.machine import Machine
from perfspe.samples.rows import SpeRows
from perfspe.spe.events import EVENT
from perfspe.spe.operations import Class
from perfspe.spe.packets import Slot

_NO_SOURCES = (
    "no data sources that perfspe can read and no snoop events, so peer loads cannot be told from others; "
    "name a listed core with --cpu-model, or record with arm_spe/load_filter=1,store_filter=1/ "
    "on a core that reports either"
)
_NO_WRITES = (
    "No writes were recorded, so writers are unknown; record with arm_spe/load_filter=1,store_filter=1/."
)
_MAYBE_READ_ONLY = "A line with no sampled write may be data that is only read."
_NO_ACTORS = "no threads and no CPUs, so nothing tells two users of a line apart; " + RECORD_THREADS


class _Candidates:
    """The lines that peer loads touched, and what the capture is able to tell."""

    def __init__(self, shift: int) -> None:
        self.lines = Heaviest(1, "lat", "loads")
        self._shift = shift
        self.has_loads = self.has_writes = self.tells_peers = False

    def add(self, rows: SpeRows) -> None:
        every = LineAccesses(accesses_of(rows), self._shift)
        self.has_writes = self.has_writes or bool(every.accesses.writes.any())
        loads = every.where(every.spe.is_a(Class.LOAD))
        if not len(loads.rows):
            return
        self.has_loads, peer = True, loads.from_peer
        if not self.tells_peers:
            listed = np.array(
                [bool(source.name) and not source.inferred for source in rows.machine.sources.values]
            )
            self.tells_peers = bool(peer.any() or listed.take(loads.rows.source).any())
        self.lines.add([loads.line[peer]], lat=loads.spe.lat[peer], loads=peer[peer])


class _Details:
    """Who touches the lines that are shown: one group for each offset, thread, operation and instruction."""

    def __init__(self, machine: Machine, count: int) -> None:
        self._machine, self._count = machine, count
        self._instructions = Instructions(machine.locator)
        self._groups, self._cpus = GroupBy(5), GroupBy(2)

    def add(self, lines: Column, touching: LineAccesses) -> None:
        rows, accesses = touching.rows, touching.accesses
        keys = [lines, touching.offset, rows.tid, accesses.op, self._instructions.number(rows)]
        comms = self._machine.threads.last_comm(rows.thread, rows.tid)
        firsts = [accesses.space, accesses.spe.addr, rows.merge_time, rows.pid, comms]
        self._cpus.add([self._groups.add(keys, firsts, **touching.sums()), rows.cpu])

    def columns(self, most: int) -> Columns:
        groups, names = self._groups, Variables(self._machine.locator)
        line, offset, tid, op, _ = map(groups.key, range(5))
        where = groups.first(0), groups.first(1).view(np.uint64), groups.first(2)
        variables, into = names.find(*where)
        weights = groups.sum("samples"), groups.sum("peer_lat")
        main = heaviest_in_each(line, 1, groups.sum("peer_loads"), *weights)
        shown = heaviest_in_each(line, most, *weights)
        shown = shown[np.lexsort((op[shown], tid[shown], offset[shown], line[shown]))]
        accesses = {
            "variable": names.names(variables[shown]),
            "variable_offset": known(into[shown], variables[shown] != NO_VARIABLE),
        }
        return {
            "line": (where[1][main] - offset[main].view(np.uint64)).tolist(),
            "variable": names.names(variables[main]),
            "variables": [names.names(np.array(own, np.int64)) for own in self._distinct(line, variables)],
            "mapping": mapping_names(self._machine.locator, *(column[main] for column in where)),
            "offsets": self._distinct(line, offset),
            "pids": self._distinct(line, groups.first(3)),
            "tids": self._distinct(line, tid),
            "readers": self._distinct(line, np.where(op != OPS.index("store"), tid, -1)),
            "writers": self._distinct(line, np.where(op != OPS.index("load"), tid, -1)),
            "cpus": self._distinct(line.take(self._cpus.key(0)), self._cpus.key(1)),
            "access_count": np.bincount(line, minlength=self._count).tolist(),
            "accesses": nest(line[shown], rows_of(self._accesses(shown) | accesses), self._count),
        }

    def _accesses(self, shown: Column) -> Columns:
        groups = self._groups
        _, offset, tid, op, instruction = (groups.key(index)[shown] for index in range(5))
        pid, comm = groups.first(3)[shown], groups.first(4)[shown]
        owners = positions(shown, len(groups)).take(self._cpus.key(0))
        return {
            "offset": offset.tolist(),
            "op": [OPS[index] for index in op.tolist()],
            "pid": known(pid, pid >= 0),
            "tid": known(tid, tid >= 0),
            "comm": [self._machine.threads.name(key) if key >= 0 else None for key in comm.tolist()],
            "cpus": self._distinct(owners, self._cpus.key(1), len(shown)),
            **self._instructions.describe(instruction),
            **_figures(groups, shown),
        }

    def _distinct(self, owners: Column, values: Column, count: int | None = None) -> list[list[int]]:
        """Each owner's values, sorted. Negative owners and values are unknown."""
        pairs, wanted = Numbering(2), (owners >= 0) & (values >= 0)
        pairs.number(owners[wanted], values[wanted])
        owners, values = pairs.keys.view(np.int64).T
        order = np.argsort(values)
        return nest(owners[order], values[order].tolist(), self._count if count is None else count)


def _figures(groups: GroupBy, chosen: Column) -> Columns:
    def total(name: str) -> Column:
        return groups.sum(name)[chosen]

    return {
        "peer_loads": total("peer_loads").tolist(),
        "peer_lat_total": known(total("peer_lat"), total("peer_timed")),
        "samples": total("samples").tolist(),
        "writes": total("writes").tolist(),
        "lat_total": known(total("lat"), total("timed")),
    }


def sharing(scan: Scan, top: int | None, most_accesses: int, line_size: int = 64) -> Passes[Table]:
    shift = shift_of("--line-size", line_size)
    candidates = _Candidates(shift)
    yield candidates.add
    _check_support(scan, candidates)
    if not len(candidates.lines.groups):
        return Table()

    def sifted(rows: SpeRows, sieve: Sieve) -> LineAccesses:
        every = LineAccesses(accesses_of(rows), shift)
        return every.where(sieve.passes(every.line))

    contention, sieve = Contention(), candidates.lines.candidates()
    yield lambda rows: contention.add(sifted(rows, sieve))
    contended, true_loads = contention.judge(candidates.has_writes)
    lines, rivals = contention.lines, np.flatnonzero(contended)
    chosen = rivals[ranked(top, lines.sum("peer_lat")[rivals], lines.sum("peer_loads")[rivals])]
    lone = int(np.count_nonzero((lines.sum("from_cache") > 0) & ~contended))
    note = _note(
        candidates, lines.sum("writes")[chosen], lone * (not len(chosen)), bool(filters_in_force(scan))
    )
    if not len(chosen):
        return Table(note=note)

    details, sieve = _Details(scan.machine, len(chosen)), Sieve(lines.key(1)[chosen])
    row_of = Numbering(2)
    row_of.number(lines.key(0)[chosen], lines.key(1)[chosen])

    def add_details(rows: SpeRows) -> None:
        touching = sifted(rows, sieve)
        shown = row_of.number(touching.space, touching.line)
        details.add(shown[shown < len(chosen)], touching.where(shown < len(chosen)))

    yield add_details
    is_true = 2 * true_loads[chosen] >= lines.sum("peer_loads")[chosen]
    about = details.columns(most_accesses)
    columns = {
        "line": about.pop("line"),
        "phys_line": known(lines.key(1)[chosen] << shift, lines.key(0)[chosen] == PHYSICAL),
        "kind": np.where(is_true, "true", "false").tolist(),
        **_figures(lines, chosen),
        "true_peer_loads": true_loads[chosen].tolist(),
    }
    return Table(rows_of(columns | about), None if candidates.lines.has_forgotten else len(rivals), note)


def _check_support(scan: Scan, candidates: _Candidates) -> None:
    machine = scan.machine
    can_snoop = any(machine.cpu(queue.cpu).event_filter & EVENT["snooped"] for queue in scan.queues)
    has_contexts = scan.counts.present >> Slot.CONTEXT.bit & 1
    if not candidates.has_loads:
        refuse(scan, Slot.DATA, f"no loads with data addresses; {RECORD_ACCESSES}")
    elif not candidates.tells_peers and not can_snoop:
        refuse(scan, Slot.SOURCE if any(core.sources for core in machine.cores) else None, _NO_SOURCES)
    elif not has_contexts and all(queue.cpu == queue.tid == -1 for queue in scan.queues):
        refuse(scan, None, _NO_ACTORS)


def _note(candidates: _Candidates, writes: Column, lone_lines: int, is_filtered: bool) -> str | None:
    notes = []
    if not writes.all():
        notes.append(_MAYBE_READ_ONLY if candidates.has_writes else _NO_WRITES)
    if lone_lines:
        cause = "The filters may hide the other." if is_filtered else "It may have moved between CPUs."
        lines = counted(lone_lines, "line")
        notes.append(f"No contended cache lines: {lines} had peer loads, but only one thread. {cause}")
    if candidates.lines.has_forgotten:
        notes.append(
            "Peer loads touched too many lines to follow. The figures are exact, "
            f"but lines with up to {candidates.lines.missed['lat']:,} cycles of them may be missing."
        )
    return " ".join(notes) or None
