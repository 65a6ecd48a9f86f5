from typing import Annotated

from perfspe.analysis import explain as analysis
from perfspe.analysis.calls import sampled_calls
from perfspe.analysis.passes import run, run_together
from perfspe.analysis.ranking import Order
from perfspe.analysis.summary import summarize
from perfspe.analysis.views.code import profile_code
from perfspe.analysis.views.lacks import or_reason
from perfspe.analysis.views.sharing import sharing
from perfspe.cli.shared import FileOptions, Json, ReadOptions, opened, option
from perfspe.cli.stdout import write_json, write_text
from perfspe.errors import OptionError
from perfspe.render.explanation import told
from perfspe.render.json.explanation import explanation_json
from perfspe.render.markdown import explanation_markdown


def explain(
    capture: FileOptions,
    read: ReadOptions,
    top: Annotated[int | None, option("--top", text="Findings to show.", value="N", min=1)] = None,
    markdown: Annotated[bool, option("--markdown", text="Print Markdown, for a ticket.")] = False,
    as_json: Json = False,
) -> None:
    """Say whether the capture can be trusted, and what in it matters most.

    Example: perfspe explain perf.data
    """
    if markdown and as_json:
        raise OptionError("give --markdown or --json, not both")
    with opened(capture.path, read) as scan:
        contended = sharing(scan, analysis.SHARED_LINES, analysis.ACCESSES_OF_A_LINE)
        profiled = profile_code(scan, Order.OWN.distributions())
        code, shared, _ = run_together(scan, profiled, or_reason(contended), sampled_calls(scan))
        found = run(scan, analysis.explain(code, shared, top or (None if as_json else analysis.FINDINGS)))
    summary, sentences = summarize(scan), told(found, read.arguments(capture.path), read.full_names)
    if as_json:
        write_json(explanation_json(summary, found, sentences))
    elif markdown:
        write_text(explanation_markdown(summary, sentences))
    else:
        from perfspe.render.terminal.console import make_console
        from perfspe.render.terminal.explanation import print_explanation

        print_explanation(make_console(), summary, sentences, fits_screen=top is None)
