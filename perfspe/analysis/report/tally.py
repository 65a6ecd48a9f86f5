"""Sums a report's cells, where a row meets an event, and gives them their text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.report.entries import Entries
from perfspe.analysis.report.keys import SortKey
from perfspe.arrays import Column
from perfspe.capture.scan import Scan
from perfspe.columns.batch import distinct
from perfspe.columns.numbering import Catalog, Numbering, words
from perfspe.samples.machine import Machine
from perfspe.samples.synthesis import set_bits
from perfspe.timeline.parallelism import Parallelism

# perf leaves out its Latency column when one thread was running in this many of the samples.
_SERIAL_PERCENT = 99


class Cells(NamedTuple):
    row: Column
    event: Column
    sums: dict[str, Column]
    """`entries`, `period` and, where perf shows its Latency column, `wall`."""
    columns: list[list[Column]]
    """Each sort key's columns."""
    totals: dict[str, Column]
    """By event: the same sums, and `samples`."""


class Counted(NamedTuple):
    keys: list[Column]
    firsts: list[Column]
    sums: dict[str, Column | int]
    starts: Column | None


class KeyLabels(NamedTuple):
    """The text of one sort key. `ids` indexes the other fields for each labelled cell."""

    ids: Column
    texts: list[str]
    ranks: Column
    rooms: list[int] | None


class Tally:
    def __init__(self, scan: Scan, keys: list[SortKey], events: int, with_wall_time: bool) -> None:
        self._scan = scan
        self._keys = keys
        self._events = events
        self._identities = sum(key.identity for key in keys)
        self._groups = GroupBy(self._identities + 1)
        self._extras = [0] * len(keys)
        parallelism = Parallelism(scan.file) if with_wall_time else None
        self._parallelism = parallelism if parallelism and parallelism.varies else None
        self._starts = _LatestStarts()
        self.met_objects = False
        """Whether an instruction lay in a data object, whose label holds an offset."""

    def columns(self, entries: Entries) -> Counted:
        """Looks up threads and symbols. It touches nothing that `add` does, so the two can overlap."""
        columns = [(key, key.columns(entries)) for key in self._keys]
        self._extras = [len(own) - key.identity for key, own in columns]
        name_filter = self._scan.name_filter
        kinds = entries.events * 2 + (~self._scan.keeps_names(entries.rows) if name_filter else 0)
        sums = {"entries": 1, "period": entries.period, "samples": entries.starts_sample}
        return Counted(
            [*(words(column) for key, own in columns for column in own[: key.identity]), kinds],
            [column for key, own in columns for column in own[key.identity :]],
            sums | (entries.wall_time(self._parallelism) if self._parallelism else {}),
            next((own[-1] for key, own in columns if key.ends_in_start), None),
        )

    def add(self, counted: Counted) -> None:
        groups = self._groups.add(counted.keys, counted.firsts, **counted.sums)
        if counted.starts is not None and counted.starts.any():
            self._starts.add(groups, counted.starts)
            self.met_objects = True

    def name_symbols(self) -> None:
        first_column = 0
        for key in self._keys:
            if key.name == "sym":
                for symbol in distinct(self._groups.key(first_column)).tolist():
                    self._scan.machine.locator.symbol_name(symbol)
            first_column += key.identity

    def cells(self) -> Cells:
        groups = self._groups
        kinds, hidden = np.divmod(groups.key(self._identities), 2)
        sets = np.maximum(-kinds, 0)
        owners, bits = set_bits(sets.astype(np.uint32 if sets.max(initial=0) >> 16 else np.uint16))
        single = np.flatnonzero(kinds >= 0)
        owners = np.concatenate([single, owners])
        events = np.concatenate([kinds[single], bits + len(self._scan.file.events)])
        totals = self._totals(owners, events)
        if hidden.any():
            # As in perf, what the filters on names hide still counts towards the percentages.
            owners, events = (own[hidden[owners] == 0] for own in (owners, events))
        identities = iter([groups.key(index) for index in range(self._identities)])
        extras = map(groups.first, range(sum(self._extras)))
        by_group = [
            [next(identities) for _ in range(key.identity)] + [next(extras) for _ in range(extra)]
            for key, extra in zip(self._keys, self._extras, strict=True)
        ]
        cells, names = GroupBy(1), totals.keys() - {"samples"}
        sums = {name: groups.sum(name).take(owners) for name in names}
        ids = cells.add([self._rows(by_group).take(owners) * self._events + events], [owners], **sums)
        columns = [[column[cells.first(0)] for column in own] for own in by_group]
        for key, own in zip(self._keys, columns, strict=True):
            if key.ends_in_start:
                self._starts.overwrite(own[-1], ids, owners)
        rows, events = np.divmod(cells.key(0), self._events)
        return Cells(rows, events, {name: cells.sum(name) for name in names}, columns, totals)

    def _totals(self, owners: Column, events: Column) -> dict[str, Column]:
        def by_event(name: str) -> Column:
            total = np.zeros(self._events, np.int64)
            np.add.at(total, events, self._groups.sum(name).take(owners))
            return total

        totals = {name: by_event(name) for name in ("entries", "period", "samples")}
        if self._parallelism and by_event("alone").sum() * 100 < totals["samples"].sum() * _SERIAL_PERCENT:
            totals["wall"] = by_event("wall")
        return totals

    def _rows(self, columns: list[list[Column]]) -> Column:
        identities: list[Column] = []
        for key, own in zip(self._keys, columns, strict=True):
            if key.merges_by_label:
                labels = label_key(self._scan.machine, key, own)
                identities.append(np.array([*map(Catalog[str]().number, labels.texts)], np.int64)[labels.ids])
            else:
                identities += own[: key.identity]
        return Numbering(len(identities)).number(*identities)


class _LatestStarts:
    """For the rare groups whose instruction lies in a data object: its start in their latest sample."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[int, int]] = {}
        self._seen = 0

    def add(self, groups: Column, starts: Column) -> None:
        rows = np.flatnonzero(starts)[::-1]
        rows = rows[np.unique(groups[rows], return_index=True)[1]]
        latest = zip((rows + self._seen).tolist(), starts[rows].view(np.int64).tolist(), strict=True)
        self._latest.update(zip(groups[rows].tolist(), latest, strict=True))
        self._seen += len(groups)

    def overwrite(self, starts: Column, cells: Column, groups: Column) -> None:
        """Each of `groups` adds to the one of `cells` beside it."""
        if self._latest:
            own = np.flatnonzero(np.isin(groups, list(self._latest)))
            pairs = zip(groups[own].tolist(), cells[own].tolist(), strict=True)
            for (_, start), cell in sorted((self._latest[group], cell) for group, cell in pairs):
                starts[cell] = start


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
