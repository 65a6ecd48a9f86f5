"""The tables of each view. JSON has every key of a row; the terminal and HTML have the titled fields."""

from dataclasses import replace

from perfspe.analysis.figures import PERCENTILES
from perfspe.analysis.ranking import Order
from perfspe.analysis.views.annotate import Listing
from perfspe.analysis.views.hotspots import By
from perfspe.analysis.views.memory import Memory
from perfspe.capture.health import counted
from perfspe.columns.table import Row, Table
from perfspe.render.views.columns import (
    ADDRESS,
    BAR,
    CODE_OFFSET,
    HISTOGRAM,
    ID,
    IDS,
    NAME,
    NAMES,
    RATE,
    SHARE,
    SIZE,
    WORD,
    Details,
    Panel,
    ViewColumn,
)

_UNKNOWN = "[unknown]"


def _instruction(row: Row) -> str:
    return f"{row['sym']}+{row['symoff']:#x}" if row["sym"] else hex(row["ip"])


def _named(key: str, title: str) -> ViewColumn:
    return ViewColumn(key, title, NAME, derive=lambda row: row[key] or _UNKNOWN)


_INSTRUCTION = ViewColumn("instruction", "Instruction", CODE_OFFSET, derive=_instruction)
_LINE = ViewColumn("srcline", "Line", NAME, spare=1)
_OBJECT = ViewColumn("dso", "Object", NAME, spare=3)
_CODE = ViewColumn("src_text", "Source text", NAME, spare=6)
_SAMPLES = ViewColumn("samples", "Samples")


class _Latency:
    """The columns of the latency that a view is ranked by."""

    def __init__(self, order: Order) -> None:
        key, self.name = order.latency, f"{order} latency"
        self.total = ViewColumn(
            f"{key}_total", "Latency", hint=f"The sum of the samples' {self.name}, in cycles"
        )
        self.share = ViewColumn(f"{key}_share", "Share", SHARE, hint=f"Of all {self.name}")
        self.bar = ViewColumn(f"{key}_share", "", BAR, spare=4)
        self.mean = ViewColumn(f"{key}_mean", "Mean", spare=2, hint="Cycles")
        self.percentiles = [
            ViewColumn(f"{key}_p{rank}", f"p{rank}", hint="Cycles, by nearest rank") for rank in PERCENTILES
        ]
        self.legend = _OWN_LATENCY if order == Order.OWN else "Latency includes the wait for operands."


_OWN_LATENCY = "Latency is in cycles, without the wait for operands."
_WAIT = ViewColumn("issue_share", "Wait", RATE, hint="Waiting for operands, as a share of the total latency")
_CAUSE = ViewColumn("cause", "Cause", WORD, hint="What most of the own latency is charged to")
_ACCESSES = ViewColumn("accesses", "Accesses", hint="Loads and stores that have an events packet")
_UNITS = {"l1d": "L1", "llc": "LLC", "tlb": "TLB"}
_MISS_RATES = {
    unit: ViewColumn(f"{unit}_miss_rate", title, RATE, hint="Misses, among the accesses that could show one")
    for unit, title in _UNITS.items()
}
_PID = ViewColumn("pid", "Pid", ID, spare=3)
_SUBJECTS = {
    By.IP: ("Instructions", [_INSTRUCTION, _LINE, _OBJECT]),
    By.SYM: ("Functions", [_named("function", "Function"), replace(_OBJECT, spare=1)]),
    By.DSO: ("Binaries", [_named("dso", "Object")]),
    By.SRCLINE: (
        "Source lines",
        [
            ViewColumn(
                "srcline", "Line", NAME, derive=lambda row: row["srcline"] or row["function"] or _UNKNOWN
            ),
            ViewColumn("function", "Function", NAME, spare=1),
            _OBJECT,
        ],
    ),
}


def hotspot_section(table: Table, by: By, order: Order = Order.OWN) -> Panel:
    latency = _Latency(order)
    subject, naming = _SUBJECTS[by]
    why = [
        _WAIT,
        ViewColumn(
            "xlat_share", "Xlat", RATE, spare=3, hint="Address translation, as a share of the total latency"
        ),
        _ACCESSES,
        *_MISS_RATES.values(),
        ViewColumn("mispredicted", "Mispredicts", spare=1, derive=lambda row: row["mispredicted"] or None),
        ViewColumn("source", "Served by", WORD, hint="The data source that served the most loads"),
    ]
    fields = [
        *naming,
        _SAMPLES,
        replace(latency.total, spare=2),
        latency.share,
        latency.bar,
        *latency.percentiles,
        _CAUSE,
        *(replace(field, part=1) for field in why),
        *[replace(_CODE, part=1)] * (by in (By.IP, By.SRCLINE)),
    ]
    legend = f"{latency.legend} Wait is its share of all. L1, LLC and TLB are miss rates."
    return Panel("rows", f"{subject} by {latency.name}", table, fields, legend)


def memory_sections(memory: Memory, order: Order = Order.OWN) -> list[Panel]:
    latency = _Latency(order)
    levels = [
        ViewColumn("source", "Served by", WORD, derive=lambda row: row["source"] or "unknown"),
        replace(_SAMPLES, title="Loads"),
        ViewColumn("share", "Of loads", SHARE),
        latency.total,
        latency.share,
        latency.bar,
        *latency.percentiles,
        ViewColumn(
            "own_histogram" if order == Order.OWN else "histogram", "Loads by latency", HISTOGRAM, part=1
        ),
    ]
    figures = [
        _SAMPLES,
        ViewColumn("writes", "Writes", spare=3, hint="Stores and atomics"),
        latency.total,
        latency.share,
        latency.bar,
        latency.mean,
        ViewColumn("l1d_misses", "L1 misses", spare=2),
        ViewColumn("tlb_misses", "TLB walks", spare=2),
    ]
    mapping, page = _named("mapping", "Mapping"), ViewColumn("page", "Page", ADDRESS)
    variable = [
        ViewColumn("variable", "Variable", NAME),
        _OBJECT,
        ViewColumn("address", "Address", ADDRESS, spare=5),
        ViewColumn("size", "Size", SIZE, spare=1),
    ]
    extent = [ViewColumn("start", "Start", ADDRESS), ViewColumn("size", "Size", SIZE, spare=1)]
    line = [ViewColumn("line", "Line", ADDRESS), ViewColumn("variable", "Variable", NAME, spare=1)]
    walks = [
        ViewColumn("tlb_misses", "TLB walks"),
        _ACCESSES,
        replace(_MISS_RATES["tlb"], title="Rate"),
        latency.total,
    ]
    nodes = [
        ViewColumn("cpu_node", "CPU node", ID),
        ViewColumn("mem_node", "Memory node", ID),
        ViewColumn("locality", "Locality", WORD),
        _SAMPLES,
        ViewColumn("llc_misses", "LLC misses"),
        latency.total,
        latency.share,
        latency.bar,
        latency.mean,
    ]
    return [
        Panel("rows", "Where loads were served", memory.levels, levels, latency.legend),
        Panel("variables", "Variables", memory.variables, [*variable, *figures]),
        Panel("mappings", "Mappings", memory.mappings, [mapping, *extent, _PID, *figures]),
        Panel("pages", "Pages", memory.pages, [page, mapping, _PID, *figures]),
        Panel("lines", "Cache lines", memory.lines, [*line, replace(mapping, spare=1), _PID, *figures]),
        Panel("tlb_pages", "Pages with the most TLB walks", memory.tlb_pages, [page, mapping, _PID, *walks]),
        Panel("numa", "NUMA nodes", memory.numa, nodes),
    ]


def _line_title(row: Row) -> str:
    return f"{row['line']:#x}: {row['kind']} sharing" + (f" of {row['variable']}" if row["variable"] else "")


def _thread(row: Row) -> str | None:
    return None if row["tid"] is None else f"{row['tid']} {row['comm'] or ''}".rstrip()


def _member(row: Row) -> str | None:
    return row["variable"] and f"{row['variable']}+{row['variable_offset']}"


def sharing_section(table: Table, order: Order = Order.OWN) -> Panel:
    peer_loads = ViewColumn(
        "peer_loads", "Peer loads", hint="Loads served from a peer's cache or a modified line"
    )
    peer_latency = ViewColumn(
        f"peer_{order.latency}_total", "Peer latency", hint=f"The sum of their {order} latency, in cycles"
    )
    fields = [
        ViewColumn("line", "Line", ADDRESS),
        ViewColumn("phys_line", "Physical", ADDRESS, spare=5),
        ViewColumn("kind", "Kind", WORD),
        ViewColumn("variables", "Variable", NAMES, spare=1),
        ViewColumn("mapping", "Mapping", NAME, spare=4),
        ViewColumn("pids", "Pids", IDS, spare=3),
        peer_latency,
        peer_loads,
        _SAMPLES,
        ViewColumn("writes", "Writes", spare=2, hint="Stores and atomics"),
        ViewColumn("offsets", "Offsets", IDS, part=1),
        ViewColumn("readers", "Readers", IDS, part=1),
        ViewColumn("writers", "Writers", IDS, part=1),
        ViewColumn("cpus", "CPUs", IDS, part=1),
    ]
    accesses = [
        ViewColumn("offset", "Offset", ID),
        ViewColumn("member", "Variable", NAME, spare=5, derive=_member),
        ViewColumn("op", "Op", WORD),
        ViewColumn("thread", "Thread", NAME, derive=_thread),
        ViewColumn("cpus", "CPUs", IDS, spare=2),
        _SAMPLES,
        replace(peer_loads, spare=3),
        replace(peer_latency, spare=4),
        _INSTRUCTION,
        _LINE,
        _CODE,
    ]
    details = Details("accesses", _line_title, accesses)
    legend = "A peer load was served from another core's cache or from a modified line."
    return Panel("rows", "Contended cache lines", table, fields, legend, "No contended cache lines.", details)


def branch_section(table: Table) -> Panel:
    fields = [
        replace(_INSTRUCTION, title="Branch"),
        _LINE,
        _OBJECT,
        ViewColumn("type", "Type", WORD, spare=2),
        ViewColumn("branches", "Samples", hint="Samples that have an events packet"),
        ViewColumn("taken_rate", "Taken", RATE),
        ViewColumn("mispredicted", "Missed", hint="Mispredictions"),
        ViewColumn("miss_rate", "Rate", RATE, hint="Mispredictions, as a share of the samples"),
        ViewColumn("miss_rate", "", BAR, spare=4),
        _CODE,
    ]
    if not any(row["branches"] for row in table.rows):
        fields = [_SAMPLES if field.key == "branches" else field for field in fields]
    targets = [
        replace(_INSTRUCTION, title="Target"),
        _LINE,
        _OBJECT,
        _SAMPLES,
        ViewColumn("share", "Share", SHARE),
        ViewColumn("share", "", BAR, spare=4),
        ViewColumn("mispredicted", "Missed"),
    ]
    details = Details("targets", lambda row: f"Targets of {_instruction(row)}", targets)
    return Panel("rows", "Branches by mispredictions", table, fields, details=details)


def listing_section(listing: Listing, order: Order = Order.OWN) -> Panel:
    function, latency = listing.function, _Latency(order)
    title = f"{function['function']} in {function['dso']}: {counted(function['samples'], 'sample')}"
    if latency.share.value(function) is not None:
        title += (
            f", {latency.total.text(function)} cycles, {latency.share.text(function)} of all {latency.name}"
        )
    fields = [
        ViewColumn("samples", "Samples", derive=lambda row: row["samples"] or None),
        replace(latency.total, spare=2),
        replace(latency.share, hint="Of the function's latency"),
        latency.bar,
        *(replace(field, spare=3) for field in latency.percentiles[::2]),
        *(ViewColumn(f"{unit}_misses", name, spare=1, hint="Misses") for unit, name in _UNITS.items()),
        ViewColumn("mispredicted", "Br", spare=1, hint="Mispredictions"),
        replace(_WAIT, spare=3),
        replace(_CAUSE, spare=2),
        ViewColumn("elf_address", "Address", ADDRESS),
        ViewColumn("text", "Instruction", NAME),
    ]
    legend = f"{latency.legend} L1, LLC and TLB count misses, and Br mispredictions."
    return Panel(
        "rows", title, listing.instructions, fields, legend, headings=_headings(listing.instructions.rows)
    )


def _headings(rows: list[Row]) -> list[list[str]]:
    """The lines above each instruction: a mark where some are left out, and each new source line."""
    headings = []
    for previous, row in zip([None, *rows], rows, strict=False):
        after_gap = previous is not None and row["symoff"] - previous["symoff"] > 4 and bool(row["text"])
        lines = ["..."] * after_gap
        if row["srcline"] and (previous is None or after_gap or previous["srcline"] != row["srcline"]):
            lines.append(f"{row['srcline']}  {row['src_text'] or ''}".rstrip())
        headings.append(lines)
    return headings
