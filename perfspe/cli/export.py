import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape, glob
from typing import Annotated

import typer

from perfspe.capture.filters import split_list
from perfspe.cli.messages import say
from perfspe.cli.shared import ReadOptions, opened, option
from perfspe.perfdata.source import STDIN

_FORMAT = "parquet, csv, jsonl, spe-parser, bolt or pprof. By default the suffix of OUT decides."
_OUTPUT = "A file; a directory for a Parquet dataset; a prefix for spe-parser; - for text on stdout."


def export(
    read: ReadOptions,
    output: Annotated[str, option("-o", "--output", text=_OUTPUT, value="OUT")],
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="The captures; perf.data by default.")
    ] = None,
    inputs: Annotated[
        list[str] | None, option("-i", "--input", text="A capture, as in perf.", value="FILE", panel="Input")
    ] = None,
    format_name: Annotated[str | None, option("--format", text=_FORMAT, value="NAME")] = None,
    columns: Annotated[
        str | None, option("--columns", text="Only these columns, in this order.", value="LIST")
    ] = None,
    binary: Annotated[
        str | None, option("--binary", text="For bolt: the program or library to optimize.", value="FILE")
    ] = None,
) -> None:
    """Write records as Parquet, CSV or JSON Lines, or a profile for BOLT or pprof.

    Example: perfspe export perf.data -o records.parquet
    """
    from perfspe.export.formats import Export
    from perfspe.export.staging import STDOUT, Staging

    paths = [*(files or ()), *(inputs or ())] or ["perf.data"]
    request = Export(
        output, len(paths), format_name, None if columns is None else split_list(columns), binary
    )
    protected = [*_files_of(paths), *filter(None, (binary, read.kallsyms, read.vmlinux))]
    with _termination_as_interrupt(), Staging(protected) as staging:
        for path in paths:
            with opened(path, read, streams=output == STDOUT) as scan:
                if not request.add(scan, path, staging):
                    say("note", f"{path} repeats an earlier capture, and is exported once")
            scan.capture.close()


def _files_of(captures: list[str]) -> Iterator[str]:
    for path in captures:
        yield "/dev/stdin" if path == STDIN else path
        for pattern in ("data", "data.[0-9]*"):
            yield from glob(os.path.join(escape(path), pattern))


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Lets the staged files be removed when a job is cancelled or its terminal goes away."""
    signals = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    fatal = [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
