"""Finds the functions that wait for memory, and what they wait for."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.causes import CAUSES, cycles_by_cause, samples_by_cause
from perfspe.analysis.explain import rules
from perfspe.analysis.explain.diagnosis import Diagnosis, Suspect
from perfspe.analysis.explain.rules import Problem
from perfspe.analysis.figures import Figures
from perfspe.analysis.helpers import LikelyCallers, helpers_among, likely_callers
from perfspe.analysis.instructions import field_columns, touched_fields
from perfspe.analysis.passes import Passes
from perfspe.analysis.tables import ranked, sum_by
from perfspe.analysis.views.code import CodeProfile
from perfspe.arrays import Column
from perfspe.columns.table import Table

if TYPE_CHECKING:
    from perfspe.locate.data_fields import NamedField

    _Fields = list[NamedField | None]

_INSTRUCTIONS_EXAMINED = 16
_SUSPECT_SHARE = 0.15
# The 64-bit forms of LDR (unsigned offset), LDUR, LDR (register) and LDP, as mask and value.
_POINTER_LOADS = ((0xFFC0_0000, 0xF940_0000), (0xFFE0_0C00, 0xF840_0000), (0xFFE0_0C00, 0xF860_0800))
_POINTER_PAIR = (0xFFC0_0000, 0xA940_0000)


class _Stall(NamedTuple):
    """The instructions of a function, or of many, that one cause is charged to."""

    cause: str
    cycles: int
    samples: int
    hottest: Column
    spread_over: int | None


def _repeats(found: Diagnosis, costlier: list[Diagnosis]) -> bool:
    """Loads that often go far also hit a cache now and then, and a struct is split only once."""
    in_function = [own for own in costlier if own.function == found.function]
    if found.rule == Problem.SLOW_CACHE:
        return bool(in_function)
    return found.rule == Problem.SPLIT_FIELDS and any(
        own.rule == found.rule and own.suspects[0].type == found.suspects[0].type for own in in_function
    )


class Stalls:
    def __init__(self, code: CodeProfile) -> None:
        self._code, count = code, len(code.profile)
        figures = Figures(code.profile, code.basis, np.arange(count), count)
        self._cycles = dict(zip(CAUSES, cycles_by_cause(figures).T, strict=True))
        self._samples = dict(zip(CAUSES, samples_by_cause(figures).T, strict=True))
        self._own, self._waits = figures.total(figures.own_lat), figures.total(figures.issue_lat)
        self.whole = int(self._own.sum())
        self._function_of = GroupBy("dso", "function").add(
            [code.instructions.dso, code.instructions.functions]
        )

    def share_of(self, cause: str | None) -> float:
        return int(self._cycles[cause].sum()) / max(self.whole, 1)

    def diagnoses(self, causes: list[str]) -> Passes[list[Diagnosis]]:
        stalls = [stall for cause in causes for stall in self._stalls(cause) if self._is_notable(stall)]
        tables = [self._described(stall) for stall in stalls]
        has_helpers = any(any(helpers_among(table.columns)) for table in tables)
        likely = yield from likely_callers(self._code.scan, has_helpers)
        found = [
            own
            for stall, table in zip(stalls, tables, strict=True)
            for own in self._judge(stall, table, likely)
        ]
        found.sort(key=lambda own: -(own.share or 0))
        return [own for rank, own in enumerate(found) if not _repeats(own, found[:rank])]

    def _stalls(self, cause: str) -> Iterator[_Stall]:
        cycles, function_of = self._cycles[cause], self._function_of
        by_function = sum_by(function_of, cycles, len(cycles))
        is_costly = by_function >= max(rules.FUNCTION_SHARE * self.whole, 1)
        for function in np.flatnonzero(is_costly).tolist():
            yield self._stall(cause, np.flatnonzero(function_of == function))
        rest = by_function * ~is_costly
        if rest.sum() >= max(rules.SPREAD_SHARE * self.whole, 1):
            stall = self._stall(cause, np.flatnonzero(rest.take(function_of)))
            yield stall._replace(spread_over=int(np.count_nonzero(rest)))

    def _stall(self, cause: str, items: Column) -> _Stall:
        cycles, ties = self._cycles[cause][items], self._code.profile.items.tie_breakers()
        hottest = ranked(_INSTRUCTIONS_EXAMINED, cycles, *(tie[items] for tie in ties))
        samples = int(self._samples[cause][items].sum())
        return _Stall(cause, int(cycles.sum()), samples, items[hottest[cycles[hottest] > 0]], None)

    @staticmethod
    def _is_notable(stall: _Stall) -> bool:
        is_slow = stall.cause != "cache" or stall.cycles >= rules.SLOW_CACHE_CYCLES * stall.samples
        return is_slow and stall.samples >= rules.FEWEST_SAMPLES

    def _described(self, stall: _Stall) -> Table:
        return Table(self._code.instructions.describe(stall.hottest))

    def _judge(self, stall: _Stall, table: Table, likely: LikelyCallers) -> Iterator[Diagnosis]:
        code, items = self._code.instructions, stall.hottest
        fields = touched_fields(code.debug, code.dso[items], code.offset[items], self._code.is_access[items])
        rows = Table(table.columns | field_columns(fields)).rows
        suspects = [
            Suspect.of(row | {"callers": likely.table(helper)})
            for row, helper in zip(rows, helpers_among(table.columns), strict=True)
        ]
        costs = Counter[Suspect]()
        for suspect, cost in zip(suspects, self._cycles[stall.cause][items].tolist(), strict=True):
            costs[suspect] += cost
        (_, most), function = costs.most_common(1)[0], rows[0]["function"]
        yield Diagnosis(
            Problem.POINTER_CHASING
            if self._chases_pointers(stall, fields)
            else rules.RULE_OF_CAUSE[stall.cause],
            stall.cycles / self.whole,
            stall.samples,
            function,
            [suspect for suspect, cost in costs.most_common() if cost >= _SUSPECT_SHARE * most],
            mean_cycles=stall.cycles / stall.samples,
            spread_over=stall.spread_over,
        )
        if not stall.spread_over and stall.cause in ("dram", "remote", "cache"):
            yield from self._split_fields(stall, fields, suspects, function)

    def _split_fields(
        self, stall: _Stall, fields: "_Fields", suspects: list[Suspect], function: str | None
    ) -> Iterator[Diagnosis]:
        cycles, samples = (own[stall.cause][stall.hottest].tolist() for own in (self._cycles, self._samples))
        by_field = defaultdict(list)
        for row, field in enumerate(fields):
            by_field[field].append(row)
        by_struct = defaultdict(list)
        for field, own in by_field.items():
            is_hot = sum(cycles[row] for row in own) >= rules.HOT_FIELD_SHARE * stall.cycles
            if field and is_hot and sum(samples[row] for row in own) >= rules.FEWEST_SAMPLES:
                by_struct[field.type].append(field)
        for hot in by_struct.values():
            lines = {field.offset // rules.LINE_SIZE for field in hot}
            if len(lines) > 1 and sum(field.size for field in hot) <= rules.LINE_SIZE:
                members = [row for field in hot for row in by_field[field]]
                yield Diagnosis(
                    Problem.SPLIT_FIELDS,
                    sum(cycles[row] for row in members) / self.whole,
                    sum(samples[row] for row in members),
                    function,
                    [suspects[by_field[field][0]] for field in hot],
                    cache_lines=len(lines),
                )

    def _chases_pointers(self, stall: _Stall, fields: "_Fields") -> bool:
        if stall.cause != "dram" or stall.spread_over:
            return False
        chasing = [
            item
            for item, field in zip(stall.hottest.tolist(), fields, strict=True)
            if self._replaces_its_base(item)
            and ((field and field.is_link) or self._waits[item] >= rules.CHASING_WAIT * self._own[item])
        ]
        return bool(self._cycles["dram"][chasing].sum() >= rules.CHASING_SHARE * stall.cycles)

    def _replaces_its_base(self, item: int) -> bool:
        """As `node = node->next` does."""
        code = self._code.instructions
        dso, offset = int(code.dso[item]), int(code.offset[item])
        word = int.from_bytes(code.locator.binary(dso).code(offset, offset + 4), "little") if dso else 0
        target, base, second_target = word & 31, word >> 5 & 31, word >> 10 & 31
        if word & _POINTER_PAIR[0] == _POINTER_PAIR[1]:
            return base in (target, second_target)
        return target == base and any(word & mask == value for mask, value in _POINTER_LOADS)
