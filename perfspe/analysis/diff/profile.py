"""One capture's profile by function."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from perfspe.analysis.aggregates.profile import Profile
from perfspe.analysis.diff.names import UNNAMED, Function, stable_function
from perfspe.analysis.metrics import Basis
from perfspe.analysis.passes import Passes, filled
from perfspe.analysis.summary import Summary, summarize
from perfspe.capture.health import why_absent
from perfspe.capture.scan import Scan
from perfspe.errors import MissingDataError
from perfspe.locate.locations import NO_SYMBOL
from perfspe.locate.locator import Locator
from perfspe.samples.rows import SpeRows


@dataclass(frozen=True)
class FunctionProfile:
    summary: Summary
    basis: Basis
    profile: Profile
    functions: list[Function]
    """Of each item. Several can have the same."""

    def samples_by_function(self) -> Counter[Function]:
        samples = Counter[Function]()
        for function, count in sorted(
            zip(self.functions, self.profile.by_item("samples").tolist(), strict=True)
        ):
            samples[function] += count
        return samples


class _Functions:
    def __init__(self) -> None:
        self.profile = Profile("function", distributions=["lat"])

    def add(self, rows: SpeRows) -> None:
        where = rows.location
        self.profile.add(rows, [np.where(where.function == NO_SYMBOL, ~where.dso, where.function)])

    def merge(self, other: "_Functions") -> None:
        self.profile.merge(other.profile)


def function_profile(scan: Scan) -> Passes[FunctionProfile]:
    profile = (yield from filled(_Functions)).profile
    if not len(profile):
        raise MissingDataError(f"{scan.file.name} has no SPE records to compare; {why_absent(scan)}")
    functions = [_function(scan.machine.locator, key) for key in profile.items.key("function").tolist()]
    return FunctionProfile(summarize(scan), Basis.of(scan), profile, functions)


def _function(locator: Locator, key: int) -> Function:
    """A key is a function, or the complement of the dso for code that lies in none."""
    dso = locator.dsos[~key if key < 0 else key >> 32]
    if key >= 0 and locator.has_symbol(key):
        return stable_function(dso.short_name, locator.symbol_name(key))
    unnamed = stable_function(dso.short_name, UNNAMED)
    return (
        unnamed if key < 0 else unnamed._replace(place=locator.function_name(key), build_id=dso.id.build_id)
    )
