"""Prints a view in the form that was asked for."""

from collections.abc import Sequence
from typing import Any

from perfspe.analysis.summary import Summary
from perfspe.cli.stdout import write_json
from perfspe.output.views.as_json import view_json
from perfspe.output.views.fields import Section


def show(summary: Summary, sections: Sequence[Section], as_json: bool, **facts: Any) -> None:
    """`facts` are further keys of the JSON object."""
    if as_json:
        write_json(view_json(summary, sections, **facts))
        return
    from perfspe.output.terminal import make_console
    from perfspe.output.views.as_rich import print_view

    print_view(make_console(), summary, sections)
