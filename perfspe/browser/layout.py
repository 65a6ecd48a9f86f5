"""Chooses the columns that fit the terminal, and their widths."""

from collections.abc import Sequence

from perfspe.browser.sheet import SheetColumn

GAP = 2
_NARROWEST_NAME = 14


def fitted(columns: Sequence[SheetColumn], skipped: int, room: int) -> dict[int, int]:
    """The width of each column that is shown: the first, and after `skipped` others as many as fit.

    Numbers are shown whole or not at all. Names may be cut, and share the room that is left.
    """
    widths: dict[int, int] = {}
    spare = room + GAP
    for index in (0, *range(1 + skipped, len(columns))):
        column = columns[index]
        # The first column says what the row is, so it gets more.
        enough = max(room // (4 if index else 3), _NARROWEST_NAME)
        width = min(column.width, enough) if column.is_elastic else column.width
        if (column.is_elastic and spare - GAP >= _NARROWEST_NAME) or (column.is_chart and len(widths) == 1):
            width = max(min(width, spare - GAP), 0)
        if len(widths) > 1 and width + GAP > spare:
            break
        widths[index] = width
        spare -= width + GAP
    while spare > 0 and (cut := [index for index in widths if widths[index] < columns[index].width]):
        widths[min(cut, key=widths.__getitem__)] += 1
        spare -= 1
    return widths
