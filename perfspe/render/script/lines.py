"""`script`: picks the layout, and interleaves SPE samples, ordinary samples and side-band records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain, count
from operator import and_

import numpy as np

from perfspe.arrays import Column
from perfspe.capture.scan import Scan
from perfspe.columns.ahead import overlapped
from perfspe.columns.batch import Batch
from perfspe.columns.lines import Piece, Texts, literal, only
from perfspe.columns.merge import in_order, merge
from perfspe.errors import MissingDataError, OptionError
from perfspe.loops.protocol import Bytes
from perfspe.perfdata import events
from perfspe.perfdata.layouts import Record, Sample
from perfspe.render.perf.samples import (
    ADDR_NAMES,
    CALL_CHAIN,
    LineStart,
    SampleText,
    TimeFormat,
    pad_data_src,
)
from perfspe.render.perf.sideband import describe
from perfspe.render.script.field_list import PERF_FIELDS, FieldList, is_sampled
from perfspe.render.script.record_table import RecordTable
from perfspe.samples.fields import FIELDS
from perfspe.samples.itrace import INSTRUCTIONS, Itrace
from perfspe.samples.rows import Rows
from perfspe.samples.synthesis import Samples

_LINES_AT_ONCE = 1 << 14
_PAGE_FAULT_EVENTS = (2, 5, 6)
_SYNTHESIZED = Sample.IP | Sample.TID | Sample.ADDR | Sample.DATA_SRC | Sample.WEIGHT | Sample.PHYS_ADDR

# The pieces of some lines, their number, and what gives the merge time of each.
_Block = tuple[list[Piece], int, Callable[[], Column]]


@dataclass(frozen=True)
class Script:
    fields: FieldList = field(default_factory=FieldList)
    itrace: Itrace | None = None
    time_format: TimeFormat = field(default_factory=TimeFormat)
    call_chains: bool = True
    side_band: Sequence[Record] = ()
    table_header: bool = False
    reads_ahead: bool = True
    """Use a second thread, which leaves the scan free for nothing else until the text has ended."""


def script_text(scan: Scan, script: Script) -> Iterator[Bytes]:
    by_record = script.fields.is_table and script.itrace is None and "event" not in script.fields.typed
    itrace = Itrace((INSTRUCTIONS,)) if by_record else script.itrace or Itrace()
    names = scan.event_names(itrace)
    fields = _fields_by_event(scan, script, len(names))
    streams: list[Iterator[Samples]] = []
    if by_record:
        scan.require_spe()
    elif scan.file.sample_spans:
        streams.append(scan.recorded_samples())
    if scan.queues and itrace.groups:
        counters = any(FIELDS[name].counter_mark for name in script.fields.typed)
        streams.append(scan.spe_samples(itrace, other_counters=counters))
    if script.time_format.relative:
        streams = _find_origin(scan, streams, script)
    layout: RecordTable | SampleText
    if script.fields.is_table:
        layout = RecordTable(scan.machine, script.fields.table_columns, script.time_format)
        yield layout.header().encode() if script.table_header else b""
    else:
        layout = SampleText(scan.machine, names, fields, script.time_format)
    blocks = [map(partial(_block, layout), stream) for stream in streams]
    side_band = [_side_band(scan, script, fields)] if script.side_band else []
    streams_of_blocks = [*side_band, *blocks]
    if script.reads_ahead and len(streams_of_blocks) == 1:
        streams_of_blocks = [overlapped(streams_of_blocks[0])]
    text = _interleave(streams_of_blocks)
    yield from pad_data_src(text) if any("data_src" in own for own in fields) else text


def _block(layout: RecordTable | SampleText, samples: Samples) -> _Block:
    return layout.pieces(samples), len(samples), lambda: samples.expand(samples.rows.merge_time)


def _find_origin(scan: Scan, streams: list[Iterator[Samples]], script: Script) -> list[Iterator[Samples]]:
    firsts = [(first, stream) for stream in streams if (first := next(stream, None))]
    times = [int(first.rows.time[0]) for first, _ in firsts]
    for table in (scan.file.tables[kind] for kind in script.side_band):
        times += np.sort(table["time"][(table["time"] > 0) & scan.capture.keeps_cpu(table["at_cpu"])])[
            :1
        ].tolist()
    script.time_format.origin = min(times, default=0)
    return [chain([first], stream) for first, stream in firsts]


def _fields_by_event(scan: Scan, script: Script, events_in_all: int) -> list[frozenset[str]]:
    file, machine, wanted = scan.file, scan.machine, script.fields
    synthesized = _SYNTHESIZED | (
        Sample(0) if machine.timeless and not (file.raw and "time" in wanted.typed) else Sample.TIME
    )
    synthesized |= Sample.CPU if any(queue.cpu >= 0 for queue in scan.queues) else Sample(0)
    if wanted.is_table:
        return [frozenset(wanted.table_columns) & {"comm", "pid", "tid", "cpu", "time"}] * len(file.events)
    sampled = [file.events[number].sample_type for number in file.sample_counts] + [
        synthesized
    ] * machine.has_spe
    for name in wanted.typed:
        is_optional = machine.has_spe and name != "time"
        if sampled and not is_optional and not any(is_sampled(name, own) for own in sampled):
            missing = str(next(iter(PERF_FIELDS[name])).name)
            raise MissingDataError(
                f"cannot print {name!r}: the samples of {file.name} were recorded without {missing}"
            )
    # perf trims the fields of a kind of event by what they sample, but does not look at a dummy event.
    software = (own for own in file.events if own.attr.type == events.SOFTWARE and not own.is_dummy)
    for_dummy = reduce(and_, (own.sample_type for own in software), ~Sample(0))
    by_event = []
    for event in file.events:
        names = wanted.for_event(event, for_dummy if event.is_dummy else event.sample_type, machine.has_spe)
        if script.call_chains and Sample.CALLCHAIN in event.sample_type and "ip" in names:
            names.add(CALL_CHAIN)
        if event.attr.type == events.SOFTWARE and event.attr.config in _PAGE_FAULT_EVENTS:
            names.add(ADDR_NAMES)
        by_event.append(frozenset(names))
    by_event += [frozenset(wanted.for_event(None, synthesized, True))] * (events_in_all - len(by_event))
    if "symoff" in wanted.typed and not all("sym" in names for names in by_event):
        raise OptionError("--fields: symoff needs sym")
    return by_event


def _side_band(scan: Scan, script: Script, fields: list[frozenset[str]]) -> Iterator[_Block]:
    file, start = scan.file, LineStart(scan.machine, script.time_format)
    tables = [file.tables[kind] for kind in script.side_band]
    kinds = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    indexes = np.concatenate([np.arange(len(table)) for table in tables])

    def joined(name: str, otherwise: str | None = None) -> Column:
        names = [name if name in (table.dtype.names or ()) else otherwise for table in tables]
        return np.concatenate([table[own] for table, own in zip(tables, names, strict=True)]).astype(np.int64)

    names = {
        "time": "time",
        "pid": "at_pid",
        "tid": "at_tid",
        "cpu": "at_cpu",
        "event": "event",
        "order": "order",
    }
    columns = {name: joined(stored) for name, stored in names.items()}
    columns |= {
        "merge_time": np.concatenate([file.merge_times(table) for table in tables]),
        "subject": joined("tid", "at_tid"),
    }
    has_time = np.array([Sample.TIME in event.sample_type for event in file.events], bool)
    columns["time"] = np.where(has_time[columns["event"]], columns["time"], -1)
    order = np.lexsort((columns["order"], columns["merge_time"]))
    order = order[scan.capture.keeps_cpu(columns["cpu"][order])]
    everything = Batch(len(kinds), columns.__getitem__)
    for first in range(0, len(order), _LINES_AT_ONCE):
        chosen = order[first : first + _LINES_AT_ONCE]
        rows = Rows(scan.machine, everything.take(chosen))
        # The name is that of the record's subject once it has taken effect; for an exit, just before.
        subjects, threads = rows.batch["subject"], scan.machine.threads
        orders = rows.batch["order"] - (np.array(script.side_band)[kinds[chosen]] == Record.EXIT)
        rows.comm = threads.comm(threads.find_after(subjects, rows.merge_time, orders), subjects)
        texts = np.empty(len(chosen), object)
        for number, kind in enumerate(script.side_band):
            own = kinds[chosen] == number
            texts[own] = describe(kind, tables[number][indexes[chosen][own]], file.names)
        pieces = []
        for event in np.unique(rows.batch["event"]).tolist():
            pieces += only(rows.batch["event"] == event, *start.pieces(rows, fields[event] if fields else ()))
        yield (
            [*pieces, Texts.of(texts).pick(), literal("\n")],
            len(chosen),
            partial(rows.batch.__getitem__, "merge_time"),
        )


def _interleave(streams: Sequence[Iterator[_Block]]) -> Iterator[Bytes]:
    if len(streams) == 1:
        yield from (Texts.assemble(pieces, rows).data for pieces, rows, _ in streams[0])
        return
    held: dict[int, Texts] = {}
    left: dict[int, int] = {}
    numbers = count()

    def batches(stream: Iterator[_Block]) -> Iterator[Batch]:
        for pieces, rows, merge_times in stream:
            lines = Texts.assemble(pieces, rows)
            held[number := next(numbers)], left[number] = lines, len(lines)
            columns = {
                "merge_time": merge_times(),
                "block": np.full(len(lines), number),
                "line": np.arange(len(lines)),
            }
            yield Batch(len(lines), columns.__getitem__)

    for batch in merge([in_order(batches(stream)) for stream in streams], _LINES_AT_ONCE):
        blocks, counts = np.unique(batch["block"], return_counts=True)
        pieces = []
        for block, used in zip(blocks.tolist(), counts.tolist(), strict=True):
            pieces += only(batch["block"] == block, held[block].pick(batch["line"]))
            left[block] -= used
            if not left[block]:
                del held[block], left[block]
        yield Texts.assemble(pieces, len(batch)).data
