"""Fills in the page's template. Everything from the capture is escaped, and nothing is fetched."""

import base64
import hashlib
import math
import os
from importlib.resources import files
from typing import Any, NamedTuple

from perfspe.analysis.views.heat_map import SLICES, HeatMap
from perfspe.analysis.views.hotspots import By
from perfspe.analysis.views.overview import Overview
from perfspe.render.headings import duration_text, remarks
from perfspe.render.views import columns, panels
from perfspe.render.views.columns import Panel
from perfspe.render.views.short import with_short_names
from perfspe.version import VERSION

_SHADES = 9
_TIME_MARKS = 4


class _Chapter(NamedTuple):
    name: str
    question: str
    content: list[Panel] | str
    """Or the reason that there is none."""


def html_page(found: Overview, full_names: bool = False) -> str:
    import jinja2

    template, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    heat = found.heat_map
    moments = [heat.duration * mark // _TIME_MARKS for mark in range(_TIME_MARKS + 1)]
    page = environment.from_string(template).render(
        version=VERSION,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        found=found,
        name=os.path.basename(found.summary.file),
        chapters=[own if full_names else _shortened(own) for own in _chapters(found)],
        shades=_shades(heat),
        darkest=_SHADES,
        slices=SLICES,
        moments=[duration_text(moment) if heat.in_nanoseconds else f"{moment:,} ticks" for moment in moments],
        fields=columns,
        remarks=remarks(found.summary),
        duration_text=duration_text,
        sort_key=_sort_key,
    )
    # A file's name, as the system gives it, can hold bytes that are not UTF-8.
    return page.encode(errors="backslashreplace").decode()


def _chapters(found: Overview) -> list[_Chapter]:
    memory, sharing, branches = found.memory, found.sharing, found.branches
    hotspots = [
        panels.hotspot_section(found.instructions, By.IP),
        panels.hotspot_section(found.functions, By.SYM),
    ]
    return [
        _Chapter("Hotspots", "Which code stalls, and why", hotspots),
        _Chapter(
            "Memory",
            "Where loads were served, and which data costs the most",
            memory if isinstance(memory, str) else panels.memory_sections(memory),
        ),
        _Chapter(
            "Sharing",
            "Cache lines that threads fight over",
            sharing if isinstance(sharing, str) else [panels.sharing_section(sharing)],
        ),
        _Chapter(
            "Branches",
            "What the predictor gets wrong",
            branches if isinstance(branches, str) else [panels.branch_section(branches)],
        ),
        _Chapter(
            "Code",
            "The hottest functions, annotated",
            [*map(panels.listing_section, found.listings)]
            or "No sample lies in a named function; give the binaries with --symfs.",
        ),
    ]


def _shortened(chapter: _Chapter) -> _Chapter:
    content = chapter.content
    return chapter if isinstance(content, str) else chapter._replace(content=with_short_names(content))


def _shades(heat: HeatMap) -> list[list[int]]:
    """On a logarithmic scale of latency, or of samples if there is no latency."""
    key = "latency" if any(any(band["latency"]) for band in heat.bands) else "samples"
    weights = [weight for band in heat.bands for weight in band[key] if weight]
    least, most = min(weights, default=1), max(weights, default=1)
    scale = (_SHADES - 1) / math.log(most / least) if most > least else 0
    return [
        [1 + round(math.log(max(weight, least) / least) * scale) for weight in band[key]]
        for band in heat.bands
    ]


def _sort_key(value: Any) -> Any:
    """Absent is empty. Numbers are written as they are, and the script reads whole ones exactly."""
    return "" if value is None else (value[0] if value else "") if isinstance(value, list) else value
