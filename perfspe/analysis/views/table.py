"""The plain table that every view returns, and the arithmetic that keeps absent apart from zero."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perfspe.arrays import Column

Row = dict[str, Any]
Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class Table:
    """Rows of Python values, in which None is absent."""

    rows: list[Row] = field(default_factory=list)
    count: int | None = 0
    """How many rows there were before the cut to the top ones; None if too many to count."""
    note: str | None = None
    """What the capture lacks for this table and how to record it, or a limit that was met."""


def rows_of(columns: Columns) -> list[Row]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def known(values: Column, present: Column) -> list[Any]:
    """The values, with None wherever `present` is zero."""
    boxed = values.astype(object)
    boxed[present == 0] = None
    return boxed.tolist()


def ratio(parts: Column, wholes: Column | int, digits: int = 6) -> list[float | None]:
    wholes = np.broadcast_to(wholes, parts.shape)
    return known((parts / np.maximum(wholes, 1)).round(digits), wholes)


def sum_by(groups: Column, values: Column, count: int) -> Column:
    totals = np.zeros(count, np.int64)
    np.add.at(totals, groups, values.astype(np.int64, copy=False))
    return totals


def ranked(top: int | None, *weights: Column) -> Column:
    """The indexes of the `top` heaviest, heaviest first. Later weights break ties."""
    first = weights[0]
    is_cut = top is not None and top < len(first)
    rivals = np.flatnonzero(first >= np.partition(first, -top)[-top] if top and is_cut else first >= 0)
    return rivals[np.lexsort([-weight[rivals] for weight in reversed(weights)])][:top]


def positions(chosen: Column, count: int) -> Column:
    """For each of `count` indexes, its position in `chosen`, or -1."""
    places = np.full(count, -1)
    places[chosen] = np.arange(len(chosen))
    return places


def heaviest_in_each(groups: Column, most: int | None, *weights: Column) -> Column:
    """The indexes of each group's `most` heaviest members: group after group, heaviest first."""
    order = np.lexsort([*(-weight for weight in reversed(weights)), groups])
    sorted_groups = groups[order]
    return order[np.arange(len(order)) - sorted_groups.searchsorted(sorted_groups) < (most or len(order))]


def nest(groups: Column, rows: list[Any], count: int) -> list[list[Any]]:
    """Deals the rows out to their groups, in order."""
    nested: list[list[Any]] = [[] for _ in range(count)]
    for group, row in zip(groups.tolist(), rows, strict=True):
        nested[group].append(row)
    return nested
