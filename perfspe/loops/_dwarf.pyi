from perfspe.arrays import Column
from perfspe.loops.protocol import Bytes

def run_line_program(
    code: Bytes, step: int, line_base: int, line_range: int, operands: Bytes, out: Column, /
) -> int: ...
def scan_entries(
    data: Bytes,
    position: int,
    depth: int,
    abbreviations: Bytes,
    forms: bytes,
    tags: bytes,
    columns: bytes,
    out: Column,
    width: int,
    /,
) -> tuple[int, int, int]: ...
