"""The byte loops of DWARF: in C where it was built, else in Python."""

from importlib.util import find_spec

from perfspe.loops import NATIVE

if NATIVE and find_spec("perfspe.loops._dwarf") is not None:
    from perfspe.loops._dwarf import run_line_program, scan_entries
else:
    from perfspe.loops.dwarf_twins import run_line_program, scan_entries

__all__ = ["run_line_program", "scan_entries"]
