"""The model's records have the habits of hardware's."""

import numpy as np
import pytest

from tests.writer import event_mask

from . import ABSENT, Kind, Level, Machine, Sampling, sample


@pytest.fixture(scope="module")
def samples(modelled):
    names = ("containers", "false_sharing", "stride", "remote", "branchy")
    return np.concatenate([sample(modelled(name), Sampling()) for name in names])


def having(samples, events):
    return samples["events"] & event_mask(events) == event_mask(events)


def values(array):
    return set(array.tolist())


def own_latencies(samples):
    return values(samples["lat"] - samples["issue_lat"])


def test_everything_retires_and_issues_after_four_cycles_or_more(samples):
    assert having(samples, "retired").all()
    assert samples["issue_lat"].min() == 4


def test_a_store_tells_nothing_of_the_caches(samples):
    stores = samples[(samples["op_class"] == 1) & (samples["op_payload"] & 1 == 1)]
    assert values(stores["events"]) == {event_mask("retired tlb-access")}
    assert values(stores["source"]) == {ABSENT}
    assert own_latencies(stores) == {2}


def test_a_branch_takes_one_cycle_even_when_mispredicted(samples):
    branches = samples[samples["op_class"] == 2]
    assert having(branches, "mispredicted").any()
    assert own_latencies(branches) == {1}
    assert values((branches["target"] - branches["pc"])[having(branches, "not-taken")]) == {4}


@pytest.mark.parametrize(
    ("level", "source", "events"),
    [
        (Level.L1, 0, ""),
        (Level.L2, 8, "l1d-refill"),
        (Level.PEER, 9, "l1d-refill llc-access llc-miss"),
        (Level.SYSTEM_CACHE, 11, "l1d-refill llc-access llc-miss"),
        (Level.DRAM, 14, "l1d-refill llc-access llc-miss"),
        (Level.REMOTE, 13, "l1d-refill llc-access llc-miss remote"),
    ],
)
def test_each_level_has_its_source_events_and_own_latency(samples, level, source, events):
    loads = samples[(samples["level"] == level) & ~having(samples, "tlb-walk")]
    assert values(loads["source"]) == {source}
    assert values(loads["events"]) == {event_mask(f"retired l1d-access tlb-access {events}")}
    assert own_latencies(loads) == {Machine().latency(level)}
    assert values(loads["xlat_lat"]) == {1}


def test_a_walk_is_part_of_own_latency(samples):
    walks, machine = samples[having(samples, "tlb-walk") & (samples["level"] == Level.L2)], Machine()
    assert own_latencies(walks) == {machine.l2_latency + machine.walk_latency}
    assert values(walks["xlat_lat"]) == {1 + machine.walk_latency}


def test_the_consumer_of_a_missing_load_waits_in_its_issue_latency(modelled):
    run = modelled("chase")
    [add] = [
        totals
        for instruction, totals in run.by_instruction.items()
        if instruction.function == "sum_list" and instruction.text.startswith("add")
    ]
    assert add.own_latency == add.operations
    assert add.issue_latency > add.operations * run.machine.dram_latency


def test_calls_and_returns_are_marked(modelled):
    run = modelled("phases")
    branches = sample(run, Sampling(branch_filter=True))
    kinds = run.columns["kind"][branches["instruction"]]
    bits = {kind: values(branches["op_payload"][kinds == kind] >> 3) for kind in Kind}
    assert (bits[Kind.CALL], bits[Kind.RETURN], bits[Kind.JUMP]) == ({1}, {2}, {3})
    entries = {each.pc for each in run.instructions if each.starts_function or each.function == "[plt]"}
    assert values(branches["target"][kinds == Kind.CALL]) <= entries
