from typing import Annotated

import typer

from perfspe.analysis.calls import sampled_calls
from perfspe.analysis.passes import run_together
from perfspe.analysis.summary import summarize
from perfspe.analysis.views.callers import callers as analyse
from perfspe.analysis.views.code import profile_code
from perfspe.cli.name_and_file import told_apart
from perfspe.cli.shared import FileOptions, Json, ReadOptions, Top, opened, option
from perfspe.cli.view import show
from perfspe.render.views.tracing import calls_section

_ROWS = 15


def callers(
    capture: FileOptions,
    read: ReadOptions,
    symbol: Annotated[
        str | None, typer.Argument(metavar="[SYMBOL]", help="A function; the hottest by default.")
    ] = None,
    callees: Annotated[bool, option("--callees", text="List what it calls instead.")] = False,
    top: Top = None,
    as_json: Json = False,
) -> None:
    """List who calls a function, from the sampled calls.

    Example: perfspe callers memcpy perf.data
    """
    symbol, capture = told_apart(symbol, capture)
    with opened(capture.path, read) as scan:
        code, calls = run_together(scan, profile_code(scan, distributions=()), sampled_calls(scan))
        found = analyse(code, calls, symbol, top or (None if as_json else _ROWS), callees)
    show(summarize(scan), [calls_section(found, callees)], as_json, read, sym=found.function, callees=callees)
