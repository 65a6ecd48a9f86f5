"""Instructions, functions, binaries or source lines, ranked by latency."""

from enum import StrEnum

import numpy as np

from perfspe.analysis.causes import cause
from perfspe.analysis.ranking import Order, Ranking, latency_note
from perfspe.analysis.tables import joined_notes
from perfspe.analysis.views.code import Code
from perfspe.arrays import Column
from perfspe.columns.table import Table

_NO_LINES = (
    "No source lines were found, so these are functions; perfspe info says what is missing, such as -g."
)


class By(StrEnum):
    IP = "ip"
    SYM = "sym"
    DSO = "dso"
    SRCLINE = "srcline"


def hotspots(code: Code, by: By, top: int | None, order: Order = Order.OWN) -> Table:
    keys = _keys(code, by)
    ranking = Ranking(code.profile, top, order, *keys)
    figures = ranking.figures(code.basis)
    columns = (
        code.instructions.describe(ranking.hottest)
        | figures.latency()
        | figures.split()
        | figures.misses()
        | figures.branching()
        | figures.per_thousand()
        | figures.main_source()
        | cause(figures)
        | figures.estimates()
    )
    lacks_lines = ranking.count and by == By.SRCLINE and not keys[0].any()
    return Table(
        columns, ranking.count, joined_notes(latency_note(code.profile), _NO_LINES if lacks_lines else None)
    )


def _keys(code: Code, by: By) -> list[Column]:
    instructions = code.instructions
    if by == By.IP:
        return []
    if by == By.DSO:
        return [instructions.dso]
    if by == By.SYM:
        return [instructions.dso, instructions.functions]
    found = [
        line[:2] if line else ("", 0)
        for line in instructions.locator.lines(instructions.dso, instructions.offset)
    ]
    ranks = {line: rank for rank, line in enumerate(sorted({("", 0), *found}))}
    lines = np.array([ranks[line] for line in found], np.int64)
    return [lines, instructions.dso, np.where(lines, 0, instructions.functions)]
