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

SOURCE = Path(__file__).parents[2] / "perfspe" / "loops" / "_native.c"


def build_and_restart(seconds):
    with tempfile.TemporaryDirectory() as directory:
        library = os.path.join(directory, "_native.so")
        flags = ["-g", "-O1", "-shared", "-fPIC", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        subprocess.run(
            ["gcc", *flags, f"-I{sysconfig.get_path('include')}", SOURCE, "-o", library], check=True
        )
        runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
        # Python's own allocator would hide an overrun of a small object, and it never frees everything.
        env = os.environ | {"LD_PRELOAD": runtime, "PYTHONMALLOC": "malloc", "ASAN_OPTIONS": "detect_leaks=0"}
        sys.exit(
            subprocess.run([sys.executable, "-m", "tests.fuzz", str(seconds), library], env=env).returncode
        )


def fuzz(seconds, library):
    from tests.fuzz.loops import CHECKS

    spec = importlib.util.spec_from_file_location("_native", library)
    native = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(native)
    deadline = time.monotonic() + seconds
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
        for check in CHECKS:
            try:
                check(native, random.Random(seed))
            except AssertionError:
                sys.exit(f"{check.__name__} differs from its twin with seed {seed}")
    print(f"{seed + 1:,} inputs to each of {len(CHECKS)} loops: no difference and no sanitizer report")


if __name__ == "__main__":
    duration = float(sys.argv[1]) if len(sys.argv) > 1 else 120
    fuzz(duration, sys.argv[2]) if len(sys.argv) > 2 else build_and_restart(duration)
