"""Writes SPE captures that real perf reads. It shares no code with perfspe, so that it can check it.

    capture = Capture(cpus=2, midr=NEOVERSE_N1)
    capture.comm(100, "app", exec=True)
    capture.mmap2(100, 0x400000, 0x1000, "/bin/app")
    load = record(pc=0x400010, op="load", events="l1d-access", lat=9, addr=0x7000, context=100, time=50)
    capture.auxtrace([load], cpu=1)
    path = capture.write(tmp_path / "perf.data")

By default one tick of an SPE timestamp is one nanosecond. Single packets come from `packets`.
"""

from . import packets
from .capture import Capture, TimeConv
from .constants import (
    AMPERE_ONE,
    AUX_COLLISION,
    AUX_OVERWRITE,
    AUX_PARTIAL,
    AUX_TRUNCATED,
    CONTEXT_KERNEL,
    CONTEXT_USER,
    HIP12,
    KERNEL_START,
    NEOVERSE_N1,
    NEOVERSE_N2,
    NEOVERSE_V1,
    NEOVERSE_V2,
    NEOVERSE_V3,
    UNLISTED_CORE,
    Feature,
    RecordType,
)
from .events import Branch, Event
from .features import Node
from .packets import EVENT_BITS, event_mask, record
from .simpleperf import SimpleperfCapture

__all__ = [
    "AMPERE_ONE",
    "AUX_COLLISION",
    "AUX_OVERWRITE",
    "AUX_PARTIAL",
    "AUX_TRUNCATED",
    "CONTEXT_KERNEL",
    "CONTEXT_USER",
    "EVENT_BITS",
    "HIP12",
    "KERNEL_START",
    "NEOVERSE_N1",
    "NEOVERSE_N2",
    "NEOVERSE_V1",
    "NEOVERSE_V2",
    "NEOVERSE_V3",
    "UNLISTED_CORE",
    "Branch",
    "Capture",
    "Event",
    "Feature",
    "Node",
    "RecordType",
    "SimpleperfCapture",
    "TimeConv",
    "event_mask",
    "packets",
    "record",
]
