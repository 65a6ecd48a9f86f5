"""A comparison as one JSON object."""

from collections.abc import Sequence
from typing import Any

from perfspe.analysis.diff.compare import Change, Comparison, FunctionChanges
from perfspe.analysis.diff.gate import Failure
from perfspe.analysis.diff.names import Function
from perfspe.render.json.report import summary_json


def diff_json(comparison: Comparison, top: int | None, failed: Sequence[Failure]) -> dict[str, Any]:
    return {
        "old": summary_json(comparison.old),
        "new": summary_json(comparison.new),
        "tests": comparison.tests,
        "total": _metrics(comparison.total),
        "rows": [
            _naming(row.function) | {"significant": row.is_significant} | _metrics(row)
            for row in comparison.rows[:top]
        ],
        "failures": [
            {"rule": str(rule), **_naming(function), "metric": change.measure.name} | _change(change)
            for rule, function, change in failed
        ],
    }


def _naming(function: Function) -> dict[str, Any]:
    return {"sym": function.name, "function": function.place or function.name, "dso": function.binary}


def _metrics(row: FunctionChanges) -> dict[str, Any]:
    return {change.measure.name.replace("-", "_"): _change(change) for change in row.changes}


def _change(change: Change) -> dict[str, Any]:
    values = {"old": change.old, "new": change.new, "change": change.difference, "percent": change.percent}
    return {name: None if value is None else round(value, 4) for name, value in values.items()} | {
        "old_samples": change.old_count,
        "new_samples": change.new_count,
        "p_value": float(f"{change.p_value:.3g}"),
        "significant": change.is_significant,
    }
