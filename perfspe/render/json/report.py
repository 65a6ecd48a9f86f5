"""A report as one JSON object."""

from typing import Any

from perfspe.analysis.report.build import EventTable, Report
from perfspe.analysis.summary import Summary

_NUMBERS = ("cpu", "weight", "local_weight", "local_ins_lat", "cycles")
_MARKED = ("sym", "symoff", "symbol_from", "symbol_to", "symbol_daddr", "dcacheline", "phys_daddr")


def summary_json(summary: Summary) -> dict[str, Any]:
    return vars(summary) | {"losses": [loss.message for loss in summary.losses]}


def report_json(summary: Summary, report: Report) -> dict[str, Any]:
    return {
        "capture": summary_json(summary),
        "mode": report.mode.value,
        "sort": [key.name for key in report.keys],
        "events": [_section(report, section) for section in report.sections],
    }


def _section(report: Report, section: EventTable) -> dict[str, Any]:
    columns: dict[str, list[Any]] = {
        "overhead": section.overhead()[0].round(4).tolist(),
        "samples": section.samples[0].tolist(),
        "period": section.period[0].tolist(),
    }
    for index, key in enumerate(report.keys):
        cells = report.cells(section, index)
        if key.name == "pid":
            columns["tid"] = [int(cell.partition(":")[0]) for cell in cells]
            columns.setdefault("comm", [cell.partition(":")[2] for cell in cells])
        elif key.name in _NUMBERS:
            columns[key.name] = [None if cell == "-" else int(cell) for cell in cells]
        else:
            columns[key.name] = [cell[len("[.] ") :] for cell in cells] if key.name in _MARKED else cells
        if key.name == "sym":
            columns["kernel"] = [cell.startswith("[k]") for cell in cells]
    return {
        "event": section.events[0],
        "samples": int(section.totals["samples"][0]),
        "period": int(section.totals["period"][0]),
        "rows": [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)],
    }
