"""Sums a report's cells, where a row meets an event, and gives each key its values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.report.entries import Entries, ReportMode
from perfspe.analysis.report.keys import SortKey
from perfspe.arrays import Column
from perfspe.capture.scan import Scan
from perfspe.columns.numbering import Catalog, Numbering, with_room, words
from perfspe.quirks import Quirk
from perfspe.samples.itrace import Itrace
from perfspe.samples.machine import Machine
from perfspe.samples.rows import SpeRows
from perfspe.samples.synthesis import Samples, Synthesizer, set_bits
from perfspe.timeline.parallelism import Parallelism

# perf leaves out its Latency column when one thread was running in this many of the samples.
_SERIAL_PERCENT = 99


class Crossings(NamedTuple):
    """One for each row and event that have samples."""

    row: Column
    event: Column
    sums: dict[str, Column]
    """`entries`, `period` and, where perf shows its Latency column, `wall`."""
    columns: list[list[Column]]
    """Each sort key's columns."""
    totals: dict[str, Column]
    """By event: the same sums, and `samples`."""


class KeyValues(NamedTuple):
    """The distinct values of one sort key. `ids` says which of them each crossing has."""

    ids: Column
    values: list[Any]
    ranks: Column
    rooms: list[int] | None


class Tally:
    """Groups by every column of every key. Those that perf does not tell apart are joined at the end."""

    def __init__(
        self,
        scan: Scan,
        keys: list[SortKey],
        mode: ReportMode,
        itrace: Itrace,
        parallelism: Parallelism | None,
    ) -> None:
        self._scan = scan
        self._keys = keys
        self._mode = mode
        self._synthesize = Synthesizer(itrace)
        self._events = len(scan.event_names(itrace))
        self._parallelism = parallelism
        self._groups = GroupBy("kind")
        self._entries = 0
        self._latest = np.zeros(0, np.int64)

    @property
    def needs_order(self) -> bool:
        """An imitated row takes values from its first and its latest sample."""
        return bool(self._scan.machine.imitation.quirks)

    def add(self, rows: SpeRows) -> None:
        if len((samples := self._synthesize(rows)).rows):
            self.add_samples(samples)

    def add_samples(self, samples: Samples) -> None:
        entries = Entries(samples, self._mode)
        is_hidden = ~self._scan.keeps_names(entries.rows) if self._scan.name_filter else 0
        keys = {"kind": entries.events * 2 + is_hidden}
        for key in self._keys:
            for part, columns in key.columns(entries)._asdict().items():
                keys |= {f"{key.name} {part} {number}": words(own) for number, own in enumerate(columns)}
        sums = {"entries": 1, "period": entries.period, "samples": entries.starts_sample}
        if self._parallelism:
            sums |= entries.wall_time(self._parallelism)
        if not len(self._groups):
            self._groups = GroupBy(*keys)
        start, self._entries = self._entries, self._entries + len(keys["kind"])
        first = {"position": np.arange(start, self._entries)} if self.needs_order else {}
        ids = self._groups.add(list(keys.values()), first, **sums)
        if self.needs_order:
            self._latest = with_room(self._latest, len(self._groups))
            np.maximum.at(self._latest, ids, first["position"])

    def merge(self, other: "Tally") -> None:
        """Not for one that `needs_order`."""
        if not len(self._groups):
            self._groups = other._groups
        elif len(other._groups):
            self._groups.merge(other._groups)

    def _part(self, key: str, *parts: str) -> list[Column]:
        starts = tuple(f"{key} {part} " for part in parts)
        return [self._groups.key(name) for name in self._groups.key_names if name.startswith(starts)]

    def crossings(self) -> Crossings:
        groups = self._groups
        kinds, hidden = np.divmod(groups.key("kind"), 2)
        sets = np.maximum(-kinds, 0)
        owners, bits = set_bits(sets.astype(np.uint32 if sets.max(initial=0) >> 16 else np.uint16))
        single = np.flatnonzero(kinds >= 0)
        owners = np.concatenate([single, owners])
        events = np.concatenate([kinds[single], bits + len(self._scan.file.events)])
        totals = self._totals(owners, events)
        if hidden.any():
            # As in perf, what the filters on names hide still counts towards the percentages.
            owners, events = (own[hidden[owners] == 0] for own in (owners, events))
        crossings, names = GroupBy("crossing"), totals.keys() - {"samples"}
        first = {"position": groups.first("position").take(owners)} if self.needs_order else {}
        ids = crossings.add(
            [self._rows().take(owners) * self._events + events],
            first | {"group": owners},
            **{name: groups.sum(name).take(owners) for name in names},
        )
        lenders = crossings.first("group")
        columns = [
            [column.take(lenders) for column in self._part(key.name, "identity", "shown", "hidden")]
            for key in self._keys
        ]
        for key, own in zip(self._keys, columns, strict=True):
            if key.name == "sym" and (starts := self._part("sym", "hidden")[1:]):
                # perf takes a data object's start from the row's latest sample.
                order = np.argsort(self._latest.take(owners))
                own[-1][ids[order]] = starts[0][owners[order]]
        rows, events = np.divmod(crossings.key("crossing"), self._events)
        return Crossings(rows, events, {name: crossings.sum(name) for name in names}, columns, totals)

    def _totals(self, owners: Column, events: Column) -> dict[str, Column]:
        def by_event(name: str) -> Column:
            total = np.zeros(self._events, np.int64)
            np.add.at(total, events, self._groups.sum(name).take(owners))
            return total

        totals = {name: by_event(name) for name in ("entries", "period", "samples")}
        if self._parallelism and by_event("alone").sum() * 100 < totals["samples"].sum() * _SERIAL_PERCENT:
            totals["wall"] = by_event("wall")
        return totals

    def _rows(self) -> Column:
        """Each group's row."""
        machine, telling = self._scan.machine, list[Column]()
        parts = ["identity"] if Quirk.FIRST_SAMPLE_LABELS in machine.imitation else ["identity", "shown"]
        for key in self._keys:
            if key.merges_by_value:
                found = key_values(machine, key, self._part(key.name, "identity", "shown"))
                telling.append(np.array([*map(Catalog[Any]().number, found.values)], np.int64)[found.ids])
            else:
                telling += self._part(key.name, *parts)
        return Numbering(len(telling)).number(*telling) if len(self._groups) else np.zeros(0, np.int64)


def key_values(machine: Machine, key: SortKey, columns: list[Column]) -> KeyValues:
    if not columns or not len(columns[0]):
        return KeyValues(np.zeros(0, np.int64), [], np.zeros(0, np.int64), None)
    numbering = Numbering(len(columns))
    ids = numbering.number(*columns)
    keys = numbering.keys.view(np.int64)
    if key.prepare:
        key.prepare(machine, *keys.T)
    rows = keys.tolist()
    values = [key.value(machine, *row) for row in rows]
    orders = [*map(key.order, values)] if key.order else values
    ranks = {order: rank for rank, order in enumerate(sorted(set(orders)))}
    has_rooms = key.room and Quirk.CUT_NAMES in machine.imitation
    rooms = [key.room(machine, *row) for row in rows] if key.room and has_rooms else None
    return KeyValues(ids, values, np.array([ranks[order] for order in orders], np.int64), rooms)


def joint_rank(keys: Sequence[KeyValues]) -> Column:
    """A number for each crossing that sorts as its keys do, the first key first."""
    rank = np.zeros(len(keys[0].ids), np.int64)
    for key in keys:
        if int(rank.max(initial=0)) * len(key.values) >> 62:
            rank = np.unique(rank, return_inverse=True)[1]
        rank = rank * len(key.values) + key.ranks[key.ids]
    return rank
