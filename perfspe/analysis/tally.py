"""Sums a report's cells, where a row meets an event, and gives them their text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perfspe.analysis.entries import Entries
from perfspe.analysis.groupby import GroupBy
from perfspe.analysis.sort_keys import SortKey
from perfspe.arrays import Column
from perfspe.columns.numbering import Catalog, Numbering
from perfspe.samples.machine import Machine
from perfspe.samples.session import Session


class Cells(NamedTuple):
    row: Column
    event: Column
    samples: Column
    period: Column
    columns: list[list[Column]]
    """Each sort key's columns."""
    total_period: Column
    """By event."""


class KeyLabels(NamedTuple):
    """The text of one sort key. `ids` indexes the other fields for each labelled cell."""

    ids: Column
    texts: list[str]
    ranks: Column
    rooms: list[int] | None


class Tally:
    def __init__(self, session: Session, keys: list[SortKey], events: int) -> None:
        self._session = session
        self._keys = keys
        self._events = events
        self._rows = Numbering(sum(key.identity for key in keys))
        self._cells = GroupBy(1)
        self._extras = [0] * len(keys)
        self.samples, self.period = np.zeros((2, events), np.int64)

    def add(self, entries: Entries) -> None:
        events, period, index = entries.event, entries.period, entries.index
        counts = np.bincount(events, minlength=self._events)
        self.samples += (
            counts
            if entries.sample_events is events
            else np.bincount(entries.sample_events, minlength=self._events)
        )
        if isinstance(period, int):
            self.period += counts * period
        else:
            np.add.at(self.period, events, period.view(np.int64))
        columns = [(key.identity, key.columns(entries)) for key in self._keys]
        self._extras = [len(own) - identity for identity, own in columns]
        rows = self._rows.number(*(column for identity, own in columns for column in own[:identity]))
        cells = entries.expand(rows * self._events) + events
        if self._session.name_filter:
            # As in perf, what these filters hide still counts towards the percentages.
            kept = np.flatnonzero(entries.expand(self._session.name_filter.keeps(entries.rows)))
            cells, period = cells[kept], period if isinstance(period, int) else period[kept]
            index = kept if index is None else index[kept]
        extras = [column for identity, own in columns for column in own[identity:]]
        self._cells.add([cells], extras, index, samples=1, period=period)

    def cells(self) -> Cells:
        rows, events = np.divmod(self._cells.key(0), self._events)
        identities = iter(self._rows.keys.view(np.int64).T)
        extras = map(self._cells.first, range(sum(self._extras)))
        columns = [
            [next(identities)[rows] for _ in range(key.identity)] + [next(extras) for _ in range(extra)]
            for key, extra in zip(self._keys, self._extras, strict=True)
        ]
        if any(key.merges_by_label for key in self._keys):
            rows = self._merged_rows(columns)
        return Cells(
            rows, events, self._cells.sum("samples"), self._cells.sum("period"), columns, self.period
        )

    def _merged_rows(self, columns: list[list[Column]]) -> Column:
        identities: list[Column] = []
        for key, own in zip(self._keys, columns, strict=True):
            if key.merges_by_label:
                labels = label_key(self._session.machine, key, own)
                identities.append(np.array([*map(Catalog[str]().number, labels.texts)], np.int64)[labels.ids])
            else:
                identities += own[: key.identity]
        return Numbering(len(identities)).number(*identities)


def label_key(machine: Machine, key: SortKey, columns: list[Column]) -> KeyLabels:
    if not len(columns[0]):
        return KeyLabels(np.zeros(0, np.int64), [], np.zeros(0, np.int64), None)
    distinct = Numbering(len(columns))
    ids = distinct.number(*columns)
    values = distinct.keys.view(np.int64).T
    if key.prepare:
        key.prepare(machine, *values)
    rows = values.T.tolist()
    texts = [key.label(machine, *row) for row in rows]
    orders = [key.order(machine, *row) for row in rows] if key.order else texts
    ranks = {order: rank for rank, order in enumerate(sorted(set(orders)))}
    rooms = [key.room(machine, *row) for row in rows] if key.room else None
    return KeyLabels(ids, texts, np.array([ranks[order] for order in orders], np.int64), rooms)


def joint_rank(keys: Sequence[KeyLabels]) -> Column:
    """A number for each labelled cell that sorts as its keys do, the first key first."""
    rank = np.zeros(len(keys[0].ids), np.int64)
    for key in keys:
        if int(rank.max(initial=0)) * len(key.texts) >> 62:
            rank = np.unique(rank, return_inverse=True)[1]
        rank = rank * len(key.texts) + key.ranks[key.ids]
    return rank
