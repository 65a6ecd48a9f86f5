"""The few facts that head a report. Make it after a pass over the records."""

from dataclasses import dataclass

from perfspe.capture.health import Finding, findings
from perfspe.capture.scan import Scan
from perfspe.perfdata.features import Feature


@dataclass(frozen=True)
class Summary:
    file: str
    host: str | None
    cores: list[str]
    duration_ns: int | None
    records: int
    """SPE records decoded, before any filter but that on CPUs."""
    recorded_samples: int
    losses: list[Finding]


def summarize(scan: Scan) -> Summary:
    file, machine, times = scan.file, scan.machine, scan.time_range()
    has_seconds = times is not None and (machine.clock.calibrated or not scan.queues)
    described = file.features.get(Feature.CPUDESC)
    return Summary(
        file.name,
        file.features.get(Feature.HOSTNAME),
        [core.name for core in machine.cores] if scan.queues else [described] if described else [],
        times[1] - times[0] if times and has_seconds else None,
        scan.counts.records,
        file.sample_counts.total(),
        [finding for finding in findings(scan) if finding.severity == "loss"],
    )
