"""The few facts that head a report. Make it after a pass over the records."""

from dataclasses import dataclass

from perfspe.capture.health import Finding, findings
from perfspe.capture.session import Session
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


def summarize(session: Session) -> Summary:
    file, machine, times = session.file, session.machine, session.time_range()
    has_seconds = times is not None and (machine.clock.calibrated or not session.queues)
    described = file.features.get(Feature.CPUDESC)
    return Summary(
        file.name,
        file.features.get(Feature.HOSTNAME),
        [core.name for core in machine.cores] if session.queues else [described] if described else [],
        times[1] - times[0] if times and has_seconds else None,
        sum(queue.tally.records for queue in session.queues),
        file.sample_counts.total(),
        [finding for finding in findings(session) if finding.severity == "loss"],
    )
