"""The columns of samples, and one stream in time order of the synthesized and the ordinary ones."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.capture.scan import Scan
from perfspe.capture.table import PLACE_FIELDS, THREAD_FIELDS, Cells, Field, Form, Table, by_name, name_field
from perfspe.columns.batch import Batch
from perfspe.columns.merge import in_order, merge
from perfspe.perfdata.layouts import Sample
from perfspe.samples.itrace import Itrace
from perfspe.samples.synthesis import Samples, SpeSamples
from perfspe.spe.packets import Slot
from perfspe.timeline.queues import BATCH_ROWS


def _of_rows(field: Field) -> Field:
    def read(samples: Samples) -> tuple[Column, Mask]:
        values, present = field.read(samples.rows)
        return samples.expand(values), samples.expand(present)

    return replace(field, read=read)


def _was_sampled(samples: Samples, bits: Sample) -> Mask:
    by_event = [bool(event.sample_type & bits) for event in samples.rows.machine.file.events]
    return np.array(by_event, bool).take(samples.event)


def _value(name: str, slot: Slot, bits: Sample, form: Form = Form.NUMBER) -> Field:
    """`slot` says whether an SPE sample has the value, and `bits` whether an ordinary one has."""

    def read(samples: Samples) -> tuple[Column, Mask]:
        values = samples.expand(getattr(samples.rows, name))
        if isinstance(samples, SpeSamples):
            return values, samples.expand(samples.rows.spe.has(slot))
        return values, _was_sampled(samples, bits)

    return Field(name, np.uint64, read, form)


def _always(values: Column) -> tuple[Column, Mask]:
    return values, np.ones(len(values), bool)


def _unless_zero(values: Column) -> tuple[Column, Mask]:
    return values, values != 0


def _addr(samples: Samples) -> tuple[Column, Mask]:
    if isinstance(samples, SpeSamples):
        return _unless_zero(samples.addr)
    return samples.addr, _was_sampled(samples, Sample.ADDR)


def sample_fields(event_names: list[str]) -> dict[str, Field]:
    return by_name(
        _value("time", Slot.TIMESTAMP, Sample.TIME),
        *map(_of_rows, THREAD_FIELDS),
        name_field("event", lambda samples: _always(samples.event), lambda _, event: event_names[event]),
        Field("period", np.uint64, lambda samples: _always(samples.expand(samples.period))),
        _value("ip", Slot.PC, Sample.IP, Form.ADDRESS),
        *map(_of_rows, PLACE_FIELDS),
        Field("addr", np.uint64, _addr, Form.ADDRESS),
        _value("phys_addr", Slot.PHYSICAL, Sample.PHYS_ADDR, Form.ADDRESS),
        _value("weight", Slot.TOTAL, Sample.WEIGHT | Sample.WEIGHT_STRUCT),
        _of_rows(Field("data_src", np.uint64, lambda rows: _unless_zero(rows.data_src))),
    )


def sample_cells(scan: Scan, itrace: Itrace, table: Table) -> Iterator[list[Cells]]:
    streams: list[Iterator[Samples]] = [scan.recorded_samples()] if scan.file.sample_spans else []
    streams += [scan.spe_samples(itrace)] if scan.queues else []
    if len(streams) == 1:
        yield from map(table.read, streams[0])
        return
    for batch in merge([in_order(map(partial(_mergeable, table.read), own)) for own in streams], BATCH_ROWS):
        yield [Cells(batch[f"{number}"], batch[f"has {number}"]) for number in range(len(table.fields))]


def _mergeable(read: Callable[[Samples], list[Cells]], samples: Samples) -> Batch:
    columns = {"merge_time": samples.expand(samples.rows.merge_time)}
    for number, cells in enumerate(read(samples)):
        columns[f"{number}"], columns[f"has {number}"] = cells
    return Batch(len(samples), columns.__getitem__)
