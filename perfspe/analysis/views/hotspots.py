"""Instructions, functions, binaries or source lines, ranked by total latency."""

from enum import StrEnum

import numpy as np

from perfspe.analysis.aggregates.profile import Outcomes
from perfspe.analysis.causes import causes
from perfspe.analysis.views.code import Code, Ranking
from perfspe.analysis.views.table import Table, rows_of
from perfspe.arrays import Column
from perfspe.columns.numbering import Catalog
from perfspe.symbols import Frames

_NO_LATENCY = "No record has a latency counter, so the order is by samples; perfspe dump shows the packets."
_NO_LINES = "No source lines were found, so these are functions; build with -g, or give --symfs."


class By(StrEnum):
    IP = "ip"
    SYM = "sym"
    DSO = "dso"
    SRCLINE = "srcline"


def hotspots(code: Code, by: By, top: int | None) -> Table:
    keys = _keys(code, by)
    ranking = Ranking(code, top, *keys)
    outcomes = Outcomes(code.profile, ranking.row_of, len(ranking.hottest))
    rows = rows_of(
        code.instructions.describe(ranking.hottest)
        | outcomes.latency()
        | outcomes.split()
        | outcomes.misses()
        | outcomes.main_source()
        | {"cause": causes(outcomes)}
    )
    if rows and rows[0]["lat_total"] is None:
        return Table(rows, ranking.count, _NO_LATENCY)
    return Table(rows, ranking.count, _NO_LINES if rows and by == By.SRCLINE and not keys[0].any() else None)


def _keys(code: Code, by: By) -> list[Column]:
    instructions = code.instructions
    if by == By.IP:
        return []
    if by == By.DSO:
        return [instructions.dso]
    if by == By.SYM:
        return [instructions.dso, instructions.symbols]
    catalog: Catalog[Frames] = Catalog(())
    found = instructions.locator.frames(instructions.dso, instructions.offset)
    lines = np.array([catalog.number(frames[:1]) for frames in found], np.int64)
    return [lines, instructions.dso, np.where(lines, 0, instructions.symbols)]
