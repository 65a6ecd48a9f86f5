"""Invents the demo's records: a random walk through the real instructions, with stalls planted on it."""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

from . import machine
from .machine import LOAD_BIAS, PAGE, THREADS

# Neoverse data sources.
L1, L2, PEER_CORE, SYSTEM_CACHE, REMOTE, DRAM = 0, 8, 9, 11, 13, 14

# Source -> (median cycles, events beside the L1 access).
_LEVELS = {
    L1: (4, ()),
    L2: (12, ("l1d-refill",)),
    PEER_CORE: (95, ("l1d-refill",)),
    SYSTEM_CACHE: (65, ("l1d-refill", "llc-access")),
    DRAM: (290, ("l1d-refill", "llc-access", "llc-miss")),
    REMOTE: (540, ("l1d-refill", "llc-access", "llc-miss", "remote")),
}
_OPERATIONS = {
    "other": "other",
    "load": "load",
    "store": "store",
    "atomic": (1, 0b110),
    "conditional": "conditional",
    "jump": "branch",
    "call": "branch",
    "indirect": "indirect",
    "return": "indirect",
}
_DISPATCH_TABLE = ("op_add", "op_add", "op_xor", "op_mul")
_HOT_ROW = 1337


class Phase(NamedTuple):
    """A thread on one CPU, from `start` to `end` ms, going `rounds` times through {function: records}."""

    thread: str
    cpu: int
    start: int
    end: int
    rounds: int
    work: dict[str, int]


PHASES = [
    Phase("demo", 4, 2, 40, 1, {"link_nodes": 100}),
    Phase("demo", 0, 41, 150, 1, {"link_nodes": 300}),
    Phase("demo", 0, 160, 1990, 8, {"chase_pointers": 650, "sum_column": 450}),
    Phase(
        "classify",
        1,
        160,
        1950,
        20,
        {"shuffle_values": 45, "count_outliers": 130, "dispatch": 85, "checksum": 60},
    ),
    Phase("hits", 2, 160, 1900, 1, {"count_hits": 2200}),
    Phase("misses", 3, 160, 1900, 1, {"count_misses": 2200}),
]


@dataclass
class Record:
    """One sampled instruction, at run-time addresses."""

    tid: int
    cpu: int
    kind: str
    op: str | tuple[int, int]
    pc: int
    issue_lat: int
    lat: int
    events: set[str] = field(default_factory=lambda: {"retired"})
    ticks: int = 0
    xlat_lat: int | None = None
    addr: int | None = None
    phys_addr: int | None = None
    source: int | None = None
    target: int | None = None


class _Access(NamedTuple):
    address: int
    sources: dict[int, float]
    walk_rate: float = 0.001


class _Story:
    def __init__(self, program):
        self._program = program
        self._random = random.Random(2024)
        self._pages = machine.PageTable()

    def _chance(self, probability):
        return self._random.random() < probability

    def _cycles(self, median, spread=0.25):
        return max(1, round(median * self._random.lognormvariate(0, spread)))

    def _variable(self, name):
        return LOAD_BIAS + self._program.symbols[name].address

    def _is_taken(self, branch, endless):
        if "coin toss" in branch.source:
            return self._chance(1 / 2)
        if "% 16" in branch.source:
            return self._chance(15 / 16)
        return branch.target < branch.address and (endless or self._chance(0.998))

    def _execute(self, function):
        """Yields (instruction, the next one's address) for ever, calling `function` again when it returns."""
        entry = address = self._program.symbols[function].address
        caller = self._program.return_address(function)
        returns = []
        while True:
            instruction = self._program.instructions[address]
            following = address + 4
            if instruction.kind in ("call", "indirect"):
                returns.append(following)
            if instruction.kind == "return" and not returns:
                yield instruction, caller
                address = entry
                continue
            if instruction.kind == "return":
                following = returns.pop()
            elif instruction.kind == "indirect":
                following = self._program.symbols[self._random.choice(_DISPATCH_TABLE)].address
            elif instruction.target and (
                instruction.kind != "conditional" or self._is_taken(instruction, endless=caller is None)
            ):
                following = instruction.target
            yield instruction, following
            address = following

    def _access(self, instruction, phase):
        """Where this load or store goes, and how often each level serves it."""
        pick, text = self._random.randrange, instruction.source
        if instruction.on_stack:
            return _Access(machine.STACK_TOPS[THREADS[phase.thread]] - 0x400 + 16 * pick(4), {L1: 1})
        if "node->next" in text:
            address = machine.LIST + pick(0, machine.LIST_SIZE, 64)
            memory = REMOTE if machine.is_on_far_node(address) else DRAM
            return _Access(address, {memory: 0.88, SYSTEM_CACHE: 0.09, L2: 0.03}, 0.06)
        if "nodes[at]" in text:
            far, near = (
                (machine.REMOTE_LIST, machine.LIST + machine.LIST_SIZE),
                (machine.LIST, machine.REMOTE_LIST),
            )
            return _Access(pick(*(far if phase.cpu in machine.NODES[1].cpus else near), 64), {L1: 1}, 0.06)
        if "matrix[" in text:
            row = _HOT_ROW if self._chance(0.08) else pick(machine.MATRIX_SIZE // PAGE)
            address = machine.MATRIX + row * PAGE + pick(0, PAGE, 8)
            return _Access(address, {L2: 0.75, SYSTEM_CACHE: 0.25}, 0.9)
        if "stats." in text:
            return _Access(self._variable("stats") + 8 * ("misses" in text), {PEER_CORE: 0.7, L1: 0.3})
        if "progress.done" in text:
            return _Access(self._variable("progress"), {PEER_CORE: 0.8, L1: 0.2})
        if "outliers" in text:
            return _Access(self._variable("outliers"), {L1: 1})
        if "operations[" in text and self._program.instructions[instruction.address + 4].kind == "indirect":
            return _Access(self._variable("operations") + 8 * pick(4), {L1: 1})
        return _Access(self._variable("values") + 4 * pick(4096), {L1: 0.97, L2: 0.03})

    def _add_access(self, record, access):
        record.addr = access.address
        record.phys_addr = self._pages.translate(access.address)
        record.events |= {"l1d-access", "tlb-access"}
        record.xlat_lat = 1
        if self._chance(access.walk_rate):
            record.events.add("tlb-walk")
            record.xlat_lat = self._cycles(120, 0.35)
        record.lat += record.xlat_lat
        [source] = self._random.choices(list(access.sources), list(access.sources.values()))
        cycles, events = _LEVELS[source]
        record.events.update(events)
        # A store completes without waiting for its line, and has no data source.
        if record.kind != "store":
            record.source = source
            record.lat += self._cycles(cycles)

    def _add_branch(self, record, instruction, following):
        record.target = LOAD_BIAS + following
        if instruction.kind == "conditional" and following != instruction.target:
            record.events.add("not-taken")
        miss_rate = 0.004 * (instruction.kind == "conditional")
        if "coin toss" in instruction.source:
            miss_rate = 0.48
        elif instruction.kind == "indirect":
            miss_rate = 0.35
        if self._chance(miss_rate):
            record.events.add("mispredicted")
            record.lat += self._cycles(12)

    def _record(self, instruction, following, phase):
        issue_lat = self._cycles(4, 0.5)
        kind = instruction.kind
        pc = LOAD_BIAS + instruction.address
        record = Record(
            THREADS[phase.thread], phase.cpu, kind, _OPERATIONS[kind], pc, issue_lat, issue_lat + 1
        )
        if kind in ("load", "store", "atomic"):
            self._add_access(record, self._access(instruction, phase))
        elif kind != "other":
            self._add_branch(record, instruction, following)
        return record

    def run(self, phase):
        walks = {function: self._execute(function) for function in phase.work}
        records = []
        for function, count in list(phase.work.items()) * phase.rounds:
            for _ in range(count):
                for _ in range(self._random.randrange(5, 40)):
                    instruction, following = next(walks[function])
                records.append(self._record(instruction, following, phase))
        step_ns = (phase.end - phase.start) * 10**6 / len(records)
        for index, record in enumerate(records):
            ns = machine.START_NS + phase.start * 10**6 + int((index + 0.9 * self._random.random()) * step_ns)
            # No two CPUs share a tick, so the order of the merged records is beyond doubt.
            record.ticks = ns // machine.NS_PER_TICK // machine.CPUS * machine.CPUS + phase.cpu
        return records


def invent_records(program):
    """Every record of the demo, in time order."""
    story = _Story(program)
    return sorted(
        (record for phase in PHASES for record in story.run(phase)), key=lambda record: record.ticks
    )
