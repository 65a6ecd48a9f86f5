"""`perfspe.open` and the capture that it returns."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from perfspe.api.arguments import Names, Numbers, Path, as_names, as_numbers, as_path, as_text
from perfspe.api.stream import Stream
from perfspe.capture.filters import Filters, parse_times
from perfspe.capture.health import check_losses, findings
from perfspe.capture.sample_table import sample_cells, sample_fields
from perfspe.capture.session import Options, Session
from perfspe.capture.table import RECORD_FIELDS, USUAL_FIELDS, Cells, Table, choose, records_for
from perfspe.errors import CaptureError
from perfspe.perfdata.features import Feature
from perfspe.samples.itrace import Itrace
from perfspe.symbols import SearchPaths


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """What a capture says about its recording. A fact that it does not state is None."""

    host: str | None
    os_release: str | None
    arch: str | None
    perf_version: str | None
    command: tuple[str, ...] | None
    cpus: int | None
    """How many CPUs were online."""
    cores: tuple[str, ...]
    """The models of core that wrote SPE data."""
    events: tuple[str, ...]
    """The events that were recorded."""
    has_spe: bool


def _metadata(session: Session) -> Metadata:
    stated = session.file.features.get
    command, cpus = stated(Feature.CMDLINE), stated(Feature.NRCPUS)
    return Metadata(
        host=stated(Feature.HOSTNAME),
        os_release=stated(Feature.OSRELEASE),
        arch=stated(Feature.ARCH),
        perf_version=stated(Feature.VERSION),
        command=None if command is None else tuple(command),
        cpus=None if cpus is None else cpus.online,
        cores=tuple(core.name for core in session.machine.cores) if session.queues else (),
        events=tuple(event.name for event in session.file.events),
        has_spe=session.machine.has_spe,
    )


class Capture:
    """An open capture, from `perfspe.open`. As an Arrow source it stands for its `records()`."""

    def __init__(self, session: Session, strict: bool) -> None:
        self._session = session
        self._strict = strict
        self._closed = False
        # DuckDB reads on its own threads, and may read twice at once; the session's caches allow only one.
        self._lock = threading.RLock()
        self.metadata = _metadata(session)
        check_losses(self._session, self._strict)

    @property
    def warnings(self) -> list[str]:
        """What is lost or missing, with the remedy. Damaged records and missing binaries show once read."""
        with self._lock:
            return [str(finding) for finding in findings(self._session)]

    def records(self, columns: Names = None) -> Stream:
        """One row for each SPE record. By default, every column but the counters of unknown index."""
        self._session.require_spe()
        fields = choose(as_names("columns", columns) or USUAL_FIELDS, RECORD_FIELDS)
        table = Table(fields, self._session)
        return Stream(table, lambda: self._read(lambda: map(table.read, records_for(self._session, fields))))

    def samples(self, columns: Names = None, *, itrace: str | None = None) -> Stream:
        """One row for each line of `perf script`: ordinary samples, and those that `itrace` synthesizes."""
        synthesis = Itrace.parse(as_text("itrace", itrace))
        known = sample_fields(self._session.event_names(synthesis))
        table = Table(choose(as_names("columns", columns) or known, known), self._session)
        return Stream(table, lambda: self._read(lambda: sample_cells(self._session, synthesis, table)))

    def to_arrow(self) -> Any:
        """Reads all records into a `pyarrow.Table`."""
        return self.records().to_arrow()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.records().__arrow_c_stream__(requested_schema)

    def close(self) -> None:
        """Closes the file. Batches and tables that were read stay valid."""
        with self._lock:
            self._closed = True
            self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<perfspe.Capture {self._session.file.name}>"

    def _read(self, start: Callable[[], Iterator[list[Cells]]]) -> Iterator[list[Cells]]:
        batches = start()
        while True:
            with self._lock:
                if self._closed:
                    raise CaptureError(self._session.file.name, "the capture is closed")
                batch = next(batches, None)
                if batch is None:
                    check_losses(self._session, self._strict)
                    return
            yield batch


def open(
    path: Path,
    *,
    raw: bool = False,
    cpu_model: str | None = None,
    strict: bool = False,
    symfs: Path | None = None,
    kallsyms: Path | None = None,
    vmlinux: Path | None = None,
    buildid_dir: Path | None = None,
    demangle: bool = True,
    pid: Numbers = None,
    tid: Numbers = None,
    cpu: Numbers = None,
    comms: Names = None,
    dsos: Names = None,
    symbols: Names = None,
    time: str | None = None,
) -> Capture:
    """Opens a perf.data file or directory. Each keyword means what the command-line option of its name does.

    A filter takes one value or a list. With `strict`, lost or damaged data is a `CaptureError`: here if the
    container shows it, else at the end of a stream.
    """
    places = {"symfs": symfs, "kallsyms": kallsyms, "vmlinux": vmlinux, "buildid_dir": buildid_dir}
    given = {name: as_path(name, place) for name, place in places.items() if place is not None}
    filters = Filters(
        as_numbers("pid", pid),
        as_numbers("tid", tid),
        [(number, number) for number in as_numbers("cpu", cpu)],
        as_names("comms", comms),
        as_names("dsos", dsos),
        as_names("symbols", symbols),
        as_text("time", time),
    )
    if time is not None:
        # Refused now, and not in the middle of some other library's query.
        parse_times(time, lambda: (0, 0))
    paths = SearchPaths(**given, demangle=demangle)
    session = Session(as_path("path", path), Options(raw, as_text("cpu_model", cpu_model), paths, filters))
    try:
        return Capture(session, strict)
    except BaseException:
        session.close()
        raise
