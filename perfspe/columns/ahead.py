"""Runs an iterator one step ahead on other threads, so that its work overlaps the consumer's."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterator[T], workers: Executor) -> Iterator[T]:
    """Starts on the first item at once. No item may be None."""

    def step() -> T | None:
        return next(items, None)

    def follow(coming: Future[T | None]) -> Iterator[T]:
        while (item := coming.result()) is not None:
            coming = workers.submit(step)
            yield item

    return follow(workers.submit(step))


def overlapped(items: Iterator[T]) -> Iterator[T]:
    """`ahead`, on a thread of its own."""
    worker = ThreadPoolExecutor(1)
    try:
        yield from ahead(items, worker)
    finally:
        worker.shutdown(wait=False, cancel_futures=True)
