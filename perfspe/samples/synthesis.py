"""Samples: one for each event group that a record belongs to, or the ordinary samples as recorded."""

from collections import Counter
from functools import cache

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.columns.batch import Ragged, lazy
from perfspe.columns.numbering import per_distinct
from perfspe.quirks import Quirk
from perfspe.samples.branches import branch_stacks
from perfspe.samples.itrace import BRANCH, GROUPS, INSTRUCTIONS, MEMORY, Itrace
from perfspe.samples.rows import Rows, SpeRows
from perfspe.spe.operations import Class, operation


class Samples:
    """Ordinary samples, one for each row. Events are numbered as in `Scan.event_names`."""

    fixed_period: int | None = None

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    @lazy
    def index(self) -> Column | None:
        """The row of each sample, where rows and samples are not one to one."""
        return None

    def __len__(self) -> int:
        return len(self.rows if self.index is None else self.index)

    def expand(self, column: Column) -> Column:
        """Turns a column of the rows into one of the samples."""
        return column if self.index is None else column.take(self.index)

    @lazy
    def own_rows(self) -> Rows:
        """A row for each sample."""
        return self.rows if self.index is None else self.rows.take(self.index)

    @lazy
    def event(self) -> Column:
        return self.rows.batch["event"]

    @lazy
    def period(self) -> Column:
        """By row, since the samples of a record share it."""
        return self.rows.batch["period"]

    @lazy
    def addr(self) -> Column:
        return self.rows.addr

    @lazy
    def phys_addr(self) -> Column:
        return self.rows.phys_addr

    @lazy
    def branches(self) -> Ragged:
        return self.rows.batch.ragged("branches")


class SpeSamples(Samples):
    rows: SpeRows

    def __init__(self, rows: SpeRows, members: Column, itrace: Itrace) -> None:
        """`members` holds each record's groups as a bit set."""
        super().__init__(rows)
        self._itrace = itrace
        self._first_event = len(rows.machine.file.events)
        has_no_period = itrace.lacks_period and Quirk.PERIOD_ZERO in rows.machine.imitation
        self.fixed_period = 0 if has_no_period else itrace.period
        self.members = members

    @lazy
    def _expanded(self) -> tuple[Column | None, Column]:
        return (
            set_bits(self.members)
            if len(self._itrace.groups) > 1
            else (None, np.zeros(len(self.rows), np.int64))
        )

    @lazy
    def index(self) -> Column | None:
        return self._expanded[0]

    @property
    def _group(self) -> Column:
        return self._expanded[1]

    @lazy
    def event(self) -> Column:
        return self._group + self._first_event

    @lazy
    def named_event(self) -> Column:
        """Indexes into `Machine.event_names`, whatever groups were chosen."""
        numbers = [list(GROUPS).index(group.name) + self._first_event for group in self._itrace.groups]
        return np.array(numbers).take(self._group)

    @lazy
    def period(self) -> Column:
        return np.full(len(self.rows), self.fixed_period, np.uint64)

    @lazy
    def follows_target(self) -> Mask:
        return np.array([group.follows_target for group in self._itrace.groups]).take(self._group)

    @lazy
    def addr(self) -> Column:
        records = self.rows.spe
        if self.index is None:
            return records.target if self._itrace.groups[0].follows_target else records.addr
        return np.where(self.follows_target, self.expand(records.target), self.expand(records.addr))

    @lazy
    def phys_addr(self) -> Column:
        has_data = np.array([group != BRANCH for group in self._itrace.groups]).take(self._group)
        return self.expand(self.rows.phys_addr) * has_data

    def by_address(self) -> "SpeSamples":
        """A row for the samples of a record that have the same addresses, which then go by row."""
        masks = Counter[tuple[bool, bool]]()
        for bit, group in enumerate(self._itrace.groups):
            masks[group.follows_target, group != BRANCH] += 1 << bit
        parts = [np.flatnonzero(self.members & mask) for mask in masks.values()]
        rows, counts = np.concatenate(parts), [*map(len, parts)]
        follows_target, has_data = np.repeat(np.array([*masks]), counts, axis=0).T
        members = self.members.take(rows) & np.repeat([*masks.values()], counts)
        joined = SpeSamples(self.rows.take(rows), members, self._itrace)
        joined.addr = np.where(follows_target, joined.rows.spe.target, joined.rows.spe.addr)
        joined.phys_addr = joined.rows.phys_addr * has_data
        return joined

    @lazy
    def branches(self) -> Ragged:
        stacks = branch_stacks(self.rows.spe, self._itrace.stack_depth)
        starts, counts = self.expand(stacks.starts), self.expand(stacks.counts)
        return Ragged(stacks.values, starts, counts * self.follows_target)


def set_bits(sets: Column) -> tuple[Column, Column]:
    """The row and the number of every bit that is set, in order."""
    bits = np.flatnonzero(np.unpackbits(sets.view(np.uint8), bitorder="little").view(bool))
    width = sets.itemsize * 8
    return bits >> width.bit_length() - 1, bits & width - 1


class Synthesizer:
    def __init__(self, itrace: Itrace) -> None:
        self._itrace = itrace
        self._events = sum(group.event_mask for group in itrace.groups)
        self._members = per_distinct(self._groups_of, 1, np.uint16 if len(itrace.groups) <= 16 else np.uint32)
        self._branch_bit = sum(1 << bit for bit, group in enumerate(itrace.groups) if group == BRANCH)

    def _groups_of(self, key: int) -> int:
        op_code, events = divmod(key, 1 << 32)
        by_operation = _groups_by_operation(op_code)
        groups = enumerate(self._itrace.groups)
        return sum(
            1 << bit for bit, group in groups if events & group.event_mask or group.name in by_operation
        )

    def __call__(self, rows: SpeRows) -> SpeSamples:
        if self._itrace.groups == (INSTRUCTIONS,):
            return SpeSamples(rows, np.ones(len(rows), np.uint16), self._itrace)
        members = self._members(rows.memory_op << 32 | (rows.spe.events & self._events).view(np.int64))
        if self._branch_bit and rows.memory_op is not rows.spe.op:
            rows, members = self._with_mistaken_branches(rows, members)
        if not members.all():
            rows, members = rows.where(members != 0), members[members != 0]
        return SpeSamples(rows, members, self._itrace)

    def _with_mistaken_branches(self, rows: SpeRows, members: Column) -> tuple[SpeRows, Column]:
        """A branch that perf takes for `memory` has a data source in every sample but its `branch`."""
        mistaken = rows.spe.is_a(Class.BRANCH) & (rows.memory_op != rows.spe.op)
        if not mistaken.any():
            return rows, members
        members[mistaken] |= self._branch_bit
        index, groups = set_bits(members)
        rows, members = rows.take(index), (1 << groups).astype(members.dtype)
        rows.data_src = rows.data_src * (members != self._branch_bit)
        return rows, members


@cache
def _groups_by_operation(op_code: int) -> set[str]:
    op = operation(op_code)
    wanted = {INSTRUCTIONS: True, MEMORY: op.counts_as_memory, BRANCH: op.kind == Class.BRANCH}
    return {group.name for group, member in wanted.items() if member}
