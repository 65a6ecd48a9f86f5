"""The recorded machine, as the rows of a capture see it: its clock, cores, threads and mappings."""

from dataclasses import replace

import numpy as np

from perfspe.arrays import Column
from perfspe.columns.batch import lazy
from perfspe.columns.numbering import Catalog, per_distinct
from perfspe.locate.locator import Locator
from perfspe.perfdata.auxtrace import SPE, SpeCpu
from perfspe.perfdata.features import Feature
from perfspe.perfdata.file import PerfFile
from perfspe.perfdata.layouts import Record, Sample
from perfspe.samples import data_source
from perfspe.samples.data_source import DataSource
from perfspe.spe.cores import Core, core_of, parse_cpu_model
from perfspe.symbols import SearchPaths
from perfspe.timeline.clock import Clock
from perfspe.timeline.running import Running
from perfspe.timeline.threads import Threads


class Machine:
    """Threads and mappings are worked out only if something asks for them."""

    def __init__(self, file: PerfFile, paths: SearchPaths, cpu_model: str | None, like_perf: bool) -> None:
        self.file = file
        # As in perf, a symfs of / is the host itself.
        symfs = None if paths.symfs == "/" else paths.symfs
        self._paths = replace(paths, symfs=symfs, capture_dir=file.directory)
        self._given_midr = None if cpu_model is None else parse_cpu_model(cpu_model)
        self.like_perf = like_perf
        self.forgets_exited_threads = False
        """Set this before the first row is read."""
        self.has_spe = file.trace is not None and file.trace.kind == SPE
        self.timeless = not any(Sample.TIME in event.sample_type for event in file.events)
        self.clock = Clock.of(file.time_conv)
        self.running = Running(file)
        self.buffer_cpu = file.tables[Record.AUXTRACE]["cpu"].astype(np.int64)
        self.sources: Catalog[DataSource] = Catalog(DataSource())
        """The values of the `source` column; 0 is unknown."""
        self.data_src = per_distinct(self._data_src, 4)
        self.source = per_distinct(self._source, 5, np.int64)

    @lazy
    def threads(self) -> Threads:
        return Threads(self.file, self.forgets_exited_threads)

    @lazy
    def locator(self) -> Locator:
        return Locator(self.file, self.threads, self._paths, self.like_perf)

    @property
    def has_located(self) -> bool:
        return "locator" in vars(self)

    @property
    def synchronized(self) -> bool:
        """Whether SPE records can be placed among the side-band records."""
        return self.file.timed and self.clock.calibrated

    def cpu(self, number: int) -> SpeCpu:
        """What is known of a CPU. With per-thread buffers (-1) that is the first CPU's description."""
        listed = self.file.trace.cpus if self.file.trace else {}
        cpu = listed.get(number) if number >= 0 else next(iter(listed.values()), None)
        if self._given_midr is not None:
            return replace(cpu or SpeCpu(), midr=self._given_midr)
        return cpu or SpeCpu(self._cpuid)

    @lazy
    def _cpuid(self) -> int:
        try:
            return int(self.file.features.get(Feature.CPUID) or "0", 16) & 0xFFFF_FFFF
        except ValueError:
            return 0

    @lazy
    def _models(self) -> tuple[list[tuple[Core, int]], Column]:
        catalog: Catalog[tuple[int, int]] = Catalog()
        lookup = per_distinct(
            lambda cpu: catalog.number(((found := self.cpu(cpu)).midr, found.event_filter)), 1, np.int64
        )
        by_buffer = lookup(self.buffer_cpu)
        return [(core_of(midr), event_filter) for midr, event_filter in catalog.values], by_buffer

    @property
    def cores(self) -> list[Core]:
        """The distinct cores that wrote SPE data."""
        return list({core.name: core for core, _ in self._models[0]}.values())

    @property
    def buffer_model(self) -> Column:
        return self._models[1]

    def _data_src(self, model: int, op: int, code: int, events: int) -> int:
        return data_source.data_src(*self._models[0][model], op, code, events)

    def _source(self, model: int, op: int, has_code: int, code: int, events: int) -> int:
        core = self._models[0][model][0]
        return self.sources.number(data_source.source(core, op, code if has_code else None, events))
