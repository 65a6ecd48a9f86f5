"""Writes a card's table. A page has some 50,000 cells, which a template would take seconds to fill in."""

from html import escape

from perfspe.analysis.views.hotspots import By
from perfspe.columns.table import Row
from perfspe.render.html.cards import Card
from perfspe.render.html.links import row_id
from perfspe.render.views.columns import ADDRESS, BAR, COUNT, HISTOGRAM, ID, ViewColumn

_HOT_SHARE = 0.25
_LONGEST_TOOLTIP = 300
# The script adds these up anew under a filter.
_SUMMED = ("samples", "own_lat_total", "own_lat_share", "cause")
# A row's other names are those of its hottest instruction, which a filter may change.
_SAME_UNDER_A_FILTER = {
    By.LINE: ("user_line", "dso", "src_text"),
    By.SYM: ("function", "dso"),
    By.IP: ("user_line", "instruction", "dso", "field", "src_text"),
}
_ON_PHONES = ("own_lat_share", "cause", "kind", "text", "miss_rate", "peer_loads", "share", "op", "thread")
_ON_PAPER = ("field", "own_lat_share")


def table_html(card: Card) -> str:
    panel = card.panel
    columns = [column for column in panel.shown_fields if column.format is not HISTOGRAM]
    classes = [_classes(card, columns, column) for column in columns]
    headings = panel.headings
    lines = [f'<table class="{"listing" if headings else "ranked"}"><thead><tr>']
    lines += [_heading(column, own, not headings) for column, own in zip(columns, classes, strict=True)]
    lines.append("</tr></thead><tbody>")
    for index, (row, full, target) in enumerate(
        zip(panel.table.rows, card.full_rows, card.targets, strict=True)
    ):
        if headings:
            lines += [
                f'<tr class="source"><td colspan="{len(columns)}">{escape(text)}</td></tr>'
                for text in headings[index]
            ]
            is_hot = (row["own_lat_share"] or 0) >= _HOT_SHARE
            start = f'<tr id="{row_id(card.id, index)}"' + (' class="hot">' if is_hot else ">")
        else:
            start = "<tr>" if index < card.shown_rows else '<tr class="later">'
        cells = [
            _cell(column, own, row, full, target if column is columns[0] else None)
            for column, own in zip(columns, classes, strict=True)
        ]
        lines.append(f"{start}{''.join(cells)}</tr>")
    return "\n".join([*lines, "</tbody></table>"])


def _classes(card: Card, columns: list[ViewColumn], column: ViewColumn) -> str:
    """How it is written; `wide` or `medium` if it needs such a screen; `whole` if a filter leaves it unknown."""
    kind = column.format
    classes = ["bar" if kind is BAR else "number" if kind.numeric else "name" if kind.elastic else "word"]
    if kind is ADDRESS:
        classes = ["address"]
    if column.key == "src_text":
        classes.append("quote")
    if column is not columns[0] and not _is_on_phones(columns, column):
        is_minor = (column.spare > 1 or column.part) and column.key not in _ON_PAPER
        classes.append("wide" if is_minor else "medium")
    if card.by and column.key not in (*_SUMMED, *_SAME_UNDER_A_FILTER[card.by]):
        classes.append("whole")
    return " ".join(classes)


def _is_on_phones(columns: list[ViewColumn], column: ViewColumn) -> bool:
    """Beside the first column go the main figures, and what else names the row."""
    if column.format is BAR:
        return False
    if column.key in _ON_PHONES or column.leads or column.title in ("Caller", "Top function"):
        return True
    return column.key in ("field", "tlb_misses") and not any(
        own.key in ("text", "op", "samples") for own in columns
    )


def _heading(column: ViewColumn, classes: str, can_sort: bool) -> str:
    # Beside cache lines, a plain "Line" could be either.
    title = escape("Source line" if column.title == "Line" else column.title)
    text = f'<button type="button">{title}</button>' if title and can_sort else title
    key = "bar" if column.format is BAR else column.key
    hint = f' title="{escape(column.hint)}"' if column.hint else ""
    return f'<th scope="col" class="{classes}" data-column="{key}"{hint}>{text}</th>'


def _cell(column: ViewColumn, classes: str, row: Row, full: Row, target: str | None) -> str:
    value, kind = column.value(row), column.format
    if kind is BAR:
        return f'<td class="{classes}"><i style="width:{100 * (value or 0):.1f}%"></i></td>'
    text, more = column.text(row), ""
    if value is None or value == []:
        classes += " absent"
    elif kind.elastic and (whole := column.text(full)) != text:
        more = f' title="{escape(whole if len(whole) <= _LONGEST_TOOLTIP else whole[:_LONGEST_TOOLTIP] + "...")}"'
    elif kind.numeric and kind not in (COUNT, ID):
        more = f' data-key="{value}"'
    text = escape(text)
    if value and column.key in ("cause", "kind"):
        text = f'<span class="tag {escape(value)}">{text}</span>'
    if target:
        text = f'<a href="#{target}">{text}</a>'
    elif kind.elastic:
        text = f"<span>{text}</span>"
    return f'<td class="{classes}"{more}>{text}</td>'
