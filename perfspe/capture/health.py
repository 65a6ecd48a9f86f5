"""What is lost from a capture or missing in it, each with its remedy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from perfspe.capture.scan import Scan
from perfspe.errors import CaptureError
from perfspe.perfdata.layouts import AuxFlag, Record
from perfspe.spe.packets import OTHER_ADDRESS_BIT, OTHER_COUNTERS, Slot, other_counter_slot
from perfspe.timeline.queues import is_snapshot

_LARGER_AUX_BUFFER = "record with a larger AUX buffer (-m ,64M) or a longer period (-c)"
_AUX_FAULTS = (
    (AuxFlag.TRUNCATED, "aux-truncated", "ran full and truncated the trace", _LARGER_AUX_BUFFER),
    (
        AuxFlag.PARTIAL,
        "aux-partial",
        "had gaps",
        "stop any KVM guest on those CPUs, or " + _LARGER_AUX_BUFFER,
    ),
    (
        AuxFlag.COLLISION,
        "aux-collided",
        "had collisions, so the core dropped samples",
        "record with a longer period (-c) and jitter=1",
    ),
)
RECORD_THREADS = "record with --switch-events, or as root on a kernel with CONFIG_PID_IN_CONTEXTIDR"


@dataclass(frozen=True)
class Finding:
    """`loss` is data that is gone; `warning` limits the results; `note` is for information."""

    kind: str
    severity: Literal["loss", "warning", "note"]
    message: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.message}; {self.remedy}" if self.remedy else self.message


NO_MATCH = Finding(
    "no-match", "warning", "no sample passes the filters", "perfspe report shows what there is"
)


def findings(scan: Scan) -> list[Finding]:
    """What the passes made so far have shown."""
    no_match = [NO_MATCH] * scan.filters_match_nothing
    return [*_losses(scan), *no_match, *_trace_findings(scan), *binary_findings(scan)]


def check_losses(scan: Scan, strict: bool = False) -> str:
    """Returns what was lost, in one sentence. Raises if that is everything, or with `strict`, anything."""
    lost = "; ".join(finding.message for finding in _losses(scan) if finding.severity == "loss")
    if lost and _nothing_readable(scan):
        raise CaptureError(scan.file.name, f"nothing is readable: {lost}")
    if lost and strict:
        raise CaptureError(scan.file.name, f"{lost} (an error with --strict)")
    return lost


def _nothing_readable(scan: Scan) -> bool:
    """Whether the capture has no ordinary sample, and no SPE record as far as it has been decoded."""
    pairs = zip(scan.queues, scan.counts.queues, strict=True)
    may_have_records = any(met.records or met.bytes_read < queue.size for queue, met in pairs)
    return not scan.file.sample_spans and not may_have_records


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _losses(scan: Scan) -> Iterator[Finding]:
    file = scan.file
    for damage in file.damage.entries:
        where = "" if damage.file == file.name else f"{damage.file}: "
        yield Finding(
            "damage", "loss", f"{where}{damage}", "copy the file again, or record again and let perf finish"
        )
    if not file.trace and len(buffers := file.tables[Record.AUXTRACE]):
        message = "trace buffers were passed over, since no AUXTRACE_INFO record says what they hold"
        yield Finding(
            "no-trace-info", "loss", f"{message} (at offset {buffers['offset'][0]:#x})", "record again"
        )
    for kind, noun in ((Record.LOST, "record"), (Record.LOST_SAMPLES, "sample")):
        table = file.tables[kind][file.tables[kind]["lost"] > 0]
        if len(table):
            lost = counted(sum(table["lost"].tolist()), noun)
            message = f"the kernel lost {lost} (at offset {table['offset'][0]:#x})"
            yield Finding(
                f"lost-{noun}s", "loss", message, "record with a larger buffer (-m) or a longer period (-c)"
            )
    notes = file.tables[Record.AUX]
    for flag, name, what, remedy in _AUX_FAULTS if scan.machine.has_spe else ():
        if len(hit := notes[notes["flags"] & int(flag) != 0]):
            share = f"{len(hit):,} of {counted(len(notes), 'AUX buffer')}"
            message = f"{share} {what} (at offset {hit['offset'][0]:#x})"
            yield Finding(name, "loss", message, remedy)
    if faults := scan.counts.faults:
        counts = {"damaged or incomplete SPE record": faults.dropped_records, "bad byte": faults.bad_bytes}
        message = "dropped " + " and ".join(counted(count, noun) for noun, count in counts.items() if count)
        message += f" (first at offset {faults.first:#x})"
        if is_snapshot(file) and faults.dropped_records <= 2 * len(file.tables[Record.AUXTRACE]):
            yield Finding(
                "dropped", "warning", message, "snapshots start and end in mid-record, so this is expected"
            )
        else:
            yield Finding("dropped", "loss", message, "perfspe dump shows the bytes")


def _trace_findings(scan: Scan) -> Iterator[Finding]:
    file, machine = scan.file, scan.machine
    if file.trace and not machine.has_spe:
        yield Finding("other-trace", "note", f"{file.trace.name} data was passed over", "read it with perf")
    if machine.has_spe and not any(queue.size for queue in scan.queues):
        remedy = "record for longer, with a shorter period (-c), or with fewer filters in the event"
        yield Finding("no-records", "warning", "the capture holds no SPE records", remedy)
    if not scan.queues:
        return
    if file.trace and file.trace.version >= 2 and not file.trace.cpus:
        yield Finding(
            "no-cpus", "warning", "the SPE metadata lists no CPUs", "name the core with --cpu-model"
        )
    if not machine.timeless and not machine.clock.calibrated:
        message = "there is no TIME_CONV record, so times are raw counter ticks and the final mappings apply"
        yield Finding("no-clock", "warning", message, "record with perf 5.13 or later")
    present = scan.counts.present
    if present and not machine.timeless and not present >> Slot.TIMESTAMP.bit & 1:
        message = "the SPE records have no timestamps, so their threads and mappings are uncertain"
        yield Finding("no-timestamp", "warning", message, "record with ts_enable=1 in the event")
    if unlisted := [core for core in machine.cores if not core.sources]:
        if not any(core.implementer or core.part for core in unlisted):
            message = "the file does not name its core (no CPUID), so data sources come from the event bits"
        else:
            names = ", ".join(core.name for core in unlisted)
            message = f"no data source table for {names}, so levels come from the event bits"
        if present >> Slot.SOURCE.bit & 1 or not file.raw:
            yield Finding(
                "unlisted-core", "warning", message, "name a core with the same codes with --cpu-model"
            )
    sources_of_threads = (Record.SWITCH, Record.SWITCH_CPU_WIDE, Record.ITRACE_START)
    has_switches = machine.synchronized and any(len(file.tables[kind]) for kind in sources_of_threads)
    named = present >> Slot.CONTEXT.bit & 1 or has_switches
    if present and not named and not file.raw and any(queue.tid == -1 for queue in scan.queues):
        message = "there are no context packets and no usable switch records, so samples have thread -1"
        yield Finding("no-threads", "warning", message, RECORD_THREADS)
    unknown = [f"counter {index}" for index in OTHER_COUNTERS if present >> other_counter_slot(index) - 1 & 1]
    unknown += ["an address"] * (present >> OTHER_ADDRESS_BIT & 1)
    if unknown:
        message = f"records hold packets with an unknown index ({', '.join(unknown)})"
        yield Finding(
            "unknown-index", "note", message, "perfspe dump shows them, and export keeps the counters"
        )


def binary_findings(scan: Scan) -> Iterator[Finding]:
    if scan.machine.has_located:
        locator = scan.machine.locator
        for dso in sorted(locator.searched):
            if problem := locator.binary(dso).problem:
                cause, _, remedy = problem.removesuffix(".").rpartition("; ")
                message = cause or remedy
                yield Finding("binary", "warning", message[0].lower() + message[1:], remedy if cause else "")
