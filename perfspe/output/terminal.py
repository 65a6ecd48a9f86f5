"""What the rich renderers share. Text from a capture goes in as `Text`, never as markup."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from perfspe.analysis.summary import Summary

_WIDTH_IN_A_PIPE = 120
_EIGHTHS = " ▏▎▍▌▋▊▉"
_NARROWEST_TEXT = 8
_GAP = 2


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # rich would exit with 1, which stands for a difference.
        raise BrokenPipeError


def make_console() -> Console:
    """A console on stdout. In a pipe, COLUMNS sets the width."""
    console = _Console(file=sys.stdout, markup=False, emoji=False, highlight=False)
    if not console.is_terminal and not os.environ.get("COLUMNS", "").isdigit():
        console.width = _WIDTH_IN_A_PIPE
    return console


def bar(console: Console, fraction: float, width: int) -> Text:
    eighths = max(round(fraction * width * 8), int(fraction > 0))
    if console.options.ascii_only:
        return Text("#" * -(-eighths // 8), "cyan")
    return Text(("█" * (eighths // 8) + _EIGHTHS[eighths % 8]).rstrip(), "cyan")


@dataclass(frozen=True)
class Heading:
    """A column. `elastic` ones are cut to fit, widest first; `optional` ones go before that hurts."""

    title: str
    numeric: bool = False
    elastic: bool = False
    optional: bool = False
    style: str = ""


def print_table(console: Console, headings: Sequence[Heading], rows: Sequence[Sequence[str | Text]]) -> None:
    """Prints one line for each row, within the console's width."""
    cells = [[Text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = _fit(console.width, headings, cells)
    table = Table(box=None, pad_edge=False, header_style="bold")
    overflow: Literal["crop", "ellipsis"] = "crop" if console.options.ascii_only else "ellipsis"
    for index, width in widths.items():
        heading = headings[index]
        justify: Literal["right", "left"] = "right" if heading.numeric else "left"
        table.add_column(
            Text(heading.title),
            justify=justify,
            width=width,
            style=heading.style,
            no_wrap=True,
            overflow=overflow,
        )
    for row in cells:
        table.add_row(*(row[index] for index in widths))
    # Rendered wide, so that rich never squeezes a number; trailing padding is left out.
    for line in console.render_lines(
        table, console.options.update_width(sum(widths.values()) + _GAP * len(widths)), pad=False
    ):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def _fit(room: int, headings: Sequence[Heading], cells: Sequence[Sequence[Text]]) -> dict[int, int]:
    widths = {
        index: max([cell_len(heading.title), *(row[index].cell_len for row in cells)])
        for index, heading in enumerate(headings)
    }

    def excess(cap: int) -> int:
        capped = (min(width, cap) if headings[index].elastic else width for index, width in widths.items())
        return sum(capped) + _GAP * (len(widths) - 1) - room

    for index in reversed(range(len(headings))):
        if headings[index].optional and excess(_NARROWEST_TEXT * 2) > 0:
            del widths[index]
    cap = next((cap for cap in range(room, _NARROWEST_TEXT, -1) if excess(cap) <= 0), _NARROWEST_TEXT)
    return {index: min(width, cap) if headings[index].elastic else width for index, width in widths.items()}


def print_labelled(console: Console, entries: Sequence[tuple[Text, str]]) -> None:
    """Prints each text wrapped, beside its label."""
    indent = max((label.cell_len for label, _ in entries), default=0) + _GAP
    for label, text in entries:
        for number, line in enumerate(Text(text).wrap(console, max(console.width - indent, _NARROWEST_TEXT))):
            line.rstrip()
            lead = Text() if number else label
            console.print(Text.assemble(lead, " " * (indent - lead.cell_len), line), soft_wrap=True)


def duration_text(nanoseconds: int) -> str:
    unit, scale = next(
        (pair for pair in (("s", 1e9), ("ms", 1e6), ("us", 1e3)) if nanoseconds >= pair[1]), ("ns", 1)
    )
    return f"{nanoseconds / scale:,.{2 * (scale > 1)}f} {unit}"


def print_summary(console: Console, summary: Summary, with_losses: bool = True) -> None:
    facts = {
        "host": summary.host,
        "core": ", ".join(summary.cores),
        "duration": None if summary.duration_ns is None else duration_text(summary.duration_ns),
        "SPE records": f"{summary.records:,}" if summary.records or not summary.recorded_samples else None,
        "other samples": f"{summary.recorded_samples:,}" if summary.recorded_samples else None,
        "lost": None if summary.losses else "nothing",
    }
    console.print(Text(summary.file, "bold"), soft_wrap=True)
    line = Text()
    for fact in (Text.assemble((f"{name} ", "dim"), value) for name, value in facts.items() if value):
        if line and line.cell_len + 3 + fact.cell_len > console.width:
            console.print(line)
            line = Text()
        line = Text("   ").join([line, fact] if line else [fact])
    console.print(line)
    for loss in summary.losses if with_losses else ():
        console.print(Text.assemble(("lost ", "bold red"), loss.message))
