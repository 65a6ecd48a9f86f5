"""Captures with too little in them for a gate to judge."""

from tests.support import perfspe
from tests.writer import Capture, record


def loads(count, **details):
    capture = Capture()
    capture.auxtrace([record(pc=4, op="load", context=1, time=1, **details)] * count)
    return capture


def test_a_gate_that_tested_nothing_says_so(save):
    old, new = save(loads(2, lat=5), "old"), save(loads(2, lat=5000), "new")
    assert "tested nothing" in perfspe("diff", old, new, "--fail-if", "latency>10%").err


def test_a_record_with_no_events_is_not_a_hit(save):
    old, new = save(loads(200), "old"), save(loads(200, events="l1d-refill"), "new")
    assert "no samples for l1-miss" in perfspe("diff", old, new, "--fail-if", "l1-miss>2", code=2).err
