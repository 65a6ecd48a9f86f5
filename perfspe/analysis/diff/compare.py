"""The change in each metric of each function, and whether it exceeds the sampling noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perfspe.analysis.diff.measures import LATENCY, MEASURES, SHARE, Measure, Scale
from perfspe.analysis.diff.names import Function, matcher
from perfspe.analysis.diff.profile import FunctionProfile
from perfspe.analysis.diff.significance import (
    FALSE_ALARMS,
    TAIL_CAPS,
    latency_scores,
    p_values,
    rate_scores,
    total_scores,
)
from perfspe.analysis.figures import Figures
from perfspe.analysis.summary import Summary
from perfspe.analysis.tables import numbers
from perfspe.arrays import Column
from perfspe.columns.numbering import Catalog
from perfspe.spe.packets import Slot

EVERYTHING = Function("", "[all]")
_FEWEST_TESTED = 10
_BIN_BITS = 16
# Latencies that agree in this many leading bits share a bin, so that each is known to within 3%.
_LEADING_BITS = 6


class Change(NamedTuple):
    """A value is None where it has no samples. The counts are the samples behind the values."""

    measure: Measure
    old: float | None
    new: float | None
    old_count: int
    new_count: int
    p_value: float

    @property
    def difference(self) -> float | None:
        return None if self.old is None or self.new is None else self.new - self.old

    @property
    def percent(self) -> float | None:
        """The difference relative to the old value, unless that is 0."""
        return 100 * (self.new / self.old - 1) if self.old and self.new is not None else None

    @property
    def is_significant(self) -> bool:
        return self.p_value < FALSE_ALARMS

    @property
    def is_regression(self) -> bool:
        return self.is_significant and (self.difference or 0) > 0


class FunctionChanges(NamedTuple):
    function: Function
    changes: tuple[Change, ...]
    """One for each of `MEASURES`."""

    def of(self, measure: Measure) -> Change:
        return self.changes[MEASURES.index(measure)]

    @property
    def is_significant(self) -> bool:
        return any(change.is_significant for change in self.changes)


@dataclass(frozen=True)
class Comparison:
    old: Summary
    new: Summary
    total: FunctionChanges
    rows: list[FunctionChanges]
    """Those that got worse, then those that got better, then the rest; each group by share."""
    tests: int
    untested: frozenset[Measure]
    """Those for which no row had enough samples."""


class _Side:
    """A capture's counts by common row. Row 0 is everything."""

    def __init__(self, found: FunctionProfile, row_of: Column, rows: int) -> None:
        self.basis = found.basis
        self._figures = Figures(found.profile, found.basis, row_of, rows)
        latencies = self._figures.distributions("lat")
        dropped = np.maximum(np.frexp(latencies.cycles)[1] - _LEADING_BITS, 0)
        bins = latencies.cycles >> dropped << dropped
        self.bins = np.concatenate([bins, latencies.rows << _BIN_BITS | bins])
        self.timed, self.cycles = (
            np.tile(latencies.samples, 2),
            np.tile(latencies.samples * latencies.cycles, 2),
        )
        self.fractions = {measure: self._fraction(measure) for measure in MEASURES}

    def _fraction(self, measure: Measure) -> tuple[Column, Column]:
        """The count and what it is out of. Where the measure is unknown, that is 0."""
        figures, metric = self._figures, measure.metric
        if measure.scale == Scale.TOTAL and metric:
            is_known = self.basis.sampling.period and self.basis.knows_total(metric)
            return _with_sum(figures.counted(metric)), np.full(figures.count, float(bool(is_known)))
        if metric:
            base = figures.base(metric) * self.basis.knows_rate(metric)
            return _with_sum(figures.counted(metric)), _with_sum(base)
        if measure == LATENCY:
            return _with_sum(figures.total(figures.lat)), _with_sum(
                figures.tally(figures.outcomes.has(Slot.TOTAL))
            )
        samples = _with_sum(figures.total(figures.samples))
        return samples, np.full(figures.count, samples[0])

    def values(self, measure: Measure) -> Column:
        part, base = self.fractions[measure]
        if measure.scale == Scale.TOTAL:
            return (part * (period.likely if (period := self.basis.sampling.period) else 0)).round()
        return part * (100 if measure.scale == Scale.PERCENT else 1) / np.maximum(base, 1)

    def figures(self, measure: Measure, rows: Column) -> tuple[Sequence[float | None], list[int]]:
        part, base = self.fractions[measure]
        behind = part if measure == SHARE or measure.scale == Scale.TOTAL else base
        return numbers(self.values(measure)[rows], base[rows]).items, behind[rows].astype(np.int64).tolist()


def _with_sum(counts: Column) -> Column:
    return np.append(counts.sum(), counts[1:]).astype(np.float64)


def compare(old_profile: FunctionProfile, new_profile: FunctionProfile, least_share: float = 0) -> Comparison:
    """Leaves out functions that have less than `least_share` percent of the samples in both captures."""
    profiles, catalog = (old_profile, new_profile), Catalog(EVERYTHING)
    common = matcher(*(profile.samples_by_function() for profile in profiles))
    rows_of = [np.array([catalog.number(common(own)) for own in profile.functions]) for profile in profiles]
    old, new = (_Side(*own, len(catalog.values)) for own in zip(profiles, rows_of, strict=True))
    kept = np.flatnonzero(np.maximum(old.values(SHARE), new.values(SHARE)) >= least_share)
    # A test with too few samples to succeed would only make the others stricter.
    tested = {measure: _is_testable(measure, old, new)[kept] for measure in MEASURES}
    tests = sum(int(own.sum()) for own in tested.values())
    columns = []
    for measure in MEASURES:
        # Latency takes the best of several scores, and so has that many chances to be marked by luck.
        tries = len(TAIL_CAPS) if measure == LATENCY else 1
        chances = p_values(_scores(measure, old, new)[kept], tests * tries)
        (was, was_of), (now, now_of) = old.figures(measure, kept), new.figures(measure, kept)
        figures = zip(was, now, was_of, now_of, np.where(tested[measure], chances, 1.0).tolist(), strict=True)
        columns.append([Change(measure, *own) for own in figures])
    functions = [catalog.values[number] for number in kept.tolist()]
    total, *rows = map(FunctionChanges, functions, zip(*columns, strict=True))
    untested = frozenset(measure for measure, own in tested.items() if not own.any())
    return Comparison(
        old_profile.summary, new_profile.summary, total, sorted(rows, key=_rank), tests, untested
    )


def _is_testable(measure: Measure, old: _Side, new: _Side) -> Column:
    (old_part, old_base), (new_part, new_base) = old.fractions[measure], new.fractions[measure]
    events = old_base + new_base if measure == LATENCY else old_part + new_part
    return (old_base > 0) & (new_base > 0) & (events >= _FEWEST_TESTED)


def _scores(measure: Measure, old: _Side, new: _Side) -> Column:
    if measure == LATENCY:
        return _latency_scores(old, new)
    if measure.scale != Scale.TOTAL:
        return rate_scores(*old.fractions[measure], *new.fractions[measure])
    was, now = old.fractions[measure][0], new.fractions[measure][0]
    old_period, new_period = old.basis.sampling.period, new.basis.sampling.period
    if not old_period or not new_period:
        return np.zeros(len(was))
    # A change counts only if it holds whichever way the periods turned out.
    scores = np.stack(
        [total_scores(was, now, *periods) for periods in zip(old_period, new_period, strict=True)]
    )
    return np.clip(0, scores.min(axis=0), scores.max(axis=0))


def _latency_scores(old: _Side, new: _Side) -> Column:
    """The best score that agrees with the direction in which the mean moved."""
    bins, where = np.unique(np.concatenate([old.bins, new.bins]), return_inverse=True)
    was = np.bincount(where[: len(old.bins)], old.timed, len(bins))
    now = np.bincount(where[len(old.bins) :], new.timed, len(bins))
    latency = np.bincount(where, np.concatenate([old.cycles, new.cycles])) / np.maximum(was + now, 1)
    direction = np.sign(new.values(LATENCY) - old.values(LATENCY))
    scores = latency_scores(bins >> _BIN_BITS, latency, was, now, len(direction))
    return (np.stack(scores) * direction).max(axis=0, initial=0)


def _rank(row: FunctionChanges) -> tuple[bool, bool, bool, float, Function]:
    # A share moves whenever other functions do, so it decides only where the totals are unknown.
    has_totals = row.changes[0].difference is not None
    moved = [own for own in row.changes if own.is_significant and not (has_totals and own.measure == SHARE)]
    worse = [change.measure.scale for change in moved if change.is_regression]
    share = max(row.of(SHARE).old or 0, row.of(SHARE).new or 0)
    return Scale.TOTAL not in worse, not worse, not moved, -share, row.function
