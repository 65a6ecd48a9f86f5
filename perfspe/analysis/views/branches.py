"""Branch sites ranked by mispredictions, and where the indirect ones went."""

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.aggregates.instructions import Instructions
from perfspe.analysis.aggregates.profile import Outcomes
from perfspe.analysis.passes import Passes, refuse
from perfspe.analysis.views.code import Code
from perfspe.analysis.views.table import (
    Columns,
    Table,
    heaviest_in_each,
    known,
    nest,
    positions,
    ranked,
    ratio,
    rows_of,
    sum_by,
)
from perfspe.arrays import Column
from perfspe.capture.scan import Scan
from perfspe.columns.numbering import per_distinct
from perfspe.samples.rows import SpeRows
from perfspe.spe.operations import Class, operation
from perfspe.spe.packets import Slot

_NO_BRANCHES = "no branches; record with: perf record -e arm_spe/branch_filter=1/, or with no filter"
_NO_EVENTS = "No branch has an events packet, so the order is by samples; perfspe dump shows the packets."


class _Branches:
    def __init__(self, scan: Scan) -> None:
        self.sites = Code(scan)
        self._targets = Instructions(scan.machine.locator)
        self._jumps = GroupBy(2)
        self._is_indirect = per_distinct(lambda code: "indirect" in operation(code).flags, 1, np.bool_)

    def add(self, rows: SpeRows) -> None:
        if not len(rows := rows.where(rows.spe.is_a(Class.BRANCH))):
            return
        sites, spe = self.sites.instructions.number(rows), rows.spe
        self.sites.profile.add(sites, rows)
        jumped = self._is_indirect(spe.op) & spe.has(Slot.TARGET) & ~spe.event("not-taken")
        if len(rows := rows.where(jumped)):
            self._jumps.add(
                [sites[jumped], self._targets.number(rows, rows.locate(rows.spe.target))],
                samples=1,
                judged=rows.spe.has(Slot.EVENTS),
                mispredicted=rows.spe.event("mispredict"),
            )

    def targets(self, row_of: Column, count: int, most: int | None) -> Columns:
        jumps = np.flatnonzero(row_of.take(self._jumps.key(0)) >= 0)
        rows, samples = row_of.take(self._jumps.key(0)[jumps]), self._jumps.sum("samples")[jumps]
        shown = heaviest_in_each(rows, most, samples)
        judged, missed = (self._jumps.sum(name)[jumps[shown]] for name in ("judged", "mispredicted"))
        columns = self._targets.describe(self._jumps.key(1)[jumps[shown]]) | {
            "samples": samples[shown].tolist(),
            "share": ratio(samples[shown], sum_by(rows, samples, count)[rows[shown]]),
            "mispredicted": known(missed, judged),
        }
        return {
            "target_count": np.bincount(rows, minlength=count).tolist(),
            "targets": nest(rows[shown], rows_of(columns), count),
        }


def branches(scan: Scan, top: int | None, most_targets: int | None = None) -> Passes[Table]:
    found = _Branches(scan)
    yield found.add
    code, count = found.sites, len(found.sites.instructions)
    if not count:
        refuse(scan, Slot.TARGET, _NO_BRANCHES)
    every = Outcomes(code.profile, np.arange(count), count)
    chosen = ranked(top, every.tally(every.event("mispredict")), every.total(every.samples))
    row_of = positions(chosen, count)
    outcomes = Outcomes(code.profile, row_of, len(chosen))
    commonest = outcomes.op[heaviest_in_each(outcomes.row, 1, outcomes.samples)]
    columns = (
        code.instructions.describe(chosen)
        | {"type": [_type_name(op) for op in commonest.tolist()]}
        | outcomes.latency()
        | outcomes.branching()
        | found.targets(row_of, len(chosen), most_targets)
    )
    return Table(rows_of(columns), count, _NO_EVENTS if count and not every.has(Slot.EVENTS).any() else None)


def _type_name(code: int) -> str:
    name = operation(code).name.removeprefix("branch").removeprefix("-")
    return name.replace("return-indirect", "return") or "direct"
