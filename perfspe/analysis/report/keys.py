"""The keys that a report can be sorted by, one row each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perfspe.analysis.report.entries import Entries, ReportMode
from perfspe.arrays import Column
from perfspe.columns.numbering import per_distinct
from perfspe.errors import OptionError
from perfspe.locate.locations import NO_SYMBOL, Locations
from perfspe.perfdata.layouts import Mode
from perfspe.samples import branches, data_source_text
from perfspe.samples import data_source as word
from perfspe.samples.machine import Machine
from perfspe.samples.rows import SpeRows
from perfspe.spe.events import EVENT
from perfspe.spe.operations import operation

_WORD = (1 << 64) - 1
_LINE = np.uint64(_WORD ^ 63)
_MODE_LETTERS: dict[int, str] = {
    Mode.KERNEL: "k",
    Mode.USER: ".",
    Mode.GUEST_KERNEL: "g",
    Mode.GUEST_USER: "u",
}
_SIMD = ("", "SVE", "SME", "ASE")
_PREDICATES = EVENT["partial-predicate"] | EVENT["empty-predicate"]


@dataclass(frozen=True)
class SortKey:
    name: str
    header: str
    columns: Callable[[Entries], Sequence[Column]]
    """The first `identity` columns tell rows apart. A row keeps the others from its first sample."""
    label: Callable[..., str]
    """From the machine and the columns' values."""
    identity: int = 1
    mode: ReportMode = ReportMode.PLAIN
    width: int = 0
    order: Callable[..., Any] | None = None
    """Like `label`, but gives what orders rows of equal overhead. By default that is the label."""
    merges_by_label: bool = False
    prepare: Callable[..., object] | None = None
    """Sees whole columns before they are labelled."""
    ends_in_start: bool = False
    """Its last column is a data object's start, which perf takes from the row's latest sample."""
    room: Callable[..., int] | None = None
    """Like `label`, but gives the width that perf sets aside for it, where that is not the label's own."""


def _marked(machine: Machine, mode: int | str, symbol: int, address: int, digits: int = 16) -> str:
    """`[.] name`, or `[.] address` where there is no symbol."""
    letter = mode if isinstance(mode, str) else _MODE_LETTERS.get(mode, "H")
    if symbol == NO_SYMBOL:
        return f"[{letter}] {'0x' * bool(address)}{address & _WORD:0{digits}x}"
    return f"[{letter}] {machine.locator.symbol_name(symbol)}"


def _data_label(machine: Machine, mode: int | str, symbol: int, address: int, start: int) -> str:
    """perf adds how far `address` lies from a data object's run-time start, even if it is a file offset."""
    offset = f"+{address - start & _WORD:#x}" if start else ""
    return _marked(machine, mode, symbol, address) + offset


def _object_start(where: Locations) -> Column:
    return (where.address - where.symoff) * where.in_object


def _symbol_columns(where: Locations, modes: Column, by_address: bool = False) -> list[Column]:
    unnamed = where.symbol == NO_SYMBOL
    address = (where.address if by_address else where.offset) * unnamed
    return [where.symbol, address, modes, where.offset * (unnamed | where.in_object), _object_start(where)]


def _symbol_label(machine: Machine, symbol: int, _: int, mode: int, offset: int, start: int) -> str:
    return _data_label(machine, mode, symbol, offset, start)


def _symbol_order(machine: Machine, symbol: int, address: int, *_: int) -> tuple[bool, str, int]:
    unnamed = symbol == NO_SYMBOL
    return unnamed, "" if unnamed else machine.locator.symbol_name(symbol), address


def _symoff_columns(entries: Entries) -> list[Column]:
    where = entries.rows.location
    return [where.symbol, where.offset, entries.rows.mode, where.symoff]


def _symoff_label(machine: Machine, symbol: int, offset: int, mode: int, symoff: int) -> str:
    return _marked(machine, mode, symbol, offset, digits=9) + ("" if symbol == NO_SYMBOL else f"+{symoff:#x}")


def _comm_columns(entries: Entries) -> list[Column]:
    rows, threads = entries.rows, entries.rows.machine.threads
    return [threads.settled_comm(rows.thread, rows.tid), threads.last_comm(rows.thread, rows.tid)]


def _dso_columns(entries: Entries, where: Locations) -> list[Column]:
    return [entries.rows.machine.locator.dso_by_short_name.take(where.dso)]


def _dso_label(machine: Machine, dso: int) -> str:
    return machine.locator.dsos[dso].short_name


def _dso_key(name: str, header: str, where: Callable[[Entries], Locations], mode: ReportMode) -> SortKey:
    def order(machine: Machine, dso: int) -> tuple[bool, str]:
        return not dso, _dso_label(machine, dso)

    return SortKey(name, header, lambda e: _dso_columns(e, where(e)), _dso_label, mode=mode, order=order)


def _branch_symbol_key(name: str, header: str, side: str) -> SortKey:
    def columns(entries: Entries) -> list[Column]:
        return _symbol_columns(entries.end(side), entries.mode_of(entries.end(side)), by_address=True)

    return SortKey(name, header, columns, _symbol_label, 2, ReportMode.BRANCH, order=_symbol_order)


def _srcline_label(machine: Machine, dso: int, offset: int, symbol: int, symoff: int) -> str:
    if not dso:
        return "??:0"
    place = np.array([dso]), np.array([offset & _WORD], np.uint64)
    if frames := machine.locator.frames(*place)[0]:
        return frames[0].srcline
    if symbol != NO_SYMBOL:
        return f"{machine.locator.symbol_name(symbol)}+{symoff}"
    return f"{_dso_label(machine, dso)}[{machine.locator.binary(dso).elf_addresses(place[1])[0]:x}]"


def _cacheline_columns(entries: Entries) -> list[Column]:
    rows, data = entries.rows, entries.data
    maps = rows.machine.locator.maps[data.map]
    has_file = maps["has_build_id"] | (np.frombuffer(maps["file_id"].tobytes(), "<u8")[::3] != 0)
    is_private = (data.map >= 0) & (rows.mode != int(Mode.KERNEL)) & ~maps["shared"] & ~has_file
    is_shared = (rows.mode != int(Mode.KERNEL)) & maps["shared"] & ~maps["executable"]
    letters = np.where(data.map < 0, ord("X"), np.where(is_shared, ord("s"), 0))
    return [
        rows.mode,
        data.dso,
        rows.pid * is_private,
        data.offset & _LINE,
        letters,
        data.symbol,
        _object_start(data),
    ]


def _cacheline_label(
    machine: Machine, mode: int, _: int, __: int, line: int, letter: int, symbol: int, start: int
) -> str:
    return _data_label(machine, chr(letter) if letter else mode, symbol, line, start)


def _simd(op_code: int, events: int) -> int:
    op = operation(op_code)
    predicate = (
        "p" if events & EVENT["partial-predicate"] else "e" if events else "f" if op.simd == "SVE" else "."
    )
    if op.simd == "SVE" and "pred" not in op.flags:
        predicate = "d"
    return _SIMD.index(op.simd) << 8 | ord(predicate)


def _simd_label(_: Machine, simd: int) -> str:
    return f"[{chr(simd & 255)}] {_SIMD[simd >> 8]}" if simd >> 8 else ""


def _simd_columns(entries: Entries) -> list[Column]:
    rows = entries.rows
    if not isinstance(rows, SpeRows):
        return [np.full(len(rows), ord("."))]
    return [per_distinct(_simd, 2)(rows.memory_op, rows.spe.events & _PREDICATES)]


def _number_key(name: str, header: str, column: Callable[[Entries], Column], **details: Any) -> SortKey:
    details = {"label": lambda _, value: str(value), "order": lambda _, value: -value} | details
    return SortKey(name, header, lambda e: [column(e)], **details)


def _source_key(
    name: str, header: str, width: int, shift: int, bits: int, text: Callable[[int], str]
) -> SortKey:
    def columns(entries: Entries) -> list[Column]:
        return [entries.rows.data_src >> shift & (1 << bits) - 1, entries.rows.data_src]

    def label(_: Machine, __: int, value: int) -> str:
        return text(value)

    return SortKey(name, header, columns, label, 1, ReportMode.MEMORY, width)


def _instruction_latency(entries: Entries) -> Column:
    rows = entries.rows
    return np.zeros(len(rows), np.int64) if isinstance(rows, SpeRows) else rows.batch["ins_lat"]


_MEMORY, _BRANCH = ReportMode.MEMORY, ReportMode.BRANCH
_KEYS = (
    SortKey(
        "comm",
        "Command",
        _comm_columns,
        lambda machine, comm, _: machine.threads.name(comm),
        room=lambda machine, _, last_comm: len(machine.threads.name(last_comm).encode()),
    ),
    SortKey(
        "pid",
        "    Pid:Command",
        lambda e: [e.rows.tid, e.rows.machine.threads.last_comm(e.rows.thread, e.rows.tid)],
        lambda machine, tid, comm: f"{tid:7}:{machine.threads.name(comm)}",
    ),
    _dso_key("dso", "Shared Object", lambda e: e.rows.location, ReportMode.PLAIN),
    SortKey(
        "sym",
        "Symbol",
        lambda e: _symbol_columns(e.rows.location, e.rows.mode),
        _symbol_label,
        2,
        order=_symbol_order,
        ends_in_start=True,
    ),
    _number_key(
        "cpu",
        "CPU",
        lambda e: e.rows.cpu,
        label=lambda _, cpu: f"{'-' * (cpu < 0)}{abs(cpu):03}",
        order=lambda _, cpu: cpu,
    ),
    SortKey(
        "srcline",
        "Source:Line",
        lambda e: [(where := e.rows.location).dso, where.offset, where.symbol, where.symoff],
        _srcline_label,
        2,
        merges_by_label=True,
        prepare=lambda machine, dsos, offsets, *_: machine.locator.frames(dsos, offsets),
    ),
    SortKey(
        "symoff",
        "Symbol Offset",
        _symoff_columns,
        _symoff_label,
        2,
        order=_symbol_order,
    ),
    SortKey("simd", "Simd   ", _simd_columns, _simd_label),
    _number_key("weight", "Weight", lambda e: e.rows.weight, width=12),
    _number_key("local_weight", "Local Weight", lambda e: e.rows.weight),
    _number_key("local_ins_lat", "Local INSTR Latency", _instruction_latency),
    _source_key("mem", "Memory access", 39, word.LEVEL_SHIFT, 14, data_source_text.level_text),
    _source_key("snoop", "Snoop", 12, word.SNOOP_SHIFT, 5, data_source_text.snoop_text),
    _source_key("tlb", "TLB access", 22, word.TLB_SHIFT, 7, data_source_text.tlb_text),
    _source_key("locked", "Locked", 6, word.LOCK_SHIFT, 2, data_source_text.lock_text),
    _source_key("blocked", "Blocked", 10, word.BLOCKED_SHIFT, 3, data_source_text.blocked_text),
    SortKey(
        "symbol_daddr",
        "Data Symbol",
        lambda e: [e.data.address, e.rows.mode, e.data.symbol, _object_start(e.data)],
        lambda machine, address, mode, symbol, start: _data_label(machine, mode, symbol, address, start),
        mode=_MEMORY,
    ),
    _dso_key("dso_daddr", "Data Object", lambda e: e.data, _MEMORY),
    SortKey(
        "dcacheline",
        "Data Cacheline",
        _cacheline_columns,
        _cacheline_label,
        4,
        _MEMORY,
    ),
    SortKey(
        "phys_daddr",
        "Data Physical Address",
        lambda e: [e.phys_addr, e.rows.mode],
        lambda machine, address, mode: _marked(machine, mode, NO_SYMBOL, address),
        mode=_MEMORY,
    ),
    _dso_key("dso_from", "Source Shared Object", lambda e: e.end("from"), _BRANCH),
    _dso_key("dso_to", "Target Shared Object", lambda e: e.end("to"), _BRANCH),
    _branch_symbol_key("symbol_from", "Source Symbol", "from"),
    _branch_symbol_key("symbol_to", "Target Symbol", "to"),
    _number_key(
        "mispredict",
        "Branch Mispredicted",
        lambda e: e.branch["flags"] & branches.MISPREDICTED,
        label=lambda _, missed: "Y" if missed else "N",
        mode=_BRANCH,
    ),
    _number_key(
        "cycles",
        "Basic Block Cycles",
        lambda e: e.branch["flags"] >> branches.CYCLES_SHIFT & branches.MOST_CYCLES,
        label=lambda _, cycles: str(cycles or "-"),
        mode=_BRANCH,
    ),
)
SORT_KEYS = {key.name: key for key in _KEYS}
_ALIASES = {"symbol": "sym", "tid": "pid", "sym_from": "symbol_from", "sym_to": "symbol_to"}
# perf's first column needs no key, and the last of its memory keys exists on POWER only.
_IMPLIED = ("overhead", "local_p_stage_cyc")

DEFAULT_SORT = {
    ReportMode.PLAIN: "comm,dso,sym",
    _MEMORY: "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,"
    "local_ins_lat,local_p_stage_cyc",
    _BRANCH: "comm,dso_from,symbol_from,symbol_to,cycles",
}


def parse_sort_keys(text: str) -> list[SortKey]:
    names = [_ALIASES.get(name, name) for name in text.replace(",", " ").split() if name not in _IMPLIED]
    if unknown := [name for name in names if name not in SORT_KEYS]:
        raise OptionError(
            f"--sort: {unknown[0]!r} is not a key that perfspe has; choose from: {', '.join(SORT_KEYS)}"
        )
    return [SORT_KEYS[name] for name in dict.fromkeys(names)]
