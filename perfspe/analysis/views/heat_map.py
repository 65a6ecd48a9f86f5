"""Data accesses by time and address. Only blocks of addresses that were sampled get a row."""

from dataclasses import dataclass, field

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.passes import Passes
from perfspe.analysis.views.accesses import RECORD_ACCESSES, Accesses, accesses_of
from perfspe.analysis.views.table import Row, known, ranked, rows_of
from perfspe.arrays import Column
from perfspe.capture.scan import Scan
from perfspe.columns.numbering import Numbering
from perfspe.locate.variables import mapping_names
from perfspe.samples.rows import SpeRows
from perfspe.spe.packets import Slot

BANDS, SLICES = 48, 80
_FINEST_SHIFT, _COARSEST_SHIFT = 6, 30
_MOST_BLOCKS = 1 << 12
_NO_TIMES = f"No data addresses with timestamps; {RECORD_ACCESSES}, and with ts_enable=1"


@dataclass(frozen=True)
class HeatMap:
    bands: list[Row] = field(default_factory=list)
    """By process and address. `samples` and `latency` have a number for each slice of time."""
    band_bytes: int = 0
    band_count: int = 0
    duration: int = 0
    in_nanoseconds: bool = True
    note: str | None = None


class _Extent:
    """The sampled blocks, which double in size while they are too many, and the sampled times."""

    def __init__(self) -> None:
        self.blocks, self.shift = GroupBy(2), _FINEST_SHIFT
        self.times: list[int] = []

    def add(self, rows: SpeRows) -> None:
        if len(accesses := _timed(rows)):
            spe, times = accesses.spe, accesses.rows.time
            firsts = [spe.addr, accesses.rows.merge_time, accesses.pid]
            self.blocks.add([accesses.space, spe.addr >> self.shift], firsts, samples=1, lat=spe.lat)
            self.times += [int(times.min()), int(times.max())]
            self.coarsen(_MOST_BLOCKS)

    def coarsen(self, most: int) -> None:
        while len(self.blocks) > most and self.shift < _COARSEST_SHIFT:
            old, self.blocks, self.shift = self.blocks, GroupBy(2), self.shift + 1
            # The heavier half comes first, so that it names the block.
            order = ranked(None, old.sum("lat"))
            keys, firsts = (
                [old.key(0)[order], old.key(1)[order] >> 1],
                [old.first(n)[order] for n in range(3)],
            )
            self.blocks.add(keys, firsts, samples=old.sum("samples")[order], lat=old.sum("lat")[order])


def _timed(rows: SpeRows) -> Accesses:
    accesses = accesses_of(rows)
    timed = accesses.spe.payload(Slot.TIMESTAMP) > 0
    return accesses if timed.all() else accesses.where(timed)


def heat_map(scan: Scan) -> Passes[HeatMap]:
    extent = _Extent()
    yield extent.add
    if not extent.times:
        return HeatMap(note=_NO_TIMES)
    extent.coarsen(BANDS)
    blocks, shift, start, end = extent.blocks, extent.shift, min(extent.times), max(extent.times)
    chosen = ranked(BANDS, blocks.sum("lat"), blocks.sum("samples"))
    chosen = chosen[np.lexsort((blocks.key(1)[chosen], blocks.key(0)[chosen]))]
    band_of = Numbering(2)
    band_of.number(blocks.key(0)[chosen], blocks.key(1)[chosen])
    # The last band takes the blocks that are not shown.
    samples, latency = np.zeros((2, (len(chosen) + 1) * SLICES), np.int64)

    def add(rows: SpeRows) -> None:
        accesses = _timed(rows)
        bands = np.minimum(band_of.number(accesses.space, accesses.spe.addr >> shift), len(chosen))
        elapsed = (accesses.rows.time - start) / (end - start + 1)
        cells = bands * SLICES + np.minimum(elapsed * SLICES, SLICES - 1).astype(np.int64)
        np.add.at(samples, cells, 1)
        np.add.at(latency, cells, accesses.spe.lat.view(np.int64))

    def first(index: int) -> Column:
        return blocks.first(index)[chosen]

    yield add
    columns = {
        "address": (blocks.key(1)[chosen].view(np.uint64) << shift).tolist(),
        "pid": known(first(2), first(2) >= 0),
        "mapping": mapping_names(
            scan.machine.locator, blocks.key(0)[chosen], first(0).view(np.uint64), first(1)
        ),
        "samples": samples.reshape(-1, SLICES)[:-1].tolist(),
        "latency": latency.reshape(-1, SLICES)[:-1].tolist(),
    }
    return HeatMap(rows_of(columns), 1 << shift, len(blocks), end - start, scan.machine.clock.calibrated)
