"""`perf report`: each event's samples, grouped by the sort keys and ranked by overhead."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from perfspe.analysis.entries import Entries, ReportMode
from perfspe.analysis.groupby import GroupBy
from perfspe.analysis.sort_keys import DEFAULT_SORT, SortKey, parse_sort_keys
from perfspe.arrays import Column
from perfspe.columns.numbering import Catalog, Numbering
from perfspe.errors import MissingDataError, OptionError
from perfspe.perfdata.features import Feature
from perfspe.perfdata.layouts import Sample
from perfspe.samples.itrace import BRANCH, Itrace, named_groups
from perfspe.samples.machine import Machine
from perfspe.samples.session import Session


@dataclass(frozen=True)
class Query:
    itrace: Itrace | None = None
    """None leaves the choice to the mode."""
    events: Sequence[str] = ()
    sort: str | None = None
    mode: ReportMode | None = None
    """None infers it from the sort keys and the capture."""
    percent_limit: float = 0
    top: int | None = None
    grouped: bool = False
    """Put the events of a recorded group side by side in one section."""


@dataclass(frozen=True)
class Section:
    """The rows of one event, or of a group of them. The arrays have a row for each event."""

    events: list[str]
    group_name: str | None
    total_samples: Column
    total_period: Column
    row_count: int
    """How many rows pass the filters on names, shown or not."""
    samples: Column
    period: Column
    labels: list[Column] = field(default_factory=list)
    """For each sort key, indexes into `Report.labels`."""

    def overhead(self) -> Column:
        """In percent."""
        return 100.0 * self.period / np.maximum(self.total_period, 1)[:, None]


@dataclass(frozen=True)
class Report:
    mode: ReportMode
    sort: str
    keys: list[SortKey]
    itrace: Itrace
    sections: list[Section]
    labels: list[list[str]]

    def cells(self, section: Section, key: int) -> list[str]:
        """The text of one key in each row of a section."""
        cells = [self.labels[key][label].strip() for label in section.labels[key].tolist()]
        if self.keys[key].name != "weight":
            return cells
        # As in perf, `weight` is the total over the row, while `local_weight` is that of one sample.
        return [
            str(int(cell) * count) for cell, count in zip(cells, section.samples[0].tolist(), strict=True)
        ]


def build_report(session: Session, query: Query) -> Report:
    mode, sort, keys = _choose_keys(session, query)
    itrace = _choose_itrace(session, query, mode)
    names = session.event_names(itrace)
    tally = _Tally(session, keys, len(names))
    ordered = any(key.needs_time_order for key in keys)
    for samples in chain(
        session.recorded_samples(by_name=False), session.spe_samples(itrace, ordered, by_name=False)
    ):
        tally.add(Entries(samples, mode), samples.event)
    columns = tally.key_columns()
    groups = [
        (name, events)
        for name, events in _event_groups(session, len(names), query.grouped)
        if tally.samples[events].any()
        and (not query.events or events[0] >= len(session.file.events) or names[events[0]] in query.events)
    ]
    chosen = [
        tally.section([names[event] for event in events], name, events, query) for name, events in groups
    ]
    shown = np.zeros(tally.row_count, bool)
    for _, rows in chosen:
        shown[rows] = True
    labels, label_ids, rank = _label(session.machine, keys, columns, np.flatnonzero(shown), tally.row_count)
    sections = [_finish(section, rows, label_ids, rank, query.top) for section, rows in chosen]
    return Report(mode, sort, keys, itrace, sections, labels)


def _choose_keys(session: Session, query: Query) -> tuple[ReportMode, str, list[SortKey]]:
    typed = parse_sort_keys((query.sort or "").lstrip("+"))
    modes = {key.mode for key in typed} | {query.mode or ReportMode.PLAIN}
    if {ReportMode.MEMORY, ReportMode.BRANCH} <= modes:
        raise OptionError("memory keys (--mem-mode) and branch keys (-b) cannot be in one report")
    recorded_stacks = Feature.BRANCH_STACK in session.file.features and query.mode is None
    mode = next(iter(modes - {ReportMode.PLAIN}), ReportMode.BRANCH if recorded_stacks else ReportMode.PLAIN)
    sort = query.sort or DEFAULT_SORT[mode]
    sort = f"{DEFAULT_SORT[mode]},{sort[1:]}" if sort.startswith("+") else sort
    if not (keys := parse_sort_keys(sort)):
        raise OptionError("--sort needs at least one key")
    return mode, sort, keys


def _choose_itrace(session: Session, query: Query, mode: ReportMode) -> Itrace:
    itrace = query.itrace or Itrace()
    if mode == ReportMode.BRANCH:
        recorded = any(Sample.BRANCH_STACK in event.sample_type for event in session.file.events)
        if not recorded and not session.machine.has_spe:
            raise MissingDataError(
                f"{session.file.name} has no branch stacks; record with perf record -b, or with SPE"
            )
        itrace = query.itrace or Itrace((BRANCH,))
        itrace = replace(itrace, stack_depth=itrace.stack_depth or 2)
    if query.events:
        recorded_names = [event.name for event in session.file.events]
        itrace = replace(itrace, groups=named_groups(query.events, recorded_names))
    return itrace


def _event_groups(session: Session, count: int, grouped: bool) -> Iterator[tuple[str | None, list[int]]]:
    groups = {
        group.leader: group for group in (grouped and session.file.features.get(Feature.GROUP_DESC)) or ()
    }
    event = 0
    while event < count:
        group = groups.get(event)
        size = max(min(group.members, len(session.file.events) - event), 1) if group else 1
        name = group.name.replace("{anon_group}", "anon group") if group and size > 1 else None
        yield name, list(range(event, event + size))
        event += size


class _Tally:
    """Numbers the distinct rows, and sums the cells where a row meets an event."""

    def __init__(self, session: Session, keys: list[SortKey], events: int) -> None:
        self._session = session
        self._keys = keys
        self._events = events
        self._rows = GroupBy(sum(key.identity for key in keys))
        self._cells = GroupBy(1)
        self._extras = [0] * len(keys)
        self.samples, self._period = np.zeros(events, np.int64), np.zeros(events, np.int64)
        self.row_count = 0

    def add(self, entries: Entries, sample_events: Column) -> None:
        events, period = entries.event, entries.period
        self.samples += np.bincount(sample_events, minlength=self._events)
        np.add.at(self._period, events, period if isinstance(period, int) else period.view(np.int64))
        columns = [key.columns(entries) for key in self._keys]
        self._extras = [len(own) - key.identity for key, own in zip(self._keys, columns, strict=True)]
        identities = [
            column for key, own in zip(self._keys, columns, strict=True) for column in own[: key.identity]
        ]
        extras = [
            column for key, own in zip(self._keys, columns, strict=True) for column in own[key.identity :]
        ]
        cells = entries.expand(self._rows.add(identities, extras) * self._events) + events
        if self._session.name_filter:
            # As in perf, rows that these filters hide still count towards the percentages.
            kept = entries.expand(self._session.name_filter.keeps(entries.rows))
            cells, period = cells[kept], period if isinstance(period, int) else period[kept]
        self._cells.add([cells], samples=1, period=period)

    def key_columns(self) -> list[list[Column]]:
        """Ends the pass. Returns each key's columns, by row."""
        identities, extras = (map(read, range(1 << 10)) for read in (self._rows.key, self._rows.first))
        columns = [
            [next(identities) for _ in range(key.identity)] + [next(extras) for _ in range(extra)]
            for key, extra in zip(self._keys, self._extras, strict=True)
        ]
        self.row_count = len(self._rows)
        self._cell_row, self._cell_event = np.divmod(self._cells.key(0), self._events)
        if self.row_count and any(key.merges_by_label for key in self._keys):
            self._cell_row = self._first_with_same_labels(columns)[self._cell_row]
        return columns

    def _first_with_same_labels(self, columns: list[list[Column]]) -> Column:
        merged = GroupBy(sum(1 if key.merges_by_label else key.identity for key in self._keys))
        identities: list[Column] = []
        for key, own in zip(self._keys, columns, strict=True):
            if key.merges_by_label:
                labels, ids, _ = _label_key(self._session.machine, key, own)
                identities.append(np.array([*map(Catalog[str]().number, labels)])[ids])
            else:
                identities += own[: key.identity]
        ids = merged.add(identities, [np.arange(self.row_count)])
        return merged.first(0)[ids]

    def section(
        self, names: list[str], group: str | None, events: list[int], query: Query
    ) -> tuple[Section, Column]:
        """The section before it is ordered, and its rows: all that can make the top, ties included."""
        cells = np.flatnonzero((self._cell_event >= events[0]) & (self._cell_event <= events[-1]))
        numbering = Numbering(1)
        at = numbering.number(self._cell_row[cells]) + (self._cell_event[cells] - events[0]) * len(numbering)
        samples, period = np.zeros((2, len(events) * len(numbering)), np.int64)
        np.add.at(samples, at, self._cells.sum("samples")[cells])
        np.add.at(period, at, self._cells.sum("period")[cells])
        totals = self.samples[events], self._period[events], len(numbering)
        whole = Section(
            names, group, *totals, samples.reshape(len(events), -1), period.reshape(len(events), -1)
        )
        leader = whole.period[0]
        kept = (whole.overhead()[0].astype(np.float32) >= np.float32(query.percent_limit)) | (
            not query.percent_limit
        )
        if query.top is not None and 0 < query.top < len(leader):
            kept &= leader >= np.partition(leader, -query.top)[-query.top]
        rows = numbering.keys[:, 0].view(np.int64)[kept]
        return replace(whole, samples=whole.samples[:, kept], period=whole.period[:, kept]), rows


def _label_key(machine: Machine, key: SortKey, columns: list[Column]) -> tuple[list[str], Column, Column]:
    """Returns the distinct labels, each row's index into them, and each row's rank."""
    distinct = Numbering(len(columns))
    ids = distinct.number(*columns)
    values = distinct.keys.view(np.int64).T
    if key.prepare:
        key.prepare(machine, *values)
    rows = values.T.tolist()
    labels = [key.label(machine, *row) for row in rows]
    orders = [key.order(machine, *row) for row in rows] if key.order else labels
    ranks = {order: rank for rank, order in enumerate(sorted(set(orders)))}
    return labels, ids, np.array([ranks[order] for order in orders], np.int64)[ids]


def _label(
    machine: Machine, keys: list[SortKey], columns: list[list[Column]], shown: Column, count: int
) -> tuple[list[list[str]], Column, Column]:
    """Labels the shown rows. Returns the labels, each row's indexes into them, and its place in key order."""
    label_ids, rank = np.zeros((len(keys), count), np.int64), np.zeros(count, np.int64)
    if not len(shown):
        return [[] for _ in keys], label_ids, rank
    labelled = [
        _label_key(machine, key, [c[shown] for c in own]) for key, own in zip(keys, columns, strict=True)
    ]
    label_ids[:, shown] = [ids for _, ids, _ in labelled]
    rank[shown[np.lexsort([ranks for _, _, ranks in reversed(labelled)])]] = np.arange(len(shown))
    return [labels for labels, _, _ in labelled], label_ids, rank


def _finish(section: Section, rows: Column, label_ids: Column, rank: Column, top: int | None) -> Section:
    order = np.argsort(rank[rows])
    order = order[np.lexsort(-section.period[::-1, order])][:top]
    ordered = section.samples[:, order], section.period[:, order]
    return replace(section, samples=ordered[0], period=ordered[1], labels=list(label_ids[:, rows[order]]))
