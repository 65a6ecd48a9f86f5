"""A view as one JSON object."""

from collections.abc import Sequence
from typing import Any

from perfspe.analysis.summary import Summary
from perfspe.analysis.views.table import Row
from perfspe.render.json.report import summary_json
from perfspe.render.views.columns import ADDRESS, Details, Panel, ViewColumn


def view_json(summary: Summary, sections: Sequence[Panel], **facts: Any) -> dict[str, Any]:
    return {
        "capture": summary_json(summary),
        **facts,
        **{section.key: _rows(section.table.rows, section.fields, section.details) for section in sections},
        "counts": {section.key: section.table.count for section in sections},
        "notes": {section.key: section.table.note for section in sections if section.table.note},
    }


def _rows(rows: list[Row], fields: Sequence[ViewColumn], details: Details | None = None) -> list[Row]:
    addresses = [field.key for field in fields if field.format is ADDRESS]
    written: list[Row] = [
        row | {key: hex(row[key]) for key in addresses if row[key] is not None} for row in rows
    ]
    if details:
        for row in written:
            row[details.key] = row[details.key] and _rows(row[details.key], details.fields)
    return written
