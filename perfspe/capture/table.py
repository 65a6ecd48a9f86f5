"""The columns that the API and the exports give: each one's name, type and source, declared once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.capture.scan import Scan
from perfspe.columns.numbering import Catalog, per_distinct
from perfspe.errors import OptionError
from perfspe.locate.locations import NO_SYMBOL
from perfspe.samples.rows import Rows, SpeRows
from perfspe.spe.events import EVENT
from perfspe.spe.operations import operation
from perfspe.spe.packets import OTHER_COUNTERS, Slot, other_counter_slot
from perfspe.spe.records import Records

SCHEMA_VERSION = 1
"""Goes up when a column is removed, or changes its type or meaning."""


class Form(Enum):
    NUMBER = auto()
    ADDRESS = auto()
    FLAG = auto()
    NAME = auto()


class Cells(NamedTuple):
    """A column of one batch. Where `present` is false the value means nothing."""

    values: Column
    present: Mask


@dataclass(frozen=True)
class Field:
    """A column. A name reads keys from 0 up, which `spell` turns into text; a flag reads all event bits."""

    name: str
    dtype: type
    read: Callable[[Any], tuple[Column, Mask]]
    form: Form = Form.NUMBER
    spell: Callable[[Any, int], str | None] | None = None
    event_mask: int = 0
    counter_mark: int = 0


def name_field(name: str, read: Callable[[Any], tuple[Column, Mask]], spell: Callable[..., Any]) -> Field:
    return Field(name, np.int32, read, Form.NAME, spell)


def by_name(*fields: Field) -> dict[str, Field]:
    return {field.name: field for field in fields}


def _known(values: Column, unknown: int = -1) -> tuple[Column, Mask]:
    return values, values != unknown


def _comm(rows: Rows) -> tuple[Column, Mask]:
    return rows.comm, rows.comm >= 0


def _packet(name: str, dtype: type, slot: Slot) -> Field:
    return Field(name, dtype, lambda rows: (rows.spe.payload(slot), rows.spe.has(slot)))


def _address(name: str, slot: Slot) -> Field:
    return Field(name, np.uint64, lambda rows: (getattr(rows.spe, name), rows.spe.has(slot)), Form.ADDRESS)


def _events(rows: SpeRows) -> tuple[Column, Mask]:
    # Every named bit lies in the low half, and a narrow column is quicker to test.
    return rows.spe.events.astype(np.uint32), rows.spe.has(Slot.EVENTS)


def _flag(event: str) -> Field:
    return Field(event.replace("-", "_"), np.bool_, _events, Form.FLAG, event_mask=EVENT[event])


def _counter(index: int) -> Field:
    mark = 1 << other_counter_slot(index) - 1
    return Field(f"counter{index}", np.int32, lambda rows: rows.spe.other_counter(index), counter_mark=mark)


THREAD_FIELDS = (
    Field("cpu", np.int32, lambda rows: _known(rows.cpu)),
    Field("pid", np.int32, lambda rows: _known(rows.pid)),
    Field("tid", np.int32, lambda rows: _known(rows.tid)),
    name_field("comm", _comm, lambda scan, key: scan.machine.threads.name(key)),
)
PLACE_FIELDS = (
    name_field(
        "sym",
        lambda rows: _known(rows.location.symbol, NO_SYMBOL),
        lambda scan, symbol: scan.machine.locator.symbol_name(symbol),
    ),
    name_field(
        "dso",
        lambda rows: _known(rows.location.dso, 0),
        lambda scan, dso: scan.machine.locator.dsos[dso].name,
    ),
)
_IP = _address("ip", Slot.PC)
_OPERATION_FIELDS = (
    name_field(
        "op", lambda rows: (rows.spe.op, rows.spe.has(Slot.OPERATION)), lambda _, code: operation(code).name
    ),
    Field("el", np.int8, lambda rows: (rows.spe.level(Slot.PC), rows.spe.has(Slot.PC))),
    _address("addr", Slot.DATA),
    _address("phys_addr", Slot.PHYSICAL),
    _address("target", Slot.TARGET),
    _address("prev_target", Slot.PREVIOUS_TARGET),
    _packet("lat", np.int32, Slot.TOTAL),
    _packet("issue_lat", np.int32, Slot.ISSUE),
    _packet("xlat_lat", np.int32, Slot.TRANSLATION),
    _packet("events", np.uint64, Slot.EVENTS),
    *map(_flag, EVENT),
)
_SOURCE_CODE = _packet("source_code", np.uint64, Slot.SOURCE)

USUAL_FIELDS = by_name(
    Field("time", np.uint64, lambda rows: (rows.time, rows.spe.has(Slot.TIMESTAMP))),
    *THREAD_FIELDS,
    _IP,
    *PLACE_FIELDS,
    *_OPERATION_FIELDS,
    name_field(
        "source",
        lambda rows: (rows.source, rows.spe.has(Slot.SOURCE)),
        lambda scan, number: scan.machine.sources.values[number].name,
    ),
    _SOURCE_CODE,
)
COUNTER_FIELDS = tuple(map(_counter, OTHER_COUNTERS))
RECORD_FIELDS = USUAL_FIELDS | by_name(*COUNTER_FIELDS)

BARE_FIELDS = (
    _packet("timestamp", np.uint64, Slot.TIMESTAMP),
    _packet("context", np.uint32, Slot.CONTEXT),
    _IP,
    *_OPERATION_FIELDS,
    _SOURCE_CODE,
)
"""What records say without a capture around them. These fields, and the counters, can read `BareRows`."""


class BareRows(NamedTuple):
    spe: Records


def choose(names: Iterable[str], fields: Mapping[str, Field]) -> list[Field]:
    wanted = list(dict.fromkeys(names))
    if unknown := [name for name in wanted if name not in fields]:
        raise OptionError(f"unknown column {unknown[0]!r}; choose from: {', '.join(fields)}")
    if not wanted:
        raise OptionError(f"no column is chosen; choose from: {', '.join(fields)}")
    return [fields[name] for name in wanted]


def records_for(scan: Scan, fields: Sequence[Field]) -> Iterator[SpeRows]:
    """The records in time order.

    Few captures have counters of unknown index, and keeping them costs time and memory. So decoding starts
    without them, and starts again with them when the first one shows.
    """
    wanted, done = sum(field.counter_mark for field in fields), 0
    for rows in scan.records():
        if wanted and marks_in(rows) & wanted:
            break
        done += 1
        yield rows
    else:
        return
    yield from islice(scan.records(other_counters=True), done, None)


def marks_in(rows: SpeRows | BareRows) -> int:
    """The union of the records' presence marks."""
    return int(np.bitwise_or.reduce(rows.spe.payload(Slot.PRESENT)))


class Table:
    """Reads fields from batches of rows. The values of a name column are indexes into its `names`."""

    def __init__(self, fields: Sequence[Field], scan: Scan | None) -> None:
        self.fields = fields
        self.names: dict[str, list[str]] = {}
        """Distinct, and only ever added to. The first stands for an absent name."""
        self._numberers = {
            field.name: self._numberer(field.name, field.spell, scan) for field in fields if field.spell
        }

    def _numberer(
        self, name: str, spell: Callable[[Any, int], str | None], scan: Scan | None
    ) -> Callable[..., Column]:
        catalog = Catalog("")
        self.names[name] = catalog.values
        return per_distinct(lambda key: 0 if key < 0 else catalog.number(spell(scan, key) or ""), 1, np.int32)

    def read(self, rows: Any) -> list[Cells]:
        read = cache(lambda source: source(rows))
        marks = cache(lambda: marks_in(rows))
        nothing = cache(lambda dtype: Cells(np.zeros(len(rows.spe), dtype), np.zeros(len(rows.spe), bool)))
        return [
            nothing(field.dtype)
            if field.counter_mark and not marks() & field.counter_mark
            else self._cells(field, *read(field.read))
            for field in self.fields
        ]

    def _cells(self, field: Field, values: Column, present: Mask) -> Cells:
        if field.spell:
            values = self._numberers[field.name](np.where(present, values, -1))
            present = values != 0
        elif field.event_mask:
            values = values & field.event_mask != 0
        return Cells(values.astype(field.dtype, copy=False), present)
