"""The `modelled` fixture. Import it into a conftest.py to use it."""

import fcntl
import hashlib
import os
from functools import cache

import pytest

from .catalogue import CATALOGUE
from .run import Run, emulate
from .toolchain import compile_native, compile_program, what_is_missing


def _made_once(directory, make):
    """Has `make` fill the directory, unless this or another pytest worker has done so."""
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "done").exists():
            make(directory)
            (directory / "done").touch()
    return directory


def _directory_name(program, *settings):
    return f"{program.source.stem}-{hashlib.sha1(repr(settings).encode()).hexdigest()[:10]}"


@cache
def _run(root, program, compiler, work, machine):
    if reason := what_is_missing(compiler):
        pytest.skip(f"the model cannot run: {reason}")
    native = _made_once(root / "native", compile_native)
    name = program.source.stem
    build = _made_once(
        root / _directory_name(program, program.source, program.options, compiler),
        lambda directory: compile_program(program.source, directory / name, compiler, program.options),
    )
    saved = _made_once(
        build / _directory_name(program, work, machine),
        lambda directory: emulate(build / name, native, [work], machine).save(directory),
    )
    return Run.load(saved)


@pytest.fixture(scope="session")
def modelled(tmp_path_factory):
    """Gives the Run of a name in CATALOGUE, or of any Program. Each is built and emulated once."""
    base = tmp_path_factory.getbasetemp()
    # Under xdist, each worker's directory lies in one that they share.
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "modelled"

    def run(program, compiler="gcc", work=1, machine=None):
        program = CATALOGUE[program] if isinstance(program, str) else program
        return _run(root, program, compiler, work, machine or program.machine)

    return run
