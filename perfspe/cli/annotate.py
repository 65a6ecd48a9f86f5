from typing import Annotated

import typer

from perfspe.analysis.passes import run
from perfspe.analysis.ranking import Order
from perfspe.analysis.summary import summarize
from perfspe.analysis.views.annotate import annotate as analyse
from perfspe.analysis.views.code import profile_code
from perfspe.cli.name_and_file import told_apart
from perfspe.cli.shared import FileOptions, Json, ReadOptions, Top, opened
from perfspe.cli.view import Sort, show
from perfspe.render.views.panels import listing_section

_NEIGHBOURHOODS = 40


def annotate(
    capture: FileOptions,
    read: ReadOptions,
    symbol: Annotated[
        str | None, typer.Argument(metavar="[SYMBOL]", help="A function; the hottest by default.")
    ] = None,
    order: Sort = Order.OWN,
    top: Top = None,
    as_json: Json = False,
) -> None:
    """Disassemble a function, with samples, latency and misses on each instruction.

    Example: perfspe annotate chase_pointers perf.data
    """
    symbol, capture = told_apart(symbol, capture)
    with opened(capture.path, read) as scan:
        code = run(scan, profile_code(scan, order.distributions(as_json)))
        listing = analyse(code, symbol, top, None if as_json else _NEIGHBOURHOODS, order)
    show(summarize(scan), [listing_section(listing, order)], as_json, read, **listing.function)
