"""Writes down a release's interface and stored formats. Run it with that release first on the path."""

import json
import os
import sys
from pathlib import Path

from tests.released.interface import api, flags, json_keys
from tests.released.stored import write_capture
from tests.support import perfspe

directory = Path(sys.argv[1])
directory.mkdir(parents=True)
os.environ["COLUMNS"] = "200"
capture = write_capture(directory / "perf.data")
perfspe("verify", capture, "--perf", os.environ["PERFSPE_TEST_PERF"], "--save", directory / "verify")
perfspe("export", capture, "-o", f"{directory}/dataset/")
interface = {"api": api(), "flags": flags(), "json": json_keys(directory)}
(directory / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")
