"""Runs analyses over a capture. Those that run together share each pass, and so each decoded column.

An analysis is a generator. For each pass that it needs, it yields the function that takes the batches;
then it returns its result.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

from perfspe.capture.scan import Scan
from perfspe.errors import MissingDataError
from perfspe.samples.rows import SpeRows
from perfspe.spe.packets import Slot

T = TypeVar("T")
Passes: TypeAlias = Generator[Callable[[SpeRows], object], None, T]


def run(scan: Scan, analysis: Passes[T]) -> T:
    return run_together(scan, analysis)[0]


def run_together(scan: Scan, *analyses: Passes[Any]) -> list[Any]:
    scan.require_spe()
    results: dict[int, Any] = {}
    while True:
        consumers = []
        for index, analysis in enumerate(analyses):
            try:
                consumers.append(next(analysis))
            except StopIteration as end:
                results.setdefault(index, end.value)
        if not consumers:
            return [results[index] for index in range(len(analyses))]
        for rows in scan.records(ordered=False):
            for consume in consumers:
                consume(rows)


def filters_in_force(scan: Scan) -> dict[str, str]:
    """Each option that narrows the capture, with its value."""
    filters = scan.filters
    cpus = [f"{low}-{high}" if low < high else low for low, high in filters.cpus]
    lists = {"--pid": filters.pids, "--tid": filters.tids, "--cpu": cpus, "--comms": filters.comms}
    lists |= {"--dsos": filters.dsos, "--symbols": filters.symbols, "--time": [*filter(None, [filters.time])]}
    return {option: ",".join(map(str, values)) for option, values in lists.items() if values}


def refuse(scan: Scan, needed: Slot | None, lack: str) -> None:
    """Call it when a view found nothing to work on. It raises, unless the filters are to blame.

    They are, if the capture has the `needed` packet.
    """
    present = scan.counts.present
    if present and not (filters_in_force(scan) and needed and present >> needed.bit & 1):
        raise MissingDataError(f"{scan.file.name} has {lack}")
