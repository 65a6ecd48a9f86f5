"""One capture's counts for each function."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.diff.names import UNNAMED, Function, stable_function
from perfspe.analysis.summary import Summary, summarize
from perfspe.arrays import Column
from perfspe.capture.scan import Scan
from perfspe.errors import MissingDataError
from perfspe.locate.locations import NO_SYMBOL
from perfspe.locate.locator import Locator
from perfspe.spe.events import EVENT
from perfspe.spe.operations import Class
from perfspe.spe.packets import Slot

_MISSES = ("l1d-miss", "llc-miss", "tlb-miss")
_CACHE_EVENTS = sum(EVENT[name] for name in (*_MISSES, "l1d-access", "llc-access", "tlb-access"))
_COUNTS = ("samples", "timed", "cycles", "accesses", *_MISSES, "branches", "mispredict")
_LATENCIES = np.arange(1 << 16)
# Latencies that agree in their six leading bits share a bin, so that each is known to within 3%.
_DROPPED_BITS = np.maximum(np.frexp(_LATENCIES)[1] - 6, 0)
_BIN_OF_LATENCY = _LATENCIES >> _DROPPED_BITS << _DROPPED_BITS


@dataclass(frozen=True)
class FunctionProfile:
    """A row for each function and bin of latencies. Several rows can have the same of both."""

    summary: Summary
    functions: list[Function]
    function: Column
    """Indexes into `functions`."""
    latency_bin: Column
    """The lowest latency of the bin."""
    counts: dict[str, Column]

    def samples_by_function(self) -> Counter[Function]:
        samples = Counter[Function]()
        totals = np.bincount(self.function, self.counts["samples"]).astype(np.int64).tolist()
        for function, count in zip(self.functions, totals, strict=True):
            samples[function] += count
        return samples


def function_profile(scan: Scan) -> FunctionProfile:
    scan.require_spe()
    groups = GroupBy(2)
    for rows in scan.records(ordered=False):
        spe, where = rows.spe, rows.location
        has_events = spe.has(Slot.EVENTS)
        is_branch = spe.is_a(Class.BRANCH) & has_events
        is_access = spe.is_a(Class.LOAD) | spe.is_a(Class.STORE) | (spe.events & _CACHE_EVENTS != 0)
        groups.add(
            [np.where(where.symbol == NO_SYMBOL, ~where.dso, where.symbol), _BIN_OF_LATENCY[spe.lat]],
            (),
            samples=1,
            timed=spe.has(Slot.TOTAL),
            cycles=spe.lat,
            accesses=is_access & has_events,
            branches=is_branch,
            mispredict=is_branch & spe.event("mispredict"),
            **{name: spe.event(name) for name in _MISSES},
        )
    if not len(groups):
        raise MissingDataError(f"{scan.file.name} has no SPE records to compare, or none passes the filters")
    keys, function = np.unique(groups.key(0), return_inverse=True)
    functions = [_function(scan.machine.locator, key) for key in keys.tolist()]
    counts = {name: groups.sum(name) for name in _COUNTS}
    return FunctionProfile(summarize(scan), functions, function, groups.key(1), counts)


def _function(locator: Locator, key: int) -> Function:
    """A key is a symbol, or the complement of the dso for code that has none."""
    dso, name = (~key, UNNAMED) if key < 0 else (key >> 32, locator.symbol_name(key))
    return stable_function(locator.dsos[dso].short_name, name)
