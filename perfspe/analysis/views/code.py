"""The profile of every sampled instruction, which `hotspots`, `branches` and `annotate` read."""

from functools import partial

from perfspe.analysis.aggregates.profile import Profile
from perfspe.analysis.instructions import INSTRUCTION_KEYS, Instructions, instruction_keys
from perfspe.analysis.metrics import Basis
from perfspe.analysis.passes import Passes, filled
from perfspe.capture.scan import Scan
from perfspe.columns.batch import lazy
from perfspe.samples.rows import SpeRows


class Code:
    """Read `instructions` and `basis` after the pass."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self.profile = Profile(*INSTRUCTION_KEYS)

    def add(self, rows: SpeRows) -> None:
        self.profile.add(rows, *instruction_keys(rows))

    def merge(self, other: "Code") -> None:
        self.profile.merge(other.profile)

    @lazy
    def instructions(self) -> Instructions:
        return Instructions(self.scan.machine.locator, self.profile.items)

    @lazy
    def basis(self) -> Basis:
        return Basis.of(self.scan)


def profile_code(scan: Scan) -> Passes[Code]:
    return filled(partial(Code, scan))
