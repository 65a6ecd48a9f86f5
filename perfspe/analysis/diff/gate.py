"""`--fail-if`: which regressions fail a build."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from perfspe.analysis.diff.compare import Change, Comparison
from perfspe.analysis.diff.metrics import METRICS, Metric
from perfspe.analysis.diff.names import Function
from perfspe.errors import MissingDataError, OptionError

# A rate can also go by the name of its event, as in the other commands.
_METRICS = {metric.name: metric for metric in METRICS} | {"l1d-miss": METRICS[2]}


class Gate(NamedTuple):
    """A limit on a rise: in percent of the old value if `is_relative`, else in the metric's own unit."""

    metric: Metric
    limit: float
    is_relative: bool

    @classmethod
    def parse(cls, text: str) -> "Gate":
        match = re.fullmatch(r"\s*([\w-]+)\s*>\s*\+?(\d{1,9}(?:\.\d*)?|\.\d+)\s*(%?)\s*", text)
        names = ", ".join(metric.name for metric in METRICS)
        if not match:
            form = "write METRIC>LIMIT in quotes, such as 'latency>10%' or 'share>2'"
            raise OptionError(f"--fail-if: cannot read {text!r}; {form}; the metrics are: {names}")
        if not (metric := _METRICS.get(match[1].lower().replace("_", "-"))):
            raise OptionError(f"--fail-if: unknown metric {match[1]!r}; choose from: {names}")
        return cls(metric, float(match[2]), bool(match[3]))

    def __str__(self) -> str:
        return f"{self.metric.name}>{self.limit:g}{'%' * self.is_relative}"

    def is_broken_by(self, change: Change) -> bool:
        rise = change.percent if self.is_relative else change.difference
        # A rise from 0 has no percentage, and exceeds any.
        return change.metric == self.metric and change.is_regression and (rise is None or rise > self.limit)


class Failure(NamedTuple):
    rule: Gate
    function: Function
    change: Change


def failures(comparison: Comparison, rules: Sequence[Gate]) -> list[Failure]:
    for rule in rules:
        overall = comparison.total.changes[METRICS.index(rule.metric)]
        # A gate that can see nothing must not pass.
        if overall.difference is None:
            file = (comparison.old if overall.old is None else comparison.new).file
            remedy = "record both captures with the same filters"
            raise MissingDataError(
                f"--fail-if {rule}: {file} has no samples for {rule.metric.name}; {remedy}"
            )
    return [
        Failure(rule, row.function, change)
        for rule in dict.fromkeys(rules)
        for row in (comparison.total, *comparison.rows)
        for change in row.changes
        if rule.is_broken_by(change)
    ]
