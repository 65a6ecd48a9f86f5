import os
from typing import Annotated

import typer

from perfspe.analysis.passes import run
from perfspe.analysis.ranking import Order
from perfspe.analysis.summary import summarize
from perfspe.analysis.views.annotate import annotate as analyse
from perfspe.analysis.views.code import profile_code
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
    symbol, capture = _told_apart(symbol, capture)
    with opened(capture.path, read) as scan:
        listing = analyse(
            run(scan, profile_code(scan)), symbol, top, None if as_json else _NEIGHBOURHOODS, order
        )
    show(summarize(scan), [listing_section(listing, order)], as_json, **listing.function)


def _told_apart(first: str | None, capture: FileOptions) -> tuple[str | None, FileOptions]:
    """The symbol and the file may come in either order, and either may be left out."""
    second = capture.file
    if first is None or capture.input is not None:
        return first, capture
    if _likeness_to_capture(first) > (0 if second is None else _likeness_to_capture(second)):
        return second, FileOptions(first)
    return first, capture


def _likeness_to_capture(word: str) -> int:
    """A program often has the name of one of its functions, so being a file is not enough."""
    if word == "-" or (os.path.exists(word) and not _is_program(word)):
        return 2
    return int(word.endswith(".data") or (os.sep in word and "(" not in word))


def _is_program(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"
