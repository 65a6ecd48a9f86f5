"""Divides the queues into shares that can be read apart. A share is a list of parts of queues."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.timeline.cursor import Landmark
from perfspe.timeline.landmarks import Landmarks
from perfspe.timeline.queues import Queue

_SAMPLES_PER_SHARE = 8


def opening(queue: Queue, size: int) -> Queue:
    """The part that holds about the first `size` bytes."""
    return replace(queue, stop=Landmarks(queue).near(size))


def split(queue: Queue, size: int) -> list[Queue]:
    """Parts of about `size` bytes, in order."""
    count = round(queue.bytes_to_read / size)
    if count < 2:
        return [queue]
    landmarks, first = Landmarks(queue), queue.start
    inner = {landmarks.near(first.offset + queue.bytes_to_read * own // count) for own in range(1, count)}
    starts = [first, *sorted(own for own in inner if own.offset > first.offset)]
    stops: list[Landmark | None] = [*starts[1:], None]
    return [replace(queue, start=start, stop=stop) for start, stop in zip(starts, stops, strict=True)]


def unordered_shares(queues: Sequence[Queue], size: int, longest: int) -> list[list[Queue]]:
    """Shares of at least `size` bytes, the largest first. A queue of up to `longest` bytes stays whole."""
    parts = [part for queue in queues for part in (split(queue, size) if queue.size > longest else [queue])]
    shares: list[list[Queue]] = []
    held = size
    for part in sorted(parts, key=lambda part: -part.bytes_to_read):
        if held >= size:
            shares.append([])
            held = 0
        shares[-1].append(part)
        held += part.bytes_to_read
    return shares


class SharesByTime:
    """Each share is a range of merge times, and has a part of every queue.

    The first has about `size` bytes, and can be read before the rest is divided.
    """

    def __init__(self, queues: Sequence[Queue], size: int, wanted: Callable[[Column], Mask] | None) -> None:
        self._queues = [(queue, Landmarks(queue)) for queue in queues]
        self._wanted = wanted
        ticks = [landmarks.near(size // len(queues)).tick for _, landmarks in self._queues]
        self._bounds = [0, min(filter(None, ticks), default=1)]

    def __len__(self) -> int:
        return len(self._bounds)

    def divide(self, size: int, longest: int) -> None:
        """Into shares of about `size` bytes; of `longest` where no time is wanted."""
        step = max(size // _SAMPLES_PER_SHARE, 1)
        # Each queue is sampled at another phase, or queues that fill alike would all give the same ticks.
        ticks = sorted(
            landmarks.near(offset).tick
            for number, (queue, landmarks) in enumerate(self._queues)
            for offset in range(step * number // len(self._queues), queue.size, step)
        )[_SAMPLES_PER_SHARE::_SAMPLES_PER_SHARE]
        if self._wanted and ticks:
            kept = self._wanted(np.array(ticks, np.uint64))
            kept[:: max(longest // size, 1)] = True
            ticks = np.array(ticks)[kept].tolist()
        first = self._bounds[1]
        self._bounds += [later for earlier, later in pairwise([0, *ticks]) if later > max(earlier, first)]

    def share(self, number: int) -> list[Queue]:
        low, high = self._bounds[number], self._bounds[number + 1] if number + 1 < len(self) else None
        return [
            replace(
                queue,
                start=landmarks.before(low),
                stop=None if high is None else landmarks.before(high),
                merge_times=(low, high),
            )
            for queue, landmarks in self._queues
        ]

    def after(self, number: int) -> list[Queue]:
        """All that follows a share, read on from that share's own start."""
        rest = self._bounds[number + 1], None
        return [replace(part, stop=None, merge_times=rest) for part in self.share(number)]


class SharesByQueue:
    """As `SharesByTime`, for a capture without times, whose order is queue after queue."""

    def __init__(self, queues: Sequence[Queue], size: int) -> None:
        self._queues = queues
        first = opening(queues[0], size)
        assert first.stop
        self._parts = [first, replace(queues[0], start=first.stop), *queues[1:]]

    def __len__(self) -> int:
        return len(self._parts)

    def divide(self, size: int, longest: int) -> None:
        self._parts[1:] = [part for queue in self._parts[1:] for part in split(queue, size)]

    def share(self, number: int) -> list[Queue]:
        return [self._parts[number]]

    def after(self, number: int) -> list[Queue]:
        part = self._parts[number]
        later = [queue for queue in self._queues if queue.number > part.number]
        return [replace(part, stop=None, given_until=part.stop), *later]
