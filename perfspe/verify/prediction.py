"""A capture as perf sees it: perfspe's own reading, plus exactly what the listed differences change.

perf's output must then match to the byte, so a listed difference excuses no other value on its line.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from perfspe.arrays import Column
from perfspe.capture.filters import NameFilter
from perfspe.capture.session import Session
from perfspe.columns.batch import Batch, lazy
from perfspe.columns.history import History
from perfspe.columns.numbering import per_distinct
from perfspe.locate.locations import Locations
from perfspe.perfdata.file import PerfFile
from perfspe.perfdata.layouts import MISC_SWITCH_OUT, Record
from perfspe.samples.itrace import BRANCH, INSTRUCTIONS, Itrace
from perfspe.samples.rows import SpeRows
from perfspe.samples.synthesis import Samples, SpeSamples, Synthesizer, set_bits
from perfspe.spe.operations import Class, operation
from perfspe.timeline.queues import Queue, Reading
from perfspe.timeline.running import Running
from perfspe.verify.damage import damaged_queue, empty_record, with_extras
from perfspe.verify.differences import EVERY_CAUSE, Cause
from perfspe.verify.nearby import MachineOfPerf
from perfspe.verify.probe import Traits

_PLAIN_OP, _SIMD_OP = 0x00, 0x04
_OPERATION_BITS = np.uint64(0x1F)
_PERF_7_3 = Traits()


class Prediction(Session):
    """Applies only `causes`. `own` must have made a pass, so that its damaged queues are known."""

    def __init__(self, own: Session, traits: Traits = _PERF_7_3, causes: Cause = EVERY_CAUSE) -> None:
        vars(self).update(vars(own))
        self._own = own
        self._traits = traits
        self._calls_are_memory = traits.calls_are_memory and Cause.CALLS_AS_MEMORY in causes
        self._memory_op = per_distinct(self._counted_as, 1, np.int64)
        self.machine = MachineOfPerf(own.machine, own.options.paths, Cause.NEARBY_SYMBOLS in causes)
        if Cause.TASK_SWITCH in causes and _LastToLeave.applies(own.file):
            self.machine.running = _LastToLeave(own.file)
        self.queues = [_PerfQueue(queue, own.machine.timeless, causes) for queue in own.queues]
        self.name_filter = NameFilter(self.machine, own.options.filters)

    def _counted_as(self, op_code: int) -> int:
        """The operation that decides whether a record is `memory`, and its data source."""
        op, traits = operation(op_code), self._traits
        if op.subclass in ("call", "return") and self._calls_are_memory:
            return _SIMD_OP
        is_memory = {"SVE": traits.sve_is_memory, "SME": traits.sme_is_memory, "ASE": traits.ase_is_memory}
        return _PLAIN_OP if op.kind == Class.OTHER and not is_memory.get(op.simd, True) else op_code

    def spe_samples(
        self, itrace: Itrace, ordered: bool = True, *, by_name: bool = True
    ) -> Iterator[SpeSamples]:
        first_event, count = len(self.file.events), len(itrace.groups)
        # One more group, which every record joins, keeps the records in step with their sets of groups.
        synthesize = Synthesizer(replace(itrace, groups=(*itrace.groups, INSTRUCTIONS)), first_event)
        branch_bit = sum(1 << number for number, group in enumerate(itrace.groups) if group == BRANCH)
        for rows in self.records(ordered, every=itrace.period, by_name=by_name) if count else ():
            load, store = rows.batch["load_op"], rows.batch["store_op"]
            ops = self._memory_op(np.where(load >= 0, load, np.where(store >= 0, store, rows.spe.op)))
            members = synthesize(_as_operation(rows, ops)).members & (1 << count) - 1
            members[rows.spe.is_a(Class.BRANCH)] |= branch_bit
            if not members.any():
                continue
            if (ops == rows.spe.op).all() and (store < 0).all():
                yield SpeSamples(rows.where(members != 0), members[members != 0], itrace, first_event)
                continue
            # A `branch` sample never has a data source, so a record's samples no longer share one.
            index, groups = set_bits(members)
            batch, members = rows.batch.take(index), (1 << groups).astype(members.dtype)
            batch["memory_op"] = np.where(members == branch_bit, _PLAIN_OP, ops[index])
            yield SpeSamples(_RowsWithMemoryOp(self.machine, batch), members, itrace, first_event)

    def causes_of(self, samples: Samples) -> Column:
        """For each sample, the causes that make it differ from perfspe's own."""
        rows, own = samples.rows, self._own.machine
        where = rows.location
        causes = (Locations(own.locator, where.address, where.map).symbol != where.symbol) * int(
            Cause.NEARBY_SYMBOLS
        )
        if isinstance(rows, SpeRows):
            causes |= (SpeRows(own, rows.batch).tid != rows.tid) * int(Cause.TASK_SWITCH)
            causes |= (rows.spe.is_a(Class.BRANCH) & (rows.data_src != 0)) * int(Cause.CALLS_AS_MEMORY)
            causes = np.where(rows.batch["cause"] != 0, rows.batch["cause"], causes)
        return samples.expand(causes)


def _as_operation(rows: SpeRows, ops: Column) -> SpeRows:
    changed = SpeRows(rows.machine, rows.batch)
    changed.spe.op = ops
    return changed


class _RowsWithMemoryOp(SpeRows):
    @lazy
    def data_src(self) -> Column:
        word, store = _as_operation(self, self.batch["memory_op"]).data_src, self.batch["store_op"]
        # Of a load that ran on into a store, perf gives the load's operation and the store's level.
        stored = _as_operation(self, np.maximum(store, 0)).data_src
        return np.where((store < 0) | (word == 0), word, word & _OPERATION_BITS | stored & ~_OPERATION_BITS)


class _PerfQueue(Queue):
    def __init__(self, own: Queue, timeless: bool, causes: Cause) -> None:
        vars(self).update(vars(own))
        self._timeless = timeless
        self._starts_with_zero = timeless and Cause.TIMELESS_ZERO_SAMPLE in causes
        self._is_damaged = bool(own.tally.faults or self._snapshots) and Cause.DAMAGED_RECORDS in causes

    def _decode(self, rows: int, reading: Reading) -> Iterator[Batch]:
        if self._starts_with_zero:
            yield empty_record(int(self._buffers[0]), Cause.TIMELESS_ZERO_SAMPLE)
        if not self._is_damaged:
            yield from map(with_extras, super()._decode(rows, replace(reading, ticks=None)))
            return
        for batch in damaged_queue(self._file, self._buffers, not self._timeless):
            yield from (batch.slice(start, start + rows) for start in range(0, len(batch), rows))


class _LastToLeave(Running):
    """perf reads only switch-out records, and in task mode those name no thread but the one that leaves."""

    def __init__(self, file: PerfFile) -> None:
        super().__init__(file)
        self._file = file

    @staticmethod
    def applies(file: PerfFile) -> bool:
        return any(len(file.tables[kind]) for kind in (Record.SWITCH, Record.ITRACE_START))

    def tids(self, cpus: Column, merge_times: Column, buffers: Column, timed: bool) -> Column:
        tids = super().tids(cpus, merge_times, buffers, timed=False)
        history, named = self._switched_out
        if not timed or not len(history):
            return tids
        found = history.find(cpus, merge_times)
        return np.where((found >= 0) & (cpus >= 0), named.take(found), tids)

    @lazy
    def _switched_out(self) -> tuple[History, Column]:
        tables = (self._file.tables[kind] for kind in (Record.SWITCH, Record.SWITCH_CPU_WIDE))
        own, wide = (table[table["misc"] & MISC_SWITCH_OUT != 0] for table in tables)
        cpus, times = (np.concatenate([own[name], wide[name]]) for name in ("at_cpu", "time"))
        return History(cpus, times), np.concatenate([own["at_tid"], wide["next_prev_tid"]])
