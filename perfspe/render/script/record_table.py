"""The record table: the fields of `script` as aligned columns, in the order typed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.columns.lines import Labels, Piece, Texts, decimal, hexadecimal, literal, only
from perfspe.perfdata.sample_records import NO_DATA_SRC
from perfspe.render.perf.locations import LocationText
from perfspe.render.perf.samples import TimeFormat, flags_text
from perfspe.samples.branches import FLAG_EVENTS
from perfspe.samples.machine import Machine
from perfspe.samples.rows import Rows, SpeRows
from perfspe.samples.synthesis import Samples
from perfspe.spe.events import event_names
from perfspe.spe.operations import Class, operation
from perfspe.spe.packets import Slot

ABSENT = "-"
# A negative width aligns to the left.
_WIDTHS = {
    **dict.fromkeys(("ip", "addr", "target", "prev_target", "phys_addr"), 16),
    "comm": -16,
    "pid": 7,
    "tid": 7,
    "cpu": 3,
    "time": 15,
    "period": 6,
    "event": -13,
    "flags": -19,
    "data_src": 12,
    "weight": 6,
    "ins_lat": 7,
    "retire_lat": 10,
    "sym": -40,
    "symoff": 6,
    "dso": -32,
    "srcline": -24,
    "brstack": 0,
    "brstacksym": 0,
    "brstackoff": 0,
    "lat": 5,
    "issue_lat": 9,
    "xlat_lat": 8,
    "op": -20,
    "events": -56,
    "source": -14,
    "el": 2,
}


@dataclass(frozen=True)
class _Packet:
    slot: Slot
    value: Callable[[SpeRows], Column]
    show: Callable[[Column, int], Piece] = decimal


_PACKETS = {
    "lat": _Packet(Slot.TOTAL, lambda rows: rows.spe.lat),
    "weight": _Packet(Slot.TOTAL, lambda rows: rows.spe.lat),
    "issue_lat": _Packet(Slot.ISSUE, lambda rows: rows.spe.issue_lat),
    "xlat_lat": _Packet(Slot.TRANSLATION, lambda rows: rows.spe.xlat_lat),
    "el": _Packet(Slot.PC, lambda rows: rows.spe.level(Slot.PC)),
    "target": _Packet(Slot.TARGET, lambda rows: rows.spe.target, hexadecimal),
    "prev_target": _Packet(Slot.PREVIOUS_TARGET, lambda rows: rows.spe.prev_target, hexadecimal),
    "phys_addr": _Packet(Slot.PHYSICAL, lambda rows: rows.phys_addr, hexadecimal),
}


def _or_absent(present: Mask, piece: Piece) -> list[Piece]:
    return [*only(present, piece), *only(~present, literal(ABSENT, piece.width))]


class RecordTable:
    def __init__(
        self, machine: Machine, names: Sequence[str], fields: Sequence[str], time_format: TimeFormat
    ) -> None:
        self._machine = machine
        self._fields = fields
        self._columns = [name for name in fields if name != "symoff" or "sym" not in fields]
        self._widths = [_WIDTHS[name] for name in self._columns]
        self._widths[-1] = max(self._widths[-1], 0)
        self._time_format = time_format
        self._locations = LocationText(machine)
        self._events = Texts.of(names)
        self._comm = Labels(lambda comm: machine.threads.name(comm) or ABSENT)
        self._op = Labels(lambda op: ABSENT if operation(op).kind == Class.UNKNOWN else operation(op).name)
        self._event_bits = Labels(lambda events: ",".join(event_names(events)) or "none")
        self._flags = Labels(lambda op, events: flags_text(op, events).replace(" ", "") or ABSENT, 2)
        self._source = Labels(self._source_text, 2)

    def header(self) -> str:
        cells = zip(self._columns, self._widths, strict=True)
        return (
            " ".join(name.rjust(width) if width > 0 else name.ljust(-width) for name, width in cells) + "\n"
        )

    def pieces(self, samples: Samples) -> list[Piece]:
        pieces = []
        for name, width in zip(self._columns, self._widths, strict=True):
            pieces += [literal(" "), *self._cell(name, samples, width)]
        return [*pieces[1:], literal("\n")]

    def _source_text(self, number: int, code: int) -> str:
        source = self._machine.sources.values[number]
        return f"{source.name or 'code'}({code % (1 << 64)})" if source.inferred else source.name or "unknown"

    def _cell(self, name: str, samples: Samples, width: int) -> list[Piece]:
        rows = samples.own_rows

        def joined(pieces: list[Piece]) -> Piece:
            return Texts.assemble(pieces, len(rows)).pick(width=width)

        match name:
            case "comm":
                return [self._comm(rows.comm, width=width)]
            case "pid" | "tid" | "cpu":
                return [decimal(getattr(rows, name), width)]
            case "time":
                present = rows.spe.has(Slot.TIMESTAMP) if isinstance(rows, SpeRows) else rows.time != 0
                return _or_absent(present, joined(self._time_format.pieces(rows.time)))
            case "period":
                return [decimal(samples.expand(samples.period), width)]
            case "event":
                return [self._events.pick(samples.event, width)]
            case "ip":
                return [hexadecimal(rows.ip, width)]
            case "sym":
                return [joined(self._locations.symbol(rows.location, "symoff" in self._fields))]
            case "symoff":
                return _or_absent(rows.location.symbol >= 0, hexadecimal(rows.location.symoff, width))
            case "dso":
                return [self._locations.dso(rows.location.dso, width=width)]
            case "srcline":
                return [self._locations.source_line(rows.location)._replace(width=width)]
            case "data_src":
                return _or_absent(
                    (rows.data_src != 0) & (rows.data_src != NO_DATA_SRC), hexadecimal(rows.data_src, width)
                )
            case "brstack" | "brstacksym" | "brstackoff":
                stacks = samples.branches
                return _or_absent(stacks.counts > 0, self._locations.branch_stacks(rows, stacks, name, ()))
        return (
            self._spe_cell(name, rows, width)
            if isinstance(rows, SpeRows)
            else _recorded_cell(name, rows, width)
        )

    def _spe_cell(self, name: str, rows: SpeRows, width: int) -> list[Piece]:
        spe = rows.spe
        if packet := _PACKETS.get(name):
            return _or_absent(spe.has(packet.slot), packet.show(packet.value(rows), width))
        match name:
            case "addr":
                return _or_absent(rows.has_addr, hexadecimal(rows.addr, width))
            case "op":
                return [self._op(spe.op, width=width)]
            case "events":
                return _or_absent(spe.has(Slot.EVENTS), self._event_bits(spe.events, width=width))
            case "flags":
                return [self._flags(spe.op, spe.events & FLAG_EVENTS, width=width)]
            case "source":
                return _or_absent(
                    spe.has(Slot.SOURCE), self._source(rows.source, spe.payload(Slot.SOURCE), width=width)
                )
        return [literal(ABSENT, width)]


def _recorded_cell(name: str, rows: Rows, width: int) -> list[Piece]:
    shows = {
        "addr": hexadecimal,
        "phys_addr": hexadecimal,
        **dict.fromkeys(("weight", "ins_lat", "retire_lat"), decimal),
    }
    name = "weight" if name == "lat" else name
    values = rows.batch[name] if name in shows else np.zeros(len(rows), np.uint64)
    return _or_absent(values != 0, shows.get(name, decimal)(values, width))
