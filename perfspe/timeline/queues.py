"""Turns the trace buffers into one queue for each CPU or thread, and streams their records."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, compress, zip_longest

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.columns.ahead import ahead
from perfspe.columns.batch import Batch, counting
from perfspe.columns.history import LATEST
from perfspe.columns.merge import Stream, merge
from perfspe.errors import CaptureError
from perfspe.perfdata.file import PerfFile, Progress
from perfspe.perfdata.layouts import AuxFlag, Record
from perfspe.quirks import Quirk
from perfspe.spe.decoder import Decoder, Faults
from perfspe.spe.packets import Slot
from perfspe.timeline.cursor import Cursor
from perfspe.timeline.fragments import damaged_queue, empty_record, with_stale_contexts
from perfspe.timeline.stretches import Stretch, stretches_of

MOST_QUEUES = 16_384
BATCH_ROWS = 1 << 15
# The merge holds up to three slices of every queue, so slices shrink as queues multiply.
_SLICE_ROWS_IN_ALL = 1 << 18
_SHORTEST_SLICE = 32
_WORKERS = 2
# A worker goes on past slices that hold nothing wanted, but reports now and then.
_EMPTY_SLICES_AT_ONCE = 4


@dataclass(frozen=True)
class Reading:
    """Which records a pass wants."""

    ordered: bool = True
    every: int = 1
    """Keep only each Nth record of a queue."""
    cpus: Callable[[Column], Mask] | None = None
    ticks: Callable[[Column], Mask] | None = None
    other_counters: bool = False


@dataclass
class QueueCounts:
    """What one pass met in a queue, before any selection."""

    records: int = 0
    present: int = 0
    """The union of the records' presence marks."""
    events: int = 0
    """The union of their event bits."""
    most_latency: int = 0
    first_tick: int = 0
    last_tick: int = 0
    faults: Faults = Faults()  # noqa: RUF009
    bytes_read: int = 0


@dataclass(frozen=True, eq=False)
class Queue:
    file: PerfFile
    stretches: tuple[Stretch, ...]
    snapshots: bool
    cpu: int
    tid: int
    size: int
    quirks: frozenset[Quirk] = frozenset()
    """Those of perf's mistakes in reading a queue that apply to this one."""
    first_merge_time: int = 0

    def slices(self, rows: int, reading: Reading, tally: QueueCounts) -> Stream:
        """Yields records with their `buffer` and `merge_time`: the greatest timestamp so far in the queue."""
        batches = (
            self._decode_like_perf(rows, reading, tally)
            if self.quirks
            else self._decode(rows, reading, tally)
        )
        for number, batch in enumerate(batches):
            ticks, seen, start = batch[Slot.TIMESTAMP.name], tally.records, tally.last_tick
            tally.records += len(batch)
            tally.present |= int(np.bitwise_or.reduce(batch[Slot.PRESENT.name]))
            tally.last_tick = min(max(start, int(ticks.max())), LATEST - 1)
            earliest = int(ticks.min()) or int(ticks[ticks != 0].min(initial=tally.last_tick))
            tally.first_tick = min(tally.first_tick or earliest, earliest)
            horizon = max(tally.last_tick, self.first_merge_time)
            wanted = reading.ticks(ticks) if reading.ticks else None
            if reading.every > 1:
                counted = (counting(len(batch)) + (seen + 1)) % reading.every == 0
                wanted = counted if wanted is None else wanted & counted
            if wanted is not None and not wanted.any():
                if number % _EMPTY_SLICES_AT_ONCE == 0:
                    yield Batch(0, _nothing), horizon
                continue
            tally.events |= int(np.bitwise_or.reduce(batch[Slot.EVENTS.name]))
            tally.most_latency = max(tally.most_latency, int(batch[Slot.TOTAL.name].max()))
            batch["merge_time"] = _merge_times(ticks, start, tally.last_tick)
            if self.first_merge_time > start:
                is_late = batch["merge_time"] < self.first_merge_time
                batch["quirks"] = batch["quirks"] | is_late * Quirk.PAUSED_TRACE.bit
                batch["merge_time"] = np.maximum(batch["merge_time"], self.first_merge_time)
            yield (batch if wanted is None or wanted.all() else batch.take(np.flatnonzero(wanted)), horizon)

    def _decode_like_perf(self, rows: int, reading: Reading, tally: QueueCounts) -> Iterator[Batch]:
        if Quirk.DAMAGED_RECORDS in self.quirks:
            batches = damaged_queue(self.stretches, rows, self.file.has_times)
        else:
            batches = self._decode(rows, replace(reading, ticks=None), tally)
        if Quirk.TIMELESS_ZERO_SAMPLE in self.quirks:
            batches = chain([empty_record(self.stretches[0].buffer)], batches)
        return with_stale_contexts(batches) if Quirk.STALE_CONTEXT in self.quirks else batches

    def _decode(self, rows: int, reading: Reading, tally: QueueCounts) -> Iterator[Batch]:
        """Outside a time window only the timestamps are decoded, until a slice has one that is wanted."""
        decoder = Decoder(reading.other_counters)
        cursor = Cursor(self.stretches, self.snapshots, decoder)
        skimming, rows_owed = False, 0
        while True:
            mark = cursor.mark() if skimming else None
            batch = cursor.read(BATCH_ROWS if skimming else rows, times_only=skimming)
            is_wanted = not reading.ticks or not len(batch) or reading.ticks(batch[Slot.TIMESTAMP.name]).any()
            if mark and is_wanted and len(batch):
                cursor.rewind(mark)
                skimming, rows_owed = False, len(batch)
                continue
            tally.faults, tally.bytes_read = decoder.faults, cursor.bytes_read
            if not len(batch):
                return
            rows_owed -= len(batch)
            skimming = not is_wanted and rows_owed <= 0
            yield batch


def _merge_times(ticks: Column, start: int, end: int) -> Column:
    merge_times = ticks.copy() if end < LATEST - 1 else np.minimum(ticks, end)
    merge_times[0] = max(int(merge_times[0]), start)
    return np.maximum.accumulate(merge_times, out=merge_times).view(np.int64)


def _nothing(name: str) -> Column:
    return np.zeros(0, np.uint64)


def is_snapshot(file: PerfFile) -> bool:
    """Whether the buffers are separate views of a ring, which can start in the middle of a record."""
    return bool((file.tables[Record.AUX]["flags"] & int(AuxFlag.OVERWRITE)).any())


def make_queues(file: PerfFile) -> tuple[Queue, ...]:
    table = file.tables[Record.AUXTRACE]
    order = np.argsort(table["idx"], kind="stable")
    starts = np.flatnonzero(np.diff(table["idx"][order].astype(np.int64), prepend=-1))
    if len(starts) > MOST_QUEUES:
        reason = f"{len(starts):,} trace queues are past the limit of {MOST_QUEUES:,}"
        raise CaptureError(file.name, reason, int(table["offset"][order[starts[MOST_QUEUES]]]))
    snapshots = is_snapshot(file)
    queues = []
    for buffers in np.split(order, starts)[1:]:
        cpu, tid = table[["cpu", "tid"]][buffers[0]].item()
        queues.append(
            Queue(
                file,
                stretches_of(file, buffers, snapshots),
                snapshots,
                cpu,
                tid,
                int(table["size"][buffers].sum()),
            )
        )
    return tuple(queues)


def read_queues(
    queues: Sequence[Queue],
    counts: Sequence[QueueCounts],
    timed: bool,
    reading: Reading,
    progress: Progress | None,
) -> Iterator[Batch]:
    """The records of the queues: merged by merge time if `timed` and ordered, else queue after queue."""
    pairs = list(zip(queues, counts, strict=True))
    if reading.cpus:
        pairs = list(compress(pairs, reading.cpus(np.array([queue.cpu for queue in queues], np.int64))))
    total = sum(queue.size for queue, _ in pairs)
    workers = ThreadPoolExecutor(_WORKERS)

    def report(stream: Stream) -> Stream:
        for count, step in enumerate(stream):
            if progress and (count % 8 == 0 or not len(step[0])):
                progress(sum(own.bytes_read for own in counts), total)
            yield step

    try:
        if timed and reading.ordered:
            rows = min(max(_SLICE_ROWS_IN_ALL // max(len(pairs), 1), _SHORTEST_SLICE), BATCH_ROWS)
            streams = [report(ahead(queue.slices(rows, reading, own), workers)) for queue, own in pairs]
            yield from merge(streams, BATCH_ROWS)
        else:
            lanes = [pairs] if reading.ordered else [pairs[lane::_WORKERS] for lane in range(_WORKERS)]
            chained = (
                chain.from_iterable(queue.slices(BATCH_ROWS, reading, own) for queue, own in lane)
                for lane in lanes
            )
            for steps in zip_longest(*[report(ahead(stream, workers)) for stream in chained]):
                yield from (step[0] for step in steps if step and len(step[0]))
    finally:
        workers.shutdown(cancel_futures=True)
