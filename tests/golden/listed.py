"""A small capture for each listed difference from perf."""

import random
from pathlib import Path

from tests.golden.captures import APP, HEAP, LIBRARY, PID, THREAD, start_app, write_symbols
from tests.writer import NEOVERSE_N1, Capture, record
from tests.writer.elf import shared_object

MAIN, PARSE_INPUT = APP + 0x1000, APP + 0x1100


def load(time=None, **changes) -> bytes:
    values = {"pc": MAIN, "op": "load", "events": "l1d-access", "lat": 9, "addr": HEAP, "source": 0}
    return record(**values | {"context": PID, "time": time} | changes)


def _capture(directory: Path, **header) -> Capture:
    write_symbols(directory)
    capture = Capture(midr=NEOVERSE_N1, **header)
    start_app(capture)
    return capture


def task_switch(directory: Path) -> None:
    """The main thread runs `main`, and the worker `parse_input`."""
    capture, records = _capture(directory), []
    capture.itrace_start(PID, time=500)
    for turn, (tid, pc) in enumerate([(PID, MAIN), (THREAD, PARSE_INPUT)] * 2, 1):
        capture.switch(PID, tid=tid, time=1000 * turn)
        records.append(load(1000 * turn + 100, pc=pc, context=None))
        capture.switch(PID, tid=tid, out=True, time=1000 * turn + 200)
    capture.auxtrace(records, tid=PID)
    capture.write(directory / "perf.data")


def calls(directory: Path) -> None:
    capture = _capture(directory)
    branches = [
        ("call", MAIN, PARSE_INPUT),
        ("return", PARSE_INPUT + 8, MAIN + 4),
        ("branch", MAIN + 8, MAIN),
    ]
    records = [
        record(pc=pc, op=op, target=target, events="retired", lat=9, context=PID, time=1000 * step)
        for step, (op, pc, target) in enumerate(branches, 2)
    ]
    capture.auxtrace([load(1000, pc=MAIN + 16), *records])
    capture.write(directory / "perf.data")


def timeless(directory: Path) -> None:
    capture = _capture(directory, per_thread=True)
    for queue, tid in enumerate((PID, THREAD)):
        capture.auxtrace([load(pc=MAIN + 4 * step, context=None) for step in range(3)], tid=tid, idx=queue)
    capture.write(directory / "perf.data")


def damaged(directory: Path) -> None:
    """Between good records: a bad byte, a record with no PC, and a load that runs on into a store."""
    capture = _capture(directory)
    cut = load(2000, pc=MAIN + 4)
    records = [load(1000), cut[:16] + b"\xff" + cut[16:], load(3000, pc=None), load(4000, pc=MAIN + 8)]
    records += [load(5000, pc=MAIN + 12)[:-9], load(6000, pc=MAIN + 16, op="store"), load(7000, pc=MAIN + 20)]
    capture.auxtrace(records)
    capture.write(directory / "perf.data")


def ties(directory: Path) -> None:
    """Four CPUs share each timestamp, and their data sources have texts of different widths."""
    capture = _capture(directory, cpus=4)
    for cpu, source in enumerate((0, 9, 14, 11)):
        capture.auxtrace([load(time, source=source) for time in (1000, 2000, 2000, 3000)], cpu=cpu)
    capture.write(directory / "perf.data")


def mispredicts(directory: Path) -> None:
    capture = _capture(directory)
    rng, records = random.Random(4), []
    for step in range(1, 41):
        ends = {"pc": rng.choice([MAIN, LIBRARY + 0x1000]), "target": PARSE_INPUT}
        events = "mispredicted" if step % 4 == 0 else "retired"
        records.append(record(**ends, op="conditional", events=events, lat=9, context=PID, time=1000 * step))
    capture.auxtrace(records)
    capture.write(directory / "perf.data")


def nearby(directory: Path) -> None:
    """The JIT map lies beside the capture."""
    capture = _capture(directory)
    capture.mmap2(PID, 0x9000_0000, 0x1000, "//anon", prot="rwx")
    (directory / f"perf-{PID}.map").write_text("90000000 100 compiled_loop\n")
    capture.auxtrace([load(1000), load(2000, pc=0x9000_0010)])
    capture.write(directory / "perf.data")


def control_characters(directory: Path) -> None:
    capture = _capture(directory)
    capture.comm(PID, "red\x1b[31m\nnext", tid=THREAD)
    (directory / "symfs/bin/app").write_bytes(
        shared_object([(0x1000, 0xE0, "main"), (0x1100, 0xE0, "ring\x07[b]")])
    )
    capture.auxtrace([load(1000), load(2000, context=THREAD), load(3000, pc=PARSE_INPUT)])
    capture.write(directory / "perf.data")
