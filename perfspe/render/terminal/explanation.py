"""What `explain` found, on one screen."""

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from perfspe.analysis.summary import Summary
from perfspe.render.explanation import Told, ToldFinding
from perfspe.render.terminal.console import print_summary, print_wrapped

_MOST_DOUBTS = 3
_INDENT = " " * 3


def print_explanation(console: Console, summary: Summary, told: Told) -> None:
    print_summary(console, summary, with_losses=False)
    doubts = told.doubts[:_MOST_DOUBTS] + ["perfspe info has more."] * (len(told.doubts) > _MOST_DOUBTS)
    verdict = Text(told.verdict, "bold yellow" if doubts else "bold green")
    print_wrapped(console, Text(" ").join([verdict, *map(Text, doubts)]))
    for number, finding in enumerate(told.findings, 1):
        console.print()
        _print_finding(console, number, finding)
    console.line(bool(told.closing))
    for sentence in told.closing:
        print_wrapped(console, Text(sentence, "dim" if told.findings else ""))


def _print_finding(console: Console, number: int, finding: ToldFinding) -> None:
    weight = f": {finding.weight}" if finding.weight else ""
    print_wrapped(console, Text.assemble((f"{number}. {finding.title}", "bold magenta"), (weight, "bold")))
    line_width = max(cell_len(suspect.line) for suspect in finding.suspects)
    for suspect in finding.suspects:
        parts = [
            Text(suspect.line.ljust(line_width), "green"),
            Text(suspect.field or "", "cyan"),
            Text(f"({suspect.remark})" if suspect.remark else ""),
        ]
        line = Text(_INDENT) + Text("  ").join(filter(None, parts))
        if suspect.text and line.cell_len + 2 + cell_len(suspect.text) <= console.width:
            line.append(f"  {suspect.text}", "dim")
        line.rstrip()
        console.print(line, soft_wrap=True)
    for text in (Text(finding.evidence), Text.assemble(("Usually tried: ", "dim"), finding.tried)):
        for line in text.wrap(console, max(console.width - len(_INDENT), 1)):
            line.rstrip()
            console.print(Text(_INDENT) + line, soft_wrap=True)
    # The terminal wraps a long command, so that it can still be copied.
    console.print(Text.assemble(_INDENT, ("More: ", "dim"), finding.command), soft_wrap=True)
