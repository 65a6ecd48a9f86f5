"""The binaries as perf finds them: not beside the capture, and not in simpleperf's tables."""

import os
from dataclasses import replace

from perfspe.columns.batch import lazy
from perfspe.locate.locator import Locator
from perfspe.samples.machine import Machine
from perfspe.symbols import Binaries, Binary, BinaryKind, SearchPaths
from perfspe.symbols.files import under
from perfspe.timeline.threads import Threads


class MachineOfPerf(Machine):
    """Has the binaries of `own`, perfspe's machine, and so reads no symbol table twice."""

    def __init__(self, own: Machine, paths: SearchPaths, hides_nearby: bool) -> None:
        super().__init__(own.file, paths, None, like_perf=True)
        self._own = own
        self._hides_nearby = hides_nearby

    @lazy
    def locator(self) -> Locator:
        return _PerfLocator(self._own, self.threads, self._paths, self._hides_nearby)


class _PerfLocator(Locator):
    def __init__(self, own: Machine, threads: Threads, paths: SearchPaths, hides_nearby: bool) -> None:
        self._own = own
        self._paths = paths
        self._hides_nearby = hides_nearby
        self._elsewhere = Binaries(replace(paths, capture_dir=None))
        self._from_simpleperf = set(own.file.simpleperf.files())
        self._chosen: dict[int, Binary] = {}
        super().__init__(own.file, threads, paths, like_perf=True)

    def binary(self, dso: int) -> Binary:
        if dso not in self._chosen:
            binary = self._own.locator.binary(dso)
            if self._is_nearby(binary):
                binary = self._elsewhere.get(binary.id)
            self._chosen[dso] = Binary(binary.id, self._paths) if self._is_nearby(binary) else binary
        return self._chosen[dso]

    def _is_nearby(self, binary: Binary) -> bool:
        given = self._paths.kallsyms, self._paths.vmlinux
        if not self._hides_nearby or binary.found is None or binary.found in given:
            return False
        if not os.path.exists(binary.found):
            return binary.id.path in self._from_simpleperf
        in_place = under(self._paths.symfs or "/", os.fsdecode(binary.id.path))
        is_beside = _same(os.path.dirname(binary.found), self._own.file.directory or "")
        return is_beside and binary.id.kind != BinaryKind.KERNEL and not _same(binary.found, in_place)


def _same(one: str, other: str) -> bool:
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)
