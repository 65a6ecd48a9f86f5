"""The change in each metric of each function, and whether it exceeds the sampling noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perfspe.analysis.diff.metrics import LATENCY, METRICS, SHARE, Metric
from perfspe.analysis.diff.names import Function, matcher
from perfspe.analysis.diff.profile import FunctionProfile
from perfspe.analysis.diff.significance import FALSE_ALARMS, TAIL_CAPS, latency_scores, p_values, rate_scores
from perfspe.analysis.summary import Summary
from perfspe.arrays import Column
from perfspe.columns.numbering import Catalog

EVERYTHING = Function("", "[all]")
_FEWEST_TESTED = 10
_BIN_BITS = 16


class Change(NamedTuple):
    """A value is None where it has no samples. The counts are the samples behind the values."""

    metric: Metric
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


class Row(NamedTuple):
    function: Function
    changes: tuple[Change, ...]
    """One for each of `METRICS`."""

    @property
    def is_significant(self) -> bool:
        return any(change.is_significant for change in self.changes)


@dataclass(frozen=True)
class Comparison:
    old: Summary
    new: Summary
    total: Row
    rows: list[Row]
    """Those that got worse, then those that got better, then the rest; each group by share."""
    tests: int
    untested: frozenset[Metric]
    """The metrics for which no row had enough samples."""


class _Side:
    """A capture's counts by common row. Row 0 is everything, so each of the profile's rows counts twice."""

    def __init__(self, profile: FunctionProfile, row_of_function: Column, rows: int) -> None:
        owners = np.concatenate([np.zeros_like(profile.function), row_of_function[profile.function]])
        self.counts = {
            name: np.bincount(owners, np.tile(own, 2), rows) for name, own in profile.counts.items()
        }
        self.counts["everything"] = np.full(rows, self.counts["samples"][0])
        self.bins = owners << _BIN_BITS | np.tile(profile.latency_bin, 2)
        self.timed, self.cycles = np.tile(profile.counts["timed"], 2), np.tile(profile.counts["cycles"], 2)

    def fraction(self, metric: Metric) -> tuple[Column, Column]:
        return self.counts[metric.part], self.counts[metric.base]

    def values(self, metric: Metric) -> Column:
        part, base = self.fraction(metric)
        return part * (100 if metric.is_percentage else 1) / np.maximum(base, 1)

    def figures(self, metric: Metric, rows: Column) -> tuple[list[float | None], list[int]]:
        part, base = self.fraction(metric)
        values = np.where(base > 0, self.values(metric).astype(object), None)  # type: ignore[call-overload]
        return values[rows].tolist(), (part if metric == SHARE else base)[rows].astype(np.int64).tolist()


def compare(old_profile: FunctionProfile, new_profile: FunctionProfile, least_share: float = 0) -> Comparison:
    """Leaves out functions that have less than `least_share` percent of the samples in both captures."""
    profiles, catalog = (old_profile, new_profile), Catalog(EVERYTHING)
    common = matcher(*(profile.samples_by_function() for profile in profiles))
    numbers = [np.array([catalog.number(common(own)) for own in profile.functions]) for profile in profiles]
    old, new = (_Side(*own, len(catalog.values)) for own in zip(profiles, numbers, strict=True))
    kept = np.flatnonzero(np.maximum(old.values(SHARE), new.values(SHARE)) >= least_share)
    # A test with too few samples to succeed would only make the others stricter.
    tested = {metric: _is_testable(metric, old, new)[kept] for metric in METRICS}
    tests = sum(int(own.sum()) for own in tested.values())
    columns = []
    for metric in METRICS:
        scores = (
            _latency_scores(old, new)
            if metric == LATENCY
            else rate_scores(*old.fraction(metric), *new.fraction(metric))
        )
        chances = p_values(scores[kept], tests * (len(TAIL_CAPS) if metric == LATENCY else 1))
        (was, was_of), (now, now_of) = old.figures(metric, kept), new.figures(metric, kept)
        figures = zip(was, now, was_of, now_of, np.where(tested[metric], chances, 1.0).tolist(), strict=True)
        columns.append([Change(metric, *own) for own in figures])
    total, *rows = map(Row, [catalog.values[number] for number in kept.tolist()], zip(*columns, strict=True))
    untested = frozenset(metric for metric, own in tested.items() if not own.any())
    return Comparison(
        old_profile.summary, new_profile.summary, total, sorted(rows, key=_rank), tests, untested
    )


def _is_testable(metric: Metric, old: _Side, new: _Side) -> Column:
    (old_part, old_base), (new_part, new_base) = old.fraction(metric), new.fraction(metric)
    events = old_base + new_base if metric == LATENCY else old_part + new_part
    return (old_base > 0) & (new_base > 0) & (events >= _FEWEST_TESTED)


def _latency_scores(old: _Side, new: _Side) -> Column:
    """The best score that agrees with the direction in which the mean moved."""
    bins, where = np.unique(np.concatenate([old.bins, new.bins]), return_inverse=True)
    was = np.bincount(where[: len(old.bins)], old.timed, len(bins))
    now = np.bincount(where[len(old.bins) :], new.timed, len(bins))
    latency = np.bincount(where, np.concatenate([old.cycles, new.cycles])) / np.maximum(was + now, 1)
    direction = np.sign(new.values(LATENCY) - old.values(LATENCY))
    return (np.stack(latency_scores(bins >> _BIN_BITS, latency, was, now)) * direction).max(axis=0, initial=0)


def _rank(row: Row) -> tuple[bool, bool, float, Function]:
    share, got_worse = row.changes[0], any(change.is_regression for change in row.changes)
    return not got_worse, not row.is_significant, -max(share.old or 0, share.new or 0), row.function
