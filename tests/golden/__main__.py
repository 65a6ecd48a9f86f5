"""Regenerates testdata/golden: PERFSPE_TEST_PERF=/path/to/perf python -m tests.golden [NAME...]"""

import os
import re
import sys
import tempfile
from pathlib import Path

from tests.golden.archive import Unpacked, abridged, pack
from tests.golden.captures import place_demo_program
from tests.golden.cases import GOLDENS, LISTED, Golden
from tests.golden.outputs import comparable, has_samples, is_table, run_perf
from tests.support import perfspe, process

# perf picks a tip at random.
_TIP = re.compile(r"^# \((?:Tip:|Cannot load tips).*\n", re.MULTILINE)


def regenerate(name: str, golden: Golden, perf: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        files = Unpacked(Path(directory))
        place_demo_program(files.directory)
        if golden.build:
            golden.build(files.directory)
        (files.directory / "perf").mkdir()
        for command in golden.commands:
            result = run_perf(*files.arguments(command))
            if not has_samples(result):
                sys.exit(f"perf printed nothing for {name}: {command}\n{result.err}")
            text = (
                _TIP.sub("", result.out) if is_table(command) else abridged(comparable(command, result.out))
            )
            files.output_path(command).write_text(text)
        if golden.saves_verify:
            saving = perfspe(
                "verify", files.capture, *files.symbols, "--perf", perf, "--save", files.saved, code=None
            )
            if saving.code == 2:
                sys.exit(f"{name}: {saving.err}")
        for path in files.saved.glob("*report.txt"):
            path.write_text(_TIP.sub("", path.read_text()))
        pack(name, files.directory)
    print(f"{name}: {len(golden.commands)} outputs")


def main() -> None:
    perf = os.environ.get("PERFSPE_TEST_PERF")
    if not perf or not process(perf, "--version").out.startswith("perf version 7.3"):
        sys.exit("set PERFSPE_TEST_PERF to a perf 7.3; .ci/fetch-perf DIR unpacks Debian's")
    everything = GOLDENS | LISTED
    for name in sys.argv[1:] or everything:
        regenerate(name, everything[name], perf)


main()
