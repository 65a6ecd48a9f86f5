"""The imagined machine and process: threads, address space, NUMA nodes and clock."""

from tests.writer import Node

CPUS = 8
NODES = [Node(range(4), 1 << 32, 1 << 32), Node(range(4, 8), 2 << 32, 1 << 32)]
NS_PER_TICK = 40
START_NS = 5000 * 10**9

PID = 4200
THREADS = {"demo": PID, "classify": PID + 1, "hits": PID + 2, "misses": PID + 3}

PAGE = 4096
LOAD_BIAS = 0xAAAA_C3A0_0000
HEAP = 0xAAAA_E5F1_0000
LIST, LIST_SIZE = 0xFFFF_7000_0000, 256 << 20
MATRIX, MATRIX_SIZE = 0xFFFF_6E00_0000, 16 << 20
STACK_SIZE = 8 << 20
STACK_TOPS = {
    PID: 0xFFFF_D8C5_0000,
    PID + 1: 0xFFFF_6D80_0000,
    PID + 2: 0xFFFF_6C80_0000,
    PID + 3: 0xFFFF_6B80_0000,
}

# The list's last quarter was first touched from the other node, and so lives there.
REMOTE_LIST = LIST + LIST_SIZE * 3 // 4


def is_on_far_node(address):
    return REMOTE_LIST <= address < LIST + LIST_SIZE


class PageTable:
    """Gives each page a frame of its own, scattered over its node."""

    def __init__(self):
        self._frames = {}

    def translate(self, address):
        node = NODES[is_on_far_node(address)]
        frame = self._frames.setdefault(
            address // PAGE, (len(self._frames) + 1) * 40503 % (node.size // PAGE)
        )
        return node.start + frame * PAGE + address % PAGE
