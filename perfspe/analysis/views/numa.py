"""Accesses by the node of the CPU and the node of the memory."""

from contextlib import suppress

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.views.accesses import Accesses
from perfspe.analysis.views.table import Table, known, ranked, ratio, rows_of
from perfspe.arrays import Column
from perfspe.capture.filters import parse_cpus
from perfspe.columns.numbering import per_distinct
from perfspe.errors import OptionError
from perfspe.perfdata.features import Feature
from perfspe.perfdata.file import PerfFile
from perfspe.spe.packets import Slot

_NO_PHYSICAL = "No physical addresses; record as root with: perf record -e arm_spe/pa_enable=1/"
_NO_TOPOLOGY = "The header has no NUMA and memory topology; run perf record on a kernel with CONFIG_NUMA."
_NO_CPUS = "Some records have no CPU, so their node is unknown; record without --per-thread."


class Numa:
    def __init__(self, file: PerfFile) -> None:
        self._cpus = file.features.get(Feature.NUMA_TOPOLOGY)
        self._memory = file.features.get(Feature.MEM_TOPOLOGY)
        self._cpu_nodes = per_distinct(self._node_of_cpu, 1, np.int64)
        self._block_nodes = per_distinct(self._node_of_block, 1, np.int64)
        self._groups = GroupBy(2)
        self._has_physical = False

    def _node_of_cpu(self, cpu: int) -> int:
        for node in self._cpus:
            with suppress(OptionError):
                if any(low <= cpu <= high for low, high in parse_cpus(node.cpus)):
                    return int(node.node)
        return -1

    def _node_of_block(self, block: int) -> int:
        byte, bit = divmod(block, 8)
        holders = (
            node for node in self._memory.nodes if byte < len(node.blocks) and node.blocks[byte] >> bit & 1
        )
        return next((node.node & 0xFFFF_FFFF for node in holders), -1)

    def add(self, accesses: Accesses) -> None:
        physical = accesses.spe.has(Slot.PHYSICAL)
        self._has_physical |= bool(physical.any())
        if physical.any() and self._cpus and self._memory and self._memory.block_size:
            rows = accesses.rows.where(physical)
            self._groups.add(
                [self._cpu_nodes(rows.cpu), self._block_nodes(rows.phys_addr // self._memory.block_size)],
                samples=1,
                timed=rows.spe.has(Slot.TOTAL),
                lat=rows.spe.lat,
                judged=rows.spe.has(Slot.EVENTS),
                llc_misses=rows.spe.event("llc-miss"),
            )

    def table(self, top: int | None, reports_llc: bool) -> Table:
        groups = self._groups
        if not len(groups):
            return Table(note=_NO_TOPOLOGY if self._has_physical else _NO_PHYSICAL)
        chosen = ranked(top, groups.sum("lat"), groups.sum("samples"))
        cpu_node, mem_node = groups.key(0)[chosen], groups.key(1)[chosen]

        def total(name: str) -> Column:
            return groups.sum(name)[chosen]

        columns = {
            "cpu_node": known(cpu_node, cpu_node >= 0),
            "mem_node": known(mem_node, mem_node >= 0),
            "locality": known(
                np.where(cpu_node == mem_node, "local", "remote"), (cpu_node >= 0) & (mem_node >= 0)
            ),
            "samples": total("samples").tolist(),
            "lat_total": known(total("lat"), total("timed")),
            "lat_share": ratio(total("lat"), int(groups.sum("lat").sum()) * (total("timed") > 0)),
            "lat_mean": ratio(total("lat"), total("timed"), 1),
            "llc_misses": known(total("llc_misses"), total("judged") * reports_llc),
        }
        return Table(rows_of(columns), len(groups), _NO_CPUS if (cpu_node < 0).any() else None)
