"""Sums a report's cells, where a row meets an event, and gives them their text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perfspe.analysis.entries import Entries
from perfspe.analysis.groupby import GroupBy
from perfspe.analysis.sort_keys import SortKey
from perfspe.arrays import Column
from perfspe.columns.numbering import Catalog, Numbering, words
from perfspe.samples.machine import Machine
from perfspe.samples.session import Session
from perfspe.samples.synthesis import set_bits


class Cells(NamedTuple):
    row: Column
    event: Column
    samples: Column
    period: Column
    first: Column
    """Where in `columns` the cell's first sample is."""
    columns: list[list[Column]]
    """Each sort key's columns."""
    total_samples: Column
    total_period: Column
    """By event."""


class Counted(NamedTuple):
    keys: list[Column]
    firsts: list[Column]
    sums: dict[str, Column | int]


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
        self._identities = sum(key.identity for key in keys)
        self._groups = GroupBy(self._identities + 1)
        self._extras = [0] * len(keys)

    def columns(self, entries: Entries) -> Counted:
        """Looks up threads and symbols. It touches nothing that `add` does, so the two can overlap."""
        columns = [(key.identity, key.columns(entries)) for key in self._keys]
        self._extras = [len(own) - identity for identity, own in columns]
        name_filter = self._session.name_filter
        kinds = entries.events * 2 + (~name_filter.keeps(entries.rows) if name_filter else 0)
        return Counted(
            [*(words(column) for identity, own in columns for column in own[:identity]), kinds],
            [column for identity, own in columns for column in own[identity:]],
            {"entries": 1, "period": entries.period, "samples": entries.starts_sample},
        )

    def add(self, counted: Counted) -> None:
        self._groups.add(counted.keys, counted.firsts, **counted.sums)

    def cells(self) -> Cells:
        groups = self._groups
        kinds, hidden = np.divmod(groups.key(self._identities), 2)
        sets = np.maximum(-kinds, 0)
        owners, bits = set_bits(sets.astype(np.uint32 if sets.max(initial=0) >> 16 else np.uint16))
        single = np.flatnonzero(kinds >= 0)
        owners = np.concatenate([single, owners])
        events = np.concatenate([kinds[single], bits + len(self._session.file.events)])
        entries, period, samples = (
            groups.sum(name).take(owners) for name in ("entries", "period", "samples")
        )
        totals = np.zeros((2, self._events), np.int64)
        np.add.at(totals[0], events, samples)
        np.add.at(totals[1], events, period)
        if hidden.any():
            # As in perf, what the filters on names hide still counts towards the percentages.
            owners, events, entries, period = (
                own[hidden[owners] == 0] for own in (owners, events, entries, period)
            )
        identities = iter([groups.key(index) for index in range(self._identities)])
        extras = map(groups.first, range(sum(self._extras)))
        columns = [
            [next(identities) for _ in range(key.identity)] + [next(extras) for _ in range(extra)]
            for key, extra in zip(self._keys, self._extras, strict=True)
        ]
        cells = GroupBy(1)
        cells.add(
            [self._rows(columns).take(owners) * self._events + events],
            [owners],
            samples=entries,
            period=period,
        )
        rows, events = np.divmod(cells.key(0), self._events)
        return Cells(
            rows, events, cells.sum("samples"), cells.sum("period"), cells.first(0), columns, *totals
        )

    def _rows(self, columns: list[list[Column]]) -> Column:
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
