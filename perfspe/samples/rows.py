"""Batches of SPE records and of ordinary samples, with their threads and locations."""

from typing import Self

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.columns.batch import Batch, lazy
from perfspe.columns.history import LATEST
from perfspe.locate.locations import Locations
from perfspe.samples.data_source import DECIDING_EVENTS
from perfspe.samples.machine import Machine
from perfspe.spe.operations import Class
from perfspe.spe.packets import Slot
from perfspe.spe.records import Records
from perfspe.timeline.threads import NO_SPACE

# perf keeps only this much of a data source packet.
_SOURCE_CODE_BITS = 0xFFFF
# Columns that cost more to look up again than to copy.
_WORTH_KEEPING = ("thread", "space", "source", "location")


def _stored(name: str) -> lazy[Column]:
    def read(rows: "Rows") -> Column:
        return rows.batch[name]

    read.__name__ = name
    return lazy(read)


class Rows:
    """Ordinary samples. Columns are computed when first read; an unknown cpu, pid or tid is -1."""

    merge_time = _stored("merge_time")
    """Where the row falls among the side-band records."""
    time = _stored("time")
    cpu = _stored("cpu")
    pid = _stored("pid")
    tid = _stored("tid")
    ip = _stored("ip")
    mode = _stored("mode")
    addr = _stored("addr")
    weight = _stored("weight")
    data_src = _stored("data_src")
    phys_addr = _stored("phys_addr")

    def __init__(self, machine: Machine, batch: Batch) -> None:
        self.machine = machine
        self.batch = batch

    def __len__(self) -> int:
        return len(self.batch)

    def take(self, rows: Column) -> Self:
        taken = type(self)(self.machine, self.batch.take(rows))
        vars(taken).update({name: vars(self)[name][rows] for name in _WORTH_KEEPING if name in vars(self)})
        return taken

    def where(self, wanted: Mask) -> Self:
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    @lazy
    def thread(self) -> Column:
        """States of `Threads`."""
        return self.machine.threads.find(self.tid, self.merge_time)

    @lazy
    def comm(self) -> Column:
        """Keys for `Threads.name`."""
        return self.machine.threads.comm(self.thread, self.tid)

    @lazy
    def space(self) -> Column:
        """The address space: the thread's, or its process's if the thread was never announced."""
        threads = self.machine.threads
        spaces = threads.space.take(self.thread)
        if (unknown := spaces == NO_SPACE).any():
            spaces = np.where(unknown, threads.space.take(threads.find(self.pid, self.merge_time)), spaces)
        return spaces

    @lazy
    def location(self) -> Locations:
        """Where the instruction lies."""
        return self.machine.locator.locate_code(self.space, self.mode, self.ip, self.merge_time)

    def locate(self, addresses: Column) -> Locations:
        """Where one more address for each row lies, be it the user's or the kernel's."""
        return self.machine.locator.locate_anywhere(self.space, addresses, self.merge_time)


class SpeRows(Rows):
    """SPE records. `spe` has the packets' own values."""

    @lazy
    def spe(self) -> Records:
        return Records(self.batch)

    @lazy
    def merge_time(self) -> Column:
        if not self.machine.synchronized:
            return np.full(len(self), LATEST)
        merge_times = self.machine.clock.last_nanosecond(self.batch["merge_time"].view(np.uint64))
        if self.machine.like_perf or self.batch["merge_time"].all():
            return merge_times
        # perf puts records with no timestamp before everything, where most have no mapping yet.
        return np.where(self.batch["merge_time"] == 0, LATEST, merge_times)

    @lazy
    def time(self) -> Column:
        return self.machine.clock.nanoseconds(self.spe.payload(Slot.TIMESTAMP))

    @lazy
    def cpu(self) -> Column:
        return self.machine.buffer_cpu.take(self.batch["buffer"])

    @lazy
    def tid(self) -> Column:
        named, context = self.spe.has(Slot.CONTEXT), self.spe.payload(Slot.CONTEXT).astype(np.int32)
        if not self.machine.timeless and named.all():
            return context.astype(np.int64)
        running = self.machine.running.tids(
            self.cpu,
            np.where(self.merge_time == LATEST, 0, self.merge_time),
            self.batch["buffer"],
            self.machine.synchronized,
        )
        if self.machine.timeless:
            # perf then ignores the packet. Elsewhere than in its layouts, it still beats no thread at all.
            named = named & (running == -1) & (self.machine.file.raw or not self.machine.like_perf)
        return np.where(named, context, running)

    @lazy
    def pid(self) -> Column:
        known = self.machine.threads.pid.take(self.thread)
        return (
            np.where(known < 0, self.machine.running.pids(self.batch["buffer"]), known)
            if known.min(initial=0) < 0
            else known
        )

    @lazy
    def ip(self) -> Column:
        return self.spe.ip

    @lazy
    def mode(self) -> Column:
        return self.machine.locator.modes(self.ip)

    @lazy
    def addr(self) -> Column:
        """The data address, or a branch's target."""
        return np.where(self.spe.is_a(Class.BRANCH), self.spe.target, self.spe.addr)

    @lazy
    def has_addr(self) -> Mask:
        return np.where(self.spe.is_a(Class.BRANCH), self.spe.has(Slot.TARGET), self.spe.has(Slot.DATA))

    @lazy
    def weight(self) -> Column:
        return self.spe.lat

    @lazy
    def phys_addr(self) -> Column:
        return self.spe.phys_addr

    @lazy
    def data_src(self) -> Column:
        code = self.spe.payload(Slot.SOURCE) & _SOURCE_CODE_BITS
        return self.machine.data_src(self._model, self.spe.op, code, self.spe.events & DECIDING_EVENTS)

    @lazy
    def source(self) -> Column:
        """Indexes into `Machine.sources`."""
        code = self.spe.has(Slot.SOURCE), self.spe.payload(Slot.SOURCE)
        return self.machine.source(self._model, self.spe.op, *code, self.spe.events & DECIDING_EVENTS)

    @lazy
    def _model(self) -> Column:
        return self.machine.buffer_model.take(self.batch["buffer"])
