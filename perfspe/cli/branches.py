from perfspe.analysis.passes import run
from perfspe.analysis.summary import summarize
from perfspe.analysis.views.branches import branches as analyse
from perfspe.cli.shared import FileOptions, Json, ReadOptions, Top, opened
from perfspe.cli.view import show
from perfspe.render.views.panels import branch_section

# Sites, and the targets listed for each.
_LIMITS, _JSON_LIMITS = (15, 8), (100_000, None)


def branches(capture: FileOptions, read: ReadOptions, top: Top = None, as_json: Json = False) -> None:
    """Rank branches by mispredictions, with the targets of indirect ones.

    Example: perfspe branches perf.data --top 10
    """
    sites, targets = _JSON_LIMITS if as_json else _LIMITS
    with opened(capture.path, read) as scan:
        table = run(scan, analyse(scan, top or sites, targets))
    show(summarize(scan), [branch_section(table)], as_json, read)
