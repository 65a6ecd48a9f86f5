"""`--fail-if`: which regressions fail a build."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from perfspe.analysis.diff.compare import Change, Comparison, FunctionChanges
from perfspe.analysis.diff.measures import MEASURES, SHARE, Measure, Scale
from perfspe.analysis.diff.names import Function
from perfspe.analysis.summary import Summary
from perfspe.capture.sampling import terms_text
from perfspe.errors import MissingDataError, OptionError

# A rate can also go by the name of its event, as in the other commands.
_BY_NAME = {measure.name: measure for measure in MEASURES}
_BY_NAME |= {name.replace("l1-", "l1d-"): measure for name, measure in _BY_NAME.items()}


class Gate(NamedTuple):
    """A limit on a rise: in percent of the old value if `is_relative`, else in the metric's own unit."""

    measure: Measure
    limit: float
    is_relative: bool

    @classmethod
    def parse(cls, text: str) -> "Gate":
        match = re.fullmatch(r"\s*([\w-]+)\s*>\s*\+?(\d{1,15}(?:\.\d*)?|\.\d+)\s*(%?)\s*", text)
        names = ", ".join(measure.name for measure in MEASURES)
        if not match:
            form = "write METRIC>LIMIT in quotes, such as 'total-ops>10%' or 'share>2'"
            raise OptionError(f"--fail-if: cannot read {text!r}; {form}; the metrics are: {names}")
        if not (measure := _BY_NAME.get(match[1].lower().replace("_", "-"))):
            raise OptionError(f"--fail-if: unknown metric {match[1]!r}; choose from: {names}")
        return cls(measure, float(match[2]), bool(match[3]))

    def __str__(self) -> str:
        return f"{self.measure.name}>{self.limit:.15g}{'%' * self.is_relative}"

    def is_broken_by(self, change: Change) -> bool:
        rise = change.percent if self.is_relative else change.difference
        # A rise from 0 has no percentage, and exceeds any.
        return change.is_regression and (rise is None or rise > self.limit)


class Failure(NamedTuple):
    rule: Gate
    function: Function
    change: Change


def failures(comparison: Comparison, rules: Sequence[Gate]) -> list[Failure]:
    if rules and (mismatch := filter_mismatch(comparison)):
        raise MissingDataError(f"--fail-if cannot judge: {mismatch}; record both with the same filters")
    for rule in rules:
        overall = comparison.total.of(rule.measure)
        # A gate that can see nothing must not pass.
        if overall.difference is None:
            summary = comparison.old if overall.old is None else comparison.new
            raise MissingDataError(f"--fail-if {rule}: {summary.file} {_why_unknown(summary, rule.measure)}")
    return [
        Failure(rule, row.function, row.of(rule.measure))
        for rule in dict.fromkeys(rules)
        for row in (comparison.total, *comparison.rows)
        if rule.is_broken_by(row.of(rule.measure)) and not _only_moved(comparison, row, rule.measure)
    ]


def filter_mismatch(comparison: Comparison) -> str | None:
    old, new = comparison.old, comparison.new
    if old.filters == new.filters:
        return None
    had, has = (terms_text(summary.filters) or "no filters" for summary in (old, new))
    return f"{old.file} was recorded with {had}, but {new.file} with {has}"


def _why_unknown(summary: Summary, measure: Measure) -> str:
    if measure.scale == Scale.TOTAL and summary.effective_period is None:
        return "does not state one sampling period, so its totals are unknown"
    if summary.filters:
        return f"cannot tell {measure.name} under {terms_text(summary.filters)}; record without that filter"
    return f"has no samples for {measure.name}; perfspe info shows what its records hold"


def _only_moved(comparison: Comparison, row: FunctionChanges, measure: Measure) -> bool:
    """A new function's totals rise from nothing. Unless the whole rose too, it only took work over."""
    is_new = not row.of(SHARE).old_count
    return measure.scale == Scale.TOTAL and is_new and not comparison.total.of(measure).is_regression
