"""The closed list of ways in which perfspe differs from perf on purpose."""

from enum import IntFlag, auto


class Cause(IntFlag):
    TASK_SWITCH = auto()
    CALLS_AS_MEMORY = auto()
    TIMELESS_ZERO_SAMPLE = auto()
    DAMAGED_RECORDS = auto()
    PERIOD_ZERO = auto()
    HOST_KALLSYMS = auto()
    EQUAL_TIMESTAMPS = auto()
    BRANCH_REPORT = auto()
    NEARBY_SYMBOLS = auto()
    CONTROL_CHARACTERS = auto()

    @property
    def label(self) -> str:
        return str(self.name).lower().replace("_", "-")


NO_CAUSE = Cause(0)
EVERY_CAUSE = ~NO_CAUSE

WHAT_PERF_DOES = {
    Cause.TASK_SWITCH: "perf names the thread that last left the CPU",
    Cause.CALLS_AS_MEMORY: "perf counts calls and returns as memory accesses",
    Cause.TIMELESS_ZERO_SAMPLE: "perf starts each timeless queue with a sample at address 0",
    Cause.DAMAGED_RECORDS: "perf makes samples out of bad bytes and fragments",
    Cause.PERIOD_ZERO: "perf gives period 0 when --itrace names none",
    Cause.HOST_KALLSYMS: "perf names kernel symbols from this host's kallsyms",
    Cause.EQUAL_TIMESTAMPS: "perf orders queues with equal timestamps by the state of a heap",
    Cause.BRANCH_REPORT: "perf splits mispredict rows, and adds IPC columns and branch statistics",
    Cause.NEARBY_SYMBOLS: "perf finds no symbols beside the capture, nor simpleperf's inside it",
    Cause.CONTROL_CHARACTERS: "perf prints control characters in names as they are",
}

AVOIDED_BY = {
    Cause.PERIOD_ZERO: "both tools get --itrace=i1i wherever a period shows",
    Cause.HOST_KALLSYMS: "both tools get the same kernel symbols, or an empty --kallsyms",
}
"""The causes that cannot arise, given how verify calls perf."""
