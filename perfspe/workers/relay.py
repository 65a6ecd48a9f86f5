"""Runs tasks that produce bytes in workers, and hands the bytes over in the order of the tasks."""

import mmap
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from perfspe.loops.protocol import Bytes
from perfspe.workers.crew import Channel, Crew

RING_BYTES = 32 << 20
# The messages about that many fit into a pipe.
_MOST_WAITING = 256

R = TypeVar("R")
Task: TypeAlias = Callable[[int], Generator[Bytes, None, R]]


class _Finished(NamedTuple):
    result: Any


class _Ring:
    """Memory that one worker shares with the parent, who returns a byte for each block that it has used."""

    def __init__(self, receipts: Channel, size: int) -> None:
        self._memory = memoryview(mmap.mmap(-1, size))
        self._receipts = receipts
        self._waiting: deque[tuple[int, int]] = deque()
        self._head = 0

    def send(self, block: Bytes, channel: Channel) -> None:
        if len(block) > len(self._memory):
            channel.send(bytes(block))
            return
        start = self._head if self._head + len(block) <= len(self._memory) else 0
        end = self._head = start + len(block)
        while len(self._waiting) >= _MOST_WAITING or any(a < end and start < b for a, b in self._waiting):
            self._receipts.reader.read(1)
            self._waiting.popleft()
        self._memory[start:end] = block
        self._waiting.append((start, end))
        channel.send(slice(start, end))

    def receive(self, channel: Channel) -> Generator[Bytes, None, Any]:
        while not isinstance(message := channel.receive(), _Finished):
            if isinstance(message, slice):
                yield self._memory[message]
                self._receipts.writer.write(b".")
            else:
                yield message
        return message.result


@contextmanager
def relayed(work: Task[R], tasks: int, workers: int, ahead: int = RING_BYTES) -> Iterator[Task[R]]:
    """Gives a stand-in for `work`, to be run to its end for task 0, then for task 1, and so on.

    A worker runs up to `ahead` bytes before the reader. A block is valid only until the next is asked for.
    """

    def serve(first: int, ring: _Ring, channel: Channel) -> None:
        for task in range(first, tasks, workers):
            blocks = work(task)
            try:
                while True:
                    ring.send(next(blocks), channel)
            except StopIteration as end:
                channel.send(_Finished(end.value))

    with Crew() as crew:
        rings = [_Ring(crew.channel(), ahead) for _ in range(min(workers, tasks))]
        channels = [crew.start(partial(serve, number, ring)) for number, ring in enumerate(rings)]
        yield lambda task: rings[task % workers].receive(channels[task % workers])
