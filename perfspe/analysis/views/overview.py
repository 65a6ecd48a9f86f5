"""Every view at once, for the HTML page."""

from dataclasses import dataclass

from perfspe.analysis.passes import run_together
from perfspe.analysis.summary import Summary, summarize
from perfspe.analysis.views.annotate import Listing, hottest_functions, listing
from perfspe.analysis.views.branches import branches
from perfspe.analysis.views.code import profile_code
from perfspe.analysis.views.heat_map import HeatMap, heat_map
from perfspe.analysis.views.hotspots import By, hotspots
from perfspe.analysis.views.lacks import or_reason
from perfspe.analysis.views.memory import Memory, memory
from perfspe.analysis.views.sharing import sharing
from perfspe.capture.health import Finding, findings
from perfspe.capture.scan import Scan
from perfspe.columns.table import Table

_FUNCTIONS = 5
_DETAILS = 12
_ROWS = 15


@dataclass(frozen=True)
class Overview:
    """In place of a view that the capture cannot support stands the reason."""

    summary: Summary
    findings: list[Finding]
    instructions: Table
    functions: Table
    listings: list[Listing]
    memory: Memory | str
    sharing: Table | str
    branches: Table | str
    heat_map: HeatMap
    quoted_files: list[str]


def overview(scan: Scan, top: int | None) -> Overview:
    top = top or _ROWS
    code, data, shared, branching, heat = run_together(
        scan,
        profile_code(scan),
        or_reason(memory(scan, top)),
        or_reason(sharing(scan, top, _DETAILS)),
        or_reason(branches(scan, top, _DETAILS)),
        heat_map(scan),
    )
    instructions, functions = run_together(scan, hotspots(code, By.IP, top), hotspots(code, By.SYM, top))
    listings = [listing(code, symbol, None, top) for symbol in hottest_functions(code, min(top, _FUNCTIONS))]
    quoted = scan.machine.locator.quoted_files()
    return Overview(
        summarize(scan),
        findings(scan),
        instructions,
        functions,
        listings,
        data,
        shared,
        branching,
        heat,
        quoted,
    )
