"""Finds the branches that are often mispredicted. No record holds the penalty, so none is given."""

import numpy as np

from perfspe.analysis.explain import rules
from perfspe.analysis.explain.diagnosis import Diagnosis, Suspect
from perfspe.analysis.metrics import METRIC, OPERATIONS
from perfspe.analysis.tables import ranked
from perfspe.analysis.views.code import CodeProfile
from perfspe.columns.table import Table

_MISPREDICTED = METRIC["mispredicted"]


def branch_diagnoses(code: CodeProfile) -> list[Diagnosis]:
    profile, basis, outcomes = code.profile, code.basis, code.profile.outcomes()
    missed = profile.by_item("samples", basis.counted(_MISPREDICTED, outcomes))
    judged = profile.by_item("samples", basis.base(_MISPREDICTED, outcomes))
    operations = profile.by_item("samples", basis.counted(OPERATIONS, outcomes)).sum()
    knows_rate, whole = basis.knows_rate(_MISPREDICTED), int(missed.sum())
    stands_out = missed >= max(rules.FEWEST_SAMPLES, rules.MISPREDICT_SHARE * whole)
    if knows_rate:
        stands_out &= missed >= rules.MISPREDICT_RATE * judged
    if basis.knows_total(OPERATIONS):
        stands_out &= 1000 * missed >= rules.MISPREDICTS_PER_1000_OPS * operations
    chosen = ranked(int(np.count_nonzero(stands_out)), missed * stands_out, *profile.items.tie_breakers())
    return [
        Diagnosis(
            rules.Problem.UNPREDICTABLE_BRANCH,
            int(missed[item]) / whole,
            int(missed[item]),
            row["function"],
            [Suspect.of(row)],
            miss_rate=float(missed[item] / judged[item]) if knows_rate else None,
        )
        for item, row in zip(chosen.tolist(), Table(code.instructions.describe(chosen)).rows, strict=True)
    ]
