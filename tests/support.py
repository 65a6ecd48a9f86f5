"""Runs perfspe and perf for the tests, and finds their inputs."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from perfspe.cli import execute

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "testdata" / "demo" / "perf.data"
PLANTED = ROOT / "testdata" / "planted" / "perf.data"
ARM64_LIBRARIES = Path("/usr/aarch64-linux-gnu")
PUBLIC_DATA = Path(os.environ.get("PERFSPE_TEST_DATA", ROOT.parent / "shared" / "data"))
PERFSPE = [sys.executable, "-m", "perfspe"]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()

    @property
    def cells(self):
        return [line.split() for line in self.lines]

    @property
    def json(self):
        return json.loads(self.out)


@contextmanager
def _captured(name):
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as file:
        original = getattr(sys, name)
        with open(file.fileno(), "w", encoding="utf-8", closefd=False) as stream:
            setattr(sys, name, stream)
            try:
                yield file
            finally:
                setattr(sys, name, original)


def perfspe(*arguments, code=0):
    """Runs a command line in this process, and asserts its exit code unless `code` is None."""
    with _captured("stdout") as out, _captured("stderr") as err:
        status = execute([str(argument) for argument in arguments])
        sys.stderr.flush()
        out.seek(0), err.seek(0)
        result = Result(status, out.read(), err.read())
    assert code in (None, status), result.err
    return result


def process(*command, code=0, env=None, **options):
    """Runs a program, such as `*PERFSPE, "report"`. `env` adds to the environment."""
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        env=os.environ | (env or {}),
        timeout=300,
        **options,
    )
    result = Result(
        done.returncode, *(text.decode(errors="backslashreplace") for text in (done.stdout, done.stderr))
    )
    assert code in (None, result.code), result.err
    return result


def program(variable):
    """The program that an environment variable names. CI sets them all; elsewhere a test may skip."""
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a program")
    return os.environ[variable]


def perf(*arguments, **options):
    """Runs real perf 7.3, and asserts that it printed something: it exits 0 on files it cannot read."""
    result = process(program("PERFSPE_TEST_PERF"), *arguments, **options)
    assert any(line and not line.startswith("#") for line in result.lines), result.err
    return result


def public(*parts):
    """A file of the public test data, which is read in place."""
    path = PUBLIC_DATA.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"the public test data is absent (set PERFSPE_TEST_DATA): {'/'.join(parts)}")
    return path


def synthetic(name):
    """The arguments that read one of the independent writer's captures, with its symbols."""
    if not (ARM64_LIBRARIES / "lib" / "libasan.so.8").exists():
        pytest.skip("Debian's arm64 libraries are not installed")
    kallsyms = public("synthetic", "kallsyms")
    return ["-i", public("synthetic", f"{name}.data"), "--symfs", ARM64_LIBRARIES, "--kallsyms", kallsyms]
