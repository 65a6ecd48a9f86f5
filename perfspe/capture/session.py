"""An open capture: the one way in for every command and for the public API."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.capture.filters import Filters, NameFilter, parse_times, within
from perfspe.columns.batch import lazy
from perfspe.errors import MissingDataError
from perfspe.perfdata.features import Feature
from perfspe.perfdata.file import PerfFile, Progress
from perfspe.samples.itrace import Itrace
from perfspe.samples.machine import Machine
from perfspe.samples.recorded import recorded_samples
from perfspe.samples.rows import Rows, SpeRows
from perfspe.samples.synthesis import Samples, SpeSamples, Synthesizer
from perfspe.symbols import SearchPaths, check_paths
from perfspe.timeline.queues import Reading, make_queues, read_queues


@dataclass(frozen=True)
class Options:
    raw: bool = False
    cpu_model: str | None = None
    paths: SearchPaths = field(default_factory=SearchPaths)
    filters: Filters = field(default_factory=Filters)
    like_perf: bool = False
    """Overlook the modules and context packets that perf does, for output that must equal perf's."""


class Session:
    """Each stream is a new pass over the file. `queues` tell what the latest pass met."""

    def __init__(self, path: str, options: Options, progress: Progress | None = None) -> None:
        check_paths(options.paths)
        self.options = options
        self.progress = progress
        self.file = PerfFile(path, options.raw, progress)
        self.machine = Machine(self.file, options.paths, options.cpu_model, options.like_perf)
        self.queues = make_queues(self.file) if self.machine.has_spe else []
        self.name_filter = NameFilter(self.machine, options.filters)
        self._has_streamed = self._has_passed_time_and_cpu = False

    def close(self) -> None:
        self.file.close()

    def event_names(self, itrace: Itrace) -> list[str]:
        """The recorded events, then the synthesized groups."""
        groups = itrace.groups if self.machine.has_spe else ()
        return [event.name for event in self.file.events] + [group.name for group in groups]

    def require_spe(self) -> None:
        if not self.machine.has_spe:
            holds = f"it holds {self.file.trace.name} data" if self.file.trace else "it holds no trace"
            remedy = "record with: perf record -e arm_spe// -- COMMAND"
            raise MissingDataError(f"{self.file.name} has no SPE data ({holds}); {remedy}")

    def records(
        self, ordered: bool = True, *, every: int = 1, by_name: bool = True, other_counters: bool = False
    ) -> Iterator[SpeRows]:
        """The SPE records that pass the filters; without `by_name`, only those on time and CPU apply."""
        reading = Reading(
            ordered, every, self.keeps_cpu, self._keeps_ticks if self._windows else None, other_counters
        )
        self._has_streamed |= bool(self.queues)
        for batch in read_queues(self.queues, not self.machine.timeless, reading, self.progress):
            rows, self._has_passed_time_and_cpu = SpeRows(self.machine, batch), True
            if len(
                rows := rows.where(self.name_filter.keeps(rows)) if by_name and self.name_filter else rows
            ):
                yield rows

    def spe_samples(
        self, itrace: Itrace, ordered: bool = True, *, by_name: bool = True
    ) -> Iterator[SpeSamples]:
        if itrace.groups:
            synthesize = Synthesizer(itrace, len(self.file.events))
            made = map(synthesize, self.records(ordered, every=itrace.period, by_name=by_name))
            yield from (samples for samples in made if len(samples.rows))

    def recorded_samples(self, *, by_name: bool = True) -> Iterator[Samples]:
        """The ordinary samples that pass the filters, in time order."""
        for batch in recorded_samples(self.file, None if self.queues else self.progress):
            rows = Rows(self.machine, batch)
            kept = self.keeps_cpu(rows.cpu) & (within(rows.time, self._windows) if self._windows else True)
            self._has_streamed = True
            self._has_passed_time_and_cpu |= bool(kept.any())
            if len(rows := rows.where(kept & self.name_filter.keeps(rows) if by_name else kept)):
                yield Samples(rows)

    @property
    def filters_match_nothing(self) -> bool:
        filters = self.options.filters
        by_name = bool(self.name_filter) and not self.name_filter.has_matched
        by_time_or_cpu = bool(filters.cpus or filters.time) and not self._has_passed_time_and_cpu
        return self._has_streamed and (by_name or by_time_or_cpu)

    def keeps_cpu(self, cpus: Column) -> Mask:
        ranges = self.options.filters.cpus
        return within(cpus, ranges) if ranges else np.ones(len(cpus), bool)

    def _keeps_ticks(self, ticks: Column) -> Mask:
        span = self.machine.clock.span(int(ticks.min()), int(ticks.max()))
        if span and not any(span[0] <= end and start <= span[1] for start, end in self._windows):
            return np.zeros(len(ticks), bool)
        return within(self.machine.clock.nanoseconds(ticks), self._windows)

    @lazy
    def _windows(self) -> list[tuple[int, int]]:
        if self.options.filters.time is None:
            return []
        if self.machine.timeless and not self.file.raw:
            remedy = "record per CPU with timestamps: perf record -e arm_spe/ts_enable=1/ -T"
            raise MissingDataError(f"--time: {self.file.name} has no times; {remedy}")
        return parse_times(self.options.filters.time, self._extent, self.options.filters.time_is_relative)

    def _extent(self) -> tuple[int, int]:
        stated = self.file.features.get(Feature.SAMPLE_TIME)
        if stated and stated.last:
            return stated.first, stated.last
        self.survey()
        return self.time_range() or (0, 0)

    def survey(self) -> None:
        """Makes a pass that only fills in the queues' tallies."""
        for _ in read_queues(self.queues, False, Reading(ordered=False), self.progress):
            pass

    def time_range(self) -> tuple[int, int] | None:
        """The first and last time among the ordinary samples and the records decoded so far."""
        ticks = [
            tick for queue in self.queues for tick in (queue.tally.first_tick, queue.tally.last_tick) if tick
        ]
        times = self.machine.clock.nanoseconds(np.array(ticks, np.uint64)).tolist()
        times += [
            time for span in self.file.sample_spans for time in (span.earliest, span.latest) if time > 0
        ]
        return (min(times), max(times)) if times else None
