"""Takes both tools through every planned run."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from perfspe.analysis.report.build import Query, build_report
from perfspe.analysis.report.entries import ReportMode
from perfspe.capture.health import counted
from perfspe.capture.session import Session
from perfspe.render.perf.report import PlainStyle, report_text
from perfspe.symbols import SearchPaths
from perfspe.verify.differences import EVERY_CAUSE, NO_CAUSE, Cause
from perfspe.verify.outcome import Outcome, Part
from perfspe.verify.packets import expected_packets, same_packet
from perfspe.verify.perf import PerfError
from perfspe.verify.plan import Run, left_out, plan
from perfspe.verify.prediction import Prediction
from perfspe.verify.probe import Traits
from perfspe.verify.reference import Live, Saved
from perfspe.verify.rows import SEPARATOR, Key, ReportRows, compare_rows, read_rows
from perfspe.verify.samples import expected_samples, same_values, same_without_line
from perfspe.verify.streams import Reader, StreamComparison

_ORDER_AND_SPELLING = Cause.EQUAL_TIMESTAMPS | Cause.CONTROL_CHARACTERS


def pinned_kallsyms(paths: SearchPaths, scratch: Path) -> str | None:
    """A kallsyms that both tools can read again and again, and that keeps perf from the host's."""
    if paths.kallsyms is None:
        return None if paths.vmlinux is not None else os.devnull
    if not os.path.exists(paths.kallsyms) or not stat.S_ISFIFO(os.stat(paths.kallsyms).st_mode):
        return paths.kallsyms
    with open(paths.kallsyms, "rb") as pipe, open(scratch / "kallsyms", "wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return copy.name


def compare(path: str, session: Session, reference: Live | Saved) -> Outcome:
    manifest = reference.manifest
    reference.bind(path, session.file, session.options)
    session.survey()
    outcome = Outcome(session.file.name, manifest.perf, left_out=left_out(session, manifest.traits))
    for planned in plan(session, manifest.traits):
        run, chunks = reference.start(planned)
        part = Part(run.name, shlex.join(run.arguments).replace("'\t'", r"$'\t'"))
        with closing(chunks):
            if run.fields:
                reader = Reader(chunks)
                if not outcome.parts and not reader.lines(1):
                    raise PerfError(reference.no_samples())
                _compare_samples(part, reader, session, run, manifest.traits)
            elif run.sort:
                met = NO_CAUSE | sum(outcome.parts[0].causes)
                # The branch report is run with no period, and perf's Latency column is then all zeros.
                theirs = read_rows(chunks, with_latency=run.mode != ReportMode.BRANCH)
                _compare_report(part, theirs, session, run, manifest.traits, met)
            else:
                _compare_packets(part, chunks, session, manifest.traits)
        outcome.parts.append(part)
        if part.respelled and "srcline" in run.fields:
            samples = counted(part.respelled, "sample")
            outcome.left_out.append(f"the file that addr2line guesses for {samples} with no source line")
    outcome.left_out += [
        f"the {name} field: perf refuses it for this capture" for name in manifest.refused_fields
    ]
    reference.finish()
    return outcome


def _compare_samples(part: Part, reader: Reader, session: Session, run: Run, traits: Traits) -> None:
    equivalent = same_without_line if "srcline" in run.fields else None
    comparison = StreamComparison(
        part, reader, partial(same_values, traits) if traits.is_older else equivalent
    )
    comparison.run(expected_samples(Prediction(session, traits), run.itrace(traits), run.fields))


def _compare_report(
    part: Part, theirs: ReportRows, session: Session, run: Run, traits: Traits, met: Cause
) -> None:
    """A row counts under a cause that the samples have `met` if it would be another without it."""

    def rows_with(causes: Cause) -> ReportRows:
        wall_time = not traits.is_older and run.mode != ReportMode.BRANCH
        query = Query(run.itrace(traits), sort=run.sort, mode=run.mode, grouped=True, wall_time=wall_time)
        report = build_report(Prediction(session, traits, causes), query)
        return read_rows(
            report_text(report, PlainStyle(counts=True, separator=SEPARATOR), session.options.filters, 0)
        )

    expected = rows_with(EVERY_CAUSE)
    without = {cause: rows_with(EVERY_CAUSE & ~cause) for cause in met & ~_ORDER_AND_SPELLING}

    def causes_of(key: Key) -> int:
        return sum(cause for cause, rows in without.items() if rows.figures(key) != expected.figures(key))

    compare_rows(part, theirs, expected, causes_of, splits=run.mode == ReportMode.BRANCH)


def _compare_packets(part: Part, chunks: Iterator[bytes], session: Session, traits: Traits) -> None:
    comparison = StreamComparison(part, Reader(chunks), None if traits.packet_spelling else same_packet)
    comparison.run(expected_packets(session))
