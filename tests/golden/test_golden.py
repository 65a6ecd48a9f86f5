"""perfspe prints what perf 7.3 printed. These tests need no perf."""

import pytest

from tests.golden.archive import abridged
from tests.golden.cases import GOLDENS
from tests.golden.outputs import assert_same, comparable, is_table
from tests.support import perfspe


@pytest.mark.parametrize(
    ("name", "command"), [(name, command) for name, golden in GOLDENS.items() for command in golden.commands]
)
def test_output_is_perfs(golden, name, command):
    files = golden(name)
    ours, theirs = comparable(command, perfspe(*files.arguments(command)).out), files.perf_output(command)
    if is_table(command):
        assert_same(ours, comparable(command, theirs))
    else:
        assert_same(abridged(ours), theirs)
