"""Where loads were served, and which data cost the most."""

from dataclasses import dataclass, replace

import numpy as np

from perfspe.analysis.aggregates.profile import Outcomes, Profile
from perfspe.analysis.passes import Passes, refuse
from perfspe.analysis.views.accesses import RECORD_ACCESSES, accesses_of, shift_of
from perfspe.analysis.views.data import Data
from perfspe.analysis.views.numa import Numa
from perfspe.analysis.views.table import Table, positions, ranked, ratio, rows_of, sum_by
from perfspe.capture.scan import Scan
from perfspe.samples.rows import SpeRows
from perfspe.spe.operations import Class
from perfspe.spe.packets import Slot

_NO_LOADS = "No loads; record with: perf record -e arm_spe/load_filter=1/, or with no filter"
_NO_WALKS = "No sampled access had a TLB walk."
_NO_TLB_EVENTS = "No access has a TLB event, so walks are unknown."
_NO_SOURCES = "No load has a data source packet. No recording option adds it: the core must implement it."


@dataclass(frozen=True)
class Memory:
    levels: Table
    variables: Table
    mappings: Table
    pages: Table
    lines: Table
    tlb_pages: Table
    numa: Table


def memory(scan: Scan, top: int | None, page_size: int = 4096, line_size: int = 64) -> Passes[Memory]:
    machine = scan.machine
    data = Data(machine, shift_of("--page-size", page_size), shift_of("--line-size", line_size))
    loads, numa = Profile(machine), Numa(scan.file)

    def add(rows: SpeRows) -> None:
        if len(loading := rows.where(rows.spe.is_a(Class.LOAD))):
            loads.add(loading.source, loading)
        if len(accesses := accesses_of(rows)):
            data.add(accesses)
            numa.add(accesses)

    yield add
    if not len(data):
        if not len(loads.groups):
            refuse(scan, Slot.DATA, f"no loads or stores; {RECORD_ACCESSES}")
            return Memory(*[Table()] * 7)
        return Memory(_levels(loads, top), *[Table(note=f"No data addresses; {RECORD_ACCESSES}")] * 6)
    if data.begin_recount():
        yield lambda rows: data.recount(accesses_of(rows))
    walked = data.blocks("page", top, "tlb_misses")
    return Memory(
        _levels(loads, top),
        data.variables(top),
        data.mappings(top),
        data.blocks("page", top),
        data.blocks("line", top),
        walked if walked.rows else replace(walked, note=_NO_WALKS if data.reports("tlb") else _NO_TLB_EVENTS),
        numa.table(top, data.reports("llc")),
    )


def _levels(loads: Profile, top: int | None) -> Table:
    if not len(loads.groups):
        return Table(note=_NO_LOADS)
    sources = loads.machine.sources.values
    names = list(dict.fromkeys(source.name for source in sources))
    name_of = np.array([names.index(source.name) for source in sources])
    cycles, samples = (sum_by(name_of, weight, len(names)) for weight in loads.weights(len(sources)))
    count = int(np.count_nonzero(samples))
    chosen = ranked(top, cycles, samples)[:count]
    row_of = positions(chosen, len(names)).take(name_of)
    columns = {
        "source": [names[index] for index in chosen.tolist()],
        **Outcomes(loads, row_of, len(chosen)).latency(),
        "share": ratio(samples[chosen], int(samples.sum())),
        "histogram": loads.latencies.histograms(row_of, len(chosen)),
    }
    return Table(rows_of(columns), count, None if samples[1:].any() else _NO_SOURCES)
