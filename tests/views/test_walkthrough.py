"""Runs the commands of docs/walkthrough.md. Every line that the page shows must be printed, in order."""

import re
import shlex

import pytest

from tests.support import DEMO, ROOT, perfspe
from tests.views.scene import TRUTH

PAGE = (ROOT / "docs" / "walkthrough.md").read_text()
STEPS = re.findall(r"```console\n\$ perfspe (.*)\n((?:.*\n)*?)```", PAGE)


@pytest.mark.parametrize(("command", "shown"), STEPS, ids=[command for command, _ in STEPS])
def test_a_step_prints_what_the_page_shows(command, shown, tmp_path, monkeypatch):
    for name in ("perf.data", "demo", "demo.c"):
        (tmp_path / name).write_bytes(DEMO.with_name(name).read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    printed = iter(perfspe(*shlex.split(command)).lines)
    assert [line for line in shown.splitlines() if line not in printed] == []
    assert shown or TRUTH["pointer_chase"]["srcline"] in (tmp_path / command.split()[-1]).read_text()


def test_no_command_is_passed_over():
    assert len(STEPS) == PAGE.count("$ perfspe") > 0


def test_the_prose_states_what_was_planted():
    chase, stride, branch = (TRUTH[name] for name in ("pointer_chase", "tlb_stride", "unpredictable_branch"))
    prose = " ".join(re.sub(r"```.*?```", "", PAGE, flags=re.DOTALL).split())
    claims = [
        f"`{chase['srcline']}` takes {chase['lat_total'] / TRUTH['totals']['lat_total']:.0%} of all latency",
        f"{chase['events']['llc-miss']:,} of its {chase['samples']:,} samples",
        f"`{stride['srcline']}` spends {stride['xlat_lat_total'] / stride['lat_total']:.0%}",
        f"{chase['sources']['remote']} loads",
        f"`{branch['srcline']}` is mispredicted in {branch['mispredicted']} of {branch['samples']} samples",
        *(f"`{access['srcline']}`" for access in TRUTH["false_sharing"]["accesses"]),
    ]
    assert [claim for claim in claims if claim not in prose] == []
