"""The profile of every sampled instruction, which `hotspots`, `branches` and `annotate` read."""

import numpy as np

from perfspe.analysis.aggregates.instructions import Instructions
from perfspe.analysis.aggregates.profile import Profile
from perfspe.analysis.passes import Passes
from perfspe.analysis.views.table import heaviest_in_each, positions, ranked, sum_by
from perfspe.arrays import Column
from perfspe.capture.scan import Scan
from perfspe.columns.batch import lazy
from perfspe.columns.numbering import Numbering
from perfspe.samples.rows import SpeRows


class Code:
    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self.instructions = Instructions(scan.machine.locator)
        self.profile = Profile(scan.machine)

    def add(self, rows: SpeRows) -> None:
        self.profile.add(self.instructions.number(rows), rows)

    @lazy
    def weights(self) -> tuple[Column, Column]:
        """Each instruction's total latency and samples. Read it after the pass."""
        return self.profile.weights(len(self.instructions))


class Ranking:
    """The `top` groups of instructions with the most latency; instructions with equal keys are a group."""

    def __init__(self, code: Code, top: int | None, *keys: Column) -> None:
        groups = Numbering(len(keys)).number(*keys) if keys else np.arange(len(code.instructions))
        self.count = int(groups.max(initial=-1)) + 1
        chosen = ranked(top, *(sum_by(groups, weight, self.count) for weight in code.weights))
        self.row_of: Column = positions(chosen, self.count).take(groups)
        """Each instruction's row, or -1."""
        members = np.flatnonzero(self.row_of >= 0)
        weights = (weight[members] for weight in code.weights)
        self.hottest: Column = members[heaviest_in_each(self.row_of[members], 1, *weights)]
        """Each row's hottest instruction."""


def profile_code(scan: Scan) -> Passes[Code]:
    code = Code(scan)
    yield code.add
    return code
