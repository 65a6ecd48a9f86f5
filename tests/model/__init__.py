"""Real AArch64 programs on a modelled machine: captures whose truth is known. See docs/model.md.

It shares no code with perfspe, so that it can check it.
"""

from .catalogue import CATALOGUE, Program
from .instructions import Kind
from .machine import Level, Machine
from .objects import Touched, touched_objects
from .recording import record
from .run import PID, Run
from .sampling import ABSENT, Sampling, sample

__all__ = [
    "ABSENT",
    "CATALOGUE",
    "PID",
    "Kind",
    "Level",
    "Machine",
    "Program",
    "Run",
    "Sampling",
    "Touched",
    "record",
    "sample",
    "touched_objects",
]
