"""`explain` against the known problems of the modelled programs, and against their exact totals."""

import pytest

from tests.model import CATALOGUE, Level, record
from tests.support import perfspe

COMPILERS = pytest.mark.parametrize("compiler", ["gcc", "clang"])
KNOWN = {
    "chase": ["pointer-chasing", "split-fields"],
    "false_sharing": ["false-sharing"],
    "true_sharing": ["true-sharing"],
    "stride": ["tlb-walks"],
    "remote": ["remote-memory"],
    "branchy": ["unpredictable-branch"],
    "phases": ["dram"],
}


def explained(run, tmp_path, **sampling):
    return perfspe("explain", record(run, tmp_path / "perf.data", **sampling).path, "--json").json


def lines_of(finding):
    return [suspect["user_line"] for suspect in finding["suspects"]]


@COMPILERS
@pytest.mark.parametrize("name", KNOWN)
def test_the_known_problems_and_no_other(modelled, tmp_path, name, compiler):
    found, program = explained(modelled(name, compiler), tmp_path), CATALOGUE[name]
    assert [finding["kind"] for finding in found["findings"]] == KNOWN[name]
    assert found["trusted"]
    # Clang's line table gives the unrolled loads of `stride` to the loop's own line.
    line = program.line - ((name, compiler) == ("stride", "clang"))
    assert f"{program.source.name}:{line}" in lines_of(found["findings"][0])


@COMPILERS
def test_each_finding_about_the_containers_is_true(modelled, tmp_path, compiler):
    run, program = modelled("containers", compiler), CATALOGUE["containers"]
    first, *others = explained(run, tmp_path)["findings"]
    # A hash table's buckets are chains, so either name is right.
    assert first["kind"] in ("dram", "pointer-chasing")
    assert (first["function"], first["field"]) == (program.function, "balance")
    assert f"containers.cpp:{program.line}" in lines_of(first)
    cycles = run.by_function[program.function].own_latency_by_level[Level.DRAM]
    assert first["share"] == pytest.approx(cycles / run.totals.own_latency, abs=0.05)
    for finding in others:
        assert finding["kind"] == "unpredictable-branch"
        share = run.by_function[finding["function"]].mispredicts / run.totals.mispredicts
        assert finding["share"] == pytest.approx(share, abs=0.15)


@COMPILERS
@pytest.mark.parametrize("name", ["chase_fixed", "false_sharing_fixed", "well_behaved", "scalar"])
def test_a_sound_program_has_no_finding(modelled, tmp_path, name, compiler):
    for seed in range(3):
        found = explained(modelled(name, compiler), tmp_path, seed=seed)
        assert (found["findings"], found["trusted"]) == ([], True)
    assert "Nothing stands out" in perfspe("explain", tmp_path / "perf.data").out


def test_the_recording_of_perf_mem_is_explained_with_its_limits(modelled, tmp_path):
    filters = {"load_filter": True, "store_filter": True, "min_latency": 30}
    found = explained(modelled("chase"), tmp_path, **filters)
    assert [finding["kind"] for finding in found["findings"]] == KNOWN["chase"]
    assert found["unchecked"] == ["branches"]
    assert "min_latency=30" in found["doubts"][0]
