from typing import Annotated

from perfspe.analysis.passes import run
from perfspe.analysis.summary import summarize
from perfspe.analysis.views.timeline import timeline as analyse
from perfspe.cli.shared import FileOptions, Json, ReadOptions, Top, opened, option
from perfspe.cli.view import show
from perfspe.render.views.tracing import timeline_section

_MOST_SLICES = 10_000


def timeline(
    capture: FileOptions,
    read: ReadOptions,
    slices: Annotated[
        int, option("--slices", text="20 by default.", value="N", min=1, max=_MOST_SLICES)
    ] = 20,
    top: Top = None,
    as_json: Json = False,
) -> None:
    """Show the phases of a run: latency by cause, and the top function, over time.

    Example: perfspe timeline perf.data --slices 40
    """
    with opened(capture.path, read) as scan:
        table = run(scan, analyse(scan, slices, top))
    show(summarize(scan), [timeline_section(table)], as_json, read)
