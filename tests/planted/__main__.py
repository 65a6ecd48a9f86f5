"""Compiles demo.c, then writes perf.data and truth.json beside it."""

import json

from . import DIRECTORY
from .program import Program, compile_program
from .recording import write_capture
from .story import invent_records
from .truth import summarise

program = Program(compile_program(DIRECTORY))
records = invent_records(program)
write_capture(program, records, DIRECTORY / "perf.data")
(DIRECTORY / "truth.json").write_text(json.dumps(summarise(program, records), indent=2) + "\n")
print(f"Wrote {len(records)} records to {DIRECTORY / 'perf.data'}")
