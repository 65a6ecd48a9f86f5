"""`python -m tests.model` makes the demo again."""

import sys
import tempfile
from pathlib import Path

from .demo import DIRECTORY, make_demo
from .toolchain import compile_native, what_is_missing

if reason := what_is_missing():
    sys.exit(f"Cannot make the demo: {reason}.")
with tempfile.TemporaryDirectory() as native:
    compile_native(Path(native))
    make_demo(DIRECTORY, Path(native))
print(f"Wrote the demo to {DIRECTORY}")
