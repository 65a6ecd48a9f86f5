"""The tables of `types`, `callers` and `timeline`."""

from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

from perfspe.analysis.ranking import Order
from perfspe.analysis.views.callers import CallTable
from perfspe.columns.table import Row, Table
from perfspe.render.headings import duration_text, rounded_count
from perfspe.render.views.columns import (
    BAR,
    ID,
    NAME,
    RATE,
    SHARE,
    STRIP,
    WORD,
    Format,
    Panel,
    ViewColumn,
)
from perfspe.render.views.common import (
    CAUSE,
    CODE,
    LINE,
    MISS_RATES,
    OBJECT,
    SAMPLES,
    LatencyColumns,
    field_text,
    named,
)

if TYPE_CHECKING:
    from perfspe.analysis.views.struct_heat import StructHeat
    from perfspe.analysis.views.types import Types

_ROUNDED = Format(rounded_count, numeric=True)
_PAIRED = "Pairs and vectors that cover the field, but are charged to an earlier one"
_INFERRED = " A ~ marks a field that is inferred from the callers of an atomic helper."


def _lines_text(row: Row) -> str | None:
    """The costliest few, with a file named once: `demo.c:74,63`."""
    by_file = groupby((line.rpartition(":") for line in row["user_lines"][:3]), lambda parts: parts[0])
    return " ".join(f"{file}:{','.join(parts[2] for parts in own)}" for file, own in by_file) or None


_USER_LINES = ViewColumn("user_lines", "Your lines", NAME, spare=-1, derive=_lines_text)


def _marked(text: str | None, row: Row) -> str | None:
    return text and "~" * row["inferred"] + text


def types_sections(found: "Types", order: Order = Order.OWN) -> list[Panel]:
    latency = LatencyColumns(order)
    share = replace(latency.share, hint=f"Of the {latency.name} of all loads and stores")
    figures = [SAMPLES, replace(latency.total, spare=2), share, latency.bar]
    misses = [replace(MISS_RATES[unit], spare=2) for unit in MISS_RATES]
    fields = [
        ViewColumn("field", "Field", NAME, derive=lambda row: _marked(field_text(row), row)),
        _USER_LINES,
        ViewColumn("offset", "Offset", ID, spare=1),
        ViewColumn("size", "Size", ID, spare=3),
        *figures,
        *misses,
        CAUSE,
    ]
    legend = f"{latency.legend} Shares are of loads and stores. L1, LLC and TLB are miss rates."
    legend += _INFERRED * any(row["inferred"] for row in found.fields.rows)
    scalars = [
        ViewColumn("type", "Type", NAME),
        ViewColumn("variable", "Variable", NAME, spare=-1),
        _USER_LINES,
    ]
    unknown = [ViewColumn("reason", "Reason", NAME), _USER_LINES, *figures]
    return [
        Panel("rows", f"Fields by {latency.name}", found.fields, fields, legend),
        Panel("scalars", "Data in no struct", found.scalars, [*scalars, *figures, CAUSE], empty="None."),
        Panel("unknown", "Unknown", found.unknown, unknown, empty="None."),
    ]


def struct_section(heat: "StructHeat") -> Panel:
    latency = LatencyColumns(Order.OWN)
    fields = [
        ViewColumn("offset", "Offset", ID),
        ViewColumn("size", "Size", ID),
        ViewColumn("field", "Field", NAME, derive=lambda row: _marked(row["field"], row) or "(hole)"),
        ViewColumn("field_type", "Type", NAME, spare=3),
        replace(SAMPLES, derive=lambda row: row["samples"] or None),
        ViewColumn(
            "paired_samples",
            "In pairs",
            spare=-1,
            derive=lambda row: row["paired_samples"] or None,
            hint=_PAIRED,
        ),
        replace(latency.total, spare=2),
        replace(latency.share, hint="Of the struct's own latency"),
        replace(latency.bar, spare=0),
        replace(CAUSE, spare=1),
        replace(_USER_LINES, spare=2),
    ]

    def headings(rows: list[Row]) -> list[list[str]]:
        lines = [None, *(row["line"] for row in rows)]
        return [
            [f"cache line {row['line']}"] * (row["line"] != last)
            for row, last in zip(rows, lines, strict=False)
        ]

    legend = f"Lines have {heat.line_size} bytes, and are counted as if the struct started on one."
    legend += _INFERRED * any(row["inferred"] for row in heat.members.rows)
    title = f"{heat.name}: {heat.size:,} bytes"
    return Panel("rows", title, heat.members, fields, legend, headings_of=headings, subject=heat.name)


def calls_section(calls: CallTable, callees: bool = False) -> Panel:
    fields = [
        replace(LINE, title="Called at"),
        named("function", "Callee" if callees else "Caller"),
        OBJECT,
        ViewColumn("kind", "Kind", WORD),
        SAMPLES,
        ViewColumn("share", "Share", SHARE, hint="Of the sampled calls"),
        ViewColumn("share", "", BAR, spare=4),
        ViewColumn("estimated_calls", "Calls", _ROUNDED, spare=2, hint="Estimated"),
        CODE,
    ]
    title = f"{'Callees' if callees else 'Callers'} of {calls.function}"
    legend = "Shares are of the number of calls, not of the time spent in them."
    return Panel("rows", title, calls.table, fields, legend, subject=calls.function)


def timeline_section(table: Table) -> Panel:
    fields = [
        ViewColumn("start_ns", "From", Format(duration_text, numeric=True)),
        ViewColumn("operations", "Operations", _ROUNDED, spare=-1, hint="Estimated"),
        replace(SAMPLES, spare=3),
        ViewColumn("own_lat_by_cause", "Own latency", STRIP),
        ViewColumn("function", "Top function", NAME),
        ViewColumn("function_share", "Its share", RATE, spare=2),
        ViewColumn("time", "--time", WORD, spare=4),
    ]
    return Panel("rows", "Timeline", table, fields)
