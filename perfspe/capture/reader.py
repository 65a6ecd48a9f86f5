"""Reads fields from a scan as columns, for the API and the exports."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice

import numpy as np

from perfspe.arrays import Column
from perfspe.capture.scan import Scan
from perfspe.columns.batch import Batch
from perfspe.columns.merge import in_order, merge
from perfspe.columns.numbering import Catalog, per_distinct
from perfspe.samples.fields import COUNTER_FIELDS, FIELDS, Cells, Field
from perfspe.samples.itrace import Itrace
from perfspe.samples.machine import Machine
from perfspe.samples.rows import SpeRows
from perfspe.samples.synthesis import Samples
from perfspe.spe.events import EVENT
from perfspe.timeline.queues import BATCH_ROWS

SCHEMA_VERSION = 1
"""Goes up when a column is removed, or changes its type or meaning."""

PACKET_COLUMNS = (
    *("op", "el", "addr", "phys_addr", "target", "prev_target", "lat", "issue_lat", "xlat_lat", "events"),
    *(name.replace("-", "_") for name in EVENT),
)
_WHO = ("time", "cpu", "pid", "tid", "comm")
RECORD_COLUMNS = (*_WHO, "ip", "sym", "dso", *PACKET_COLUMNS, "source", "source_code")
SAMPLE_COLUMNS = (*_WHO, "event", "period", "ip", "sym", "dso", "addr", "phys_addr", "weight", "data_src")
"""What records and samples have when no columns are chosen."""
USUAL_FIELDS = [FIELDS[name] for name in RECORD_COLUMNS]
STORED_FIELDS = [*USUAL_FIELDS, *COUNTER_FIELDS]
"""Parquet's schema, which is the same for every capture."""


def records_for(scan: Scan, fields: Sequence[Field]) -> Iterator[SpeRows]:
    """The records in time order.

    Few captures have counters of unknown index, and keeping them costs time and memory. So decoding starts
    without them, and starts again with them when the first one shows.
    """
    wanted, done = sum(field.counter_mark for field in fields), 0
    for rows in scan.records():
        if wanted and rows.spe.marks & wanted:
            break
        done += 1
        yield rows
    else:
        return
    yield from islice(scan.records(other_counters=True), done, None)


class FieldReader:
    """The values of a name column are indexes into its `names`."""

    def __init__(self, fields: Sequence[Field], machine: Machine | None) -> None:
        self.fields = fields
        self.names: dict[str, list[str]] = {}
        """Distinct, and only ever added to. The first stands for an absent name."""
        self._numberers = {
            field.name: self._numberer(field.name, partial(field.spell, machine))  # type: ignore[arg-type]
            for field in fields
            if field.spell
        }

    def _numberer(self, name: str, spell: Callable[[int], str | None]) -> Callable[..., Column]:
        catalog = Catalog("")
        self.names[name] = catalog.values
        return per_distinct(lambda key: 0 if key < 0 else catalog.number(spell(key) or ""), 1, np.int32)

    def read(self, rows: SpeRows) -> list[Cells]:
        nothing = cache(lambda dtype: Cells(np.zeros(len(rows), dtype), np.zeros(len(rows), bool)))
        return [
            nothing(field.dtype)
            if field.counter_mark and not rows.spe.marks & field.counter_mark
            else self._typed(field, field.read(rows))
            for field in self.fields
        ]

    def read_samples(self, samples: Samples) -> list[Cells]:
        return [self._typed(field, field.read_samples(samples)) for field in self.fields]

    def _typed(self, field: Field, cells: Cells) -> Cells:
        values, present = cells
        if field.spell:
            values = self._numberers[field.name](np.where(present, values, -1))
            present = values != 0
        return Cells(values.astype(field.dtype, copy=False), present)


def sample_cells(scan: Scan, itrace: Itrace, reader: FieldReader) -> Iterator[list[Cells]]:
    """One stream, in time order, of the synthesized samples and the ordinary ones."""
    streams: list[Iterator[Samples]] = [scan.recorded_samples()] if scan.file.sample_spans else []
    if scan.queues:
        streams.append(
            scan.spe_samples(itrace, other_counters=any(own.counter_mark for own in reader.fields))
        )
    if len(streams) == 1:
        yield from map(reader.read_samples, streams[0])
        return
    for batch in merge([in_order(map(partial(_mergeable, reader), own)) for own in streams], BATCH_ROWS):
        yield [Cells(batch[own.name], batch[f"has {own.name}"]) for own in reader.fields]


def _mergeable(reader: FieldReader, samples: Samples) -> Batch:
    columns = {"merge_time": samples.expand(samples.rows.merge_time)}
    for field, cells in zip(reader.fields, reader.read_samples(samples), strict=True):
        columns[field.name], columns[f"has {field.name}"] = cells
    return Batch(len(samples), columns.__getitem__)
