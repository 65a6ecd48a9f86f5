"""python -m tests.fuzz [SECONDS]: fuzzes the C loops against their twins, under ASan and UBSan."""

import importlib.util
import itertools
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "perfspe" / "loops"


def build_and_restart(seconds):
    with tempfile.TemporaryDirectory() as directory:
        flags = ["-g", "-O1", "-shared", "-fPIC", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        for source in SOURCES.glob("*.c"):
            library = os.path.join(directory, source.stem + ".so")
            subprocess.run(
                ["gcc", *flags, f"-I{sysconfig.get_path('include')}", source, "-o", library], check=True
            )
        runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
        # Python's own allocator would hide an overrun of a small object, and it never frees everything.
        env = os.environ | {"LD_PRELOAD": runtime, "PYTHONMALLOC": "malloc", "ASAN_OPTIONS": "detect_leaks=0"}
        sys.exit(
            subprocess.run([sys.executable, "-m", "tests.fuzz", str(seconds), directory], env=env).returncode
        )


def built(name, directory):
    spec = importlib.util.spec_from_file_location(name, os.path.join(directory, name + ".so"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def fuzz(seconds, directory):
    from tests.fuzz import dwarf_loops, loops

    checks = dict.fromkeys(loops.CHECKS, built("_native", directory))
    checks |= dict.fromkeys(dwarf_loops.CHECKS, built("_dwarf", directory))
    deadline = time.monotonic() + seconds
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
        for check, native in checks.items():
            try:
                check(native, random.Random(seed))
            except AssertionError:
                sys.exit(f"{check.__name__} differs from its twin with seed {seed}")
    print(f"{seed + 1:,} inputs to each of {len(checks)} loops: no difference and no sanitizer report")


if __name__ == "__main__":
    duration = float(sys.argv[1]) if len(sys.argv) > 1 else 120
    fuzz(duration, sys.argv[2]) if len(sys.argv) > 2 else build_and_restart(duration)
