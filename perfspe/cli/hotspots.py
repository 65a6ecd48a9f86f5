from typing import Annotated

from perfspe.analysis.calls import sampled_calls
from perfspe.analysis.passes import run, run_together
from perfspe.analysis.ranking import Order
from perfspe.analysis.summary import summarize
from perfspe.analysis.views.code import profile_code
from perfspe.analysis.views.hotspots import By
from perfspe.analysis.views.hotspots import hotspots as rank
from perfspe.cli.shared import FileOptions, Json, ReadOptions, Top, opened, option
from perfspe.cli.view import Sort, show
from perfspe.render.views.panels import hotspot_section

_ROWS, _JSON_ROWS = 15, 100_000


def hotspots(
    capture: FileOptions,
    read: ReadOptions,
    by: Annotated[
        By, option("--by", text="What a row is; ip, an instruction, by default. line is your own.")
    ] = By.IP,
    order: Sort = Order.OWN,
    top: Top = None,
    as_json: Json = False,
) -> None:
    """Rank instructions by their own latency, and say why each stalls.

    Example: perfspe hotspots perf.data --by line
    """
    with opened(capture.path, read) as scan:
        # Most programs have a hot helper, and counting the calls now spares a second pass for its callers.
        calls = [] if by in (By.DSO, By.CPU) else [sampled_calls(scan)]
        code, *_ = run_together(scan, profile_code(scan, order.distributions(as_json), by.split_key), *calls)
        table = run(scan, rank(code, by, top or (_JSON_ROWS if as_json else _ROWS), order))
    show(summarize(scan), [hotspot_section(table, by, order)], as_json, read, by=by.value)
