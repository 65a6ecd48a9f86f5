"""Pickles a worker's result without the objects that every process inherited."""

import gc
import pickle
from typing import Any

_LEFT_OUT = -1


class Inheritance:
    """Make it just before the forks. An object that exists then travels as its number in a list."""

    def __init__(self) -> None:
        # What the command line has frozen is modules and their constants, which hold no large data.
        self._objects = gc.get_objects()
        self._numbers = dict(zip(map(id, self._objects), range(len(self._objects)), strict=True))

    def pickler(self, *arguments: Any, **keywords: Any) -> pickle.Pickler:
        numbers = self._numbers

        class Sender(pickle.Pickler):
            def persistent_id(self, own: object) -> int | None:
                # A closure of the worker's, such as a memo, cannot be pickled, and holds no result.
                is_closure = callable(own) and "<" in getattr(own, "__qualname__", "")
                return numbers.get(id(own), _LEFT_OUT if is_closure else None)

        return Sender(*arguments, **keywords)

    def unpickler(self, *arguments: Any, **keywords: Any) -> pickle.Unpickler:
        objects = self._objects

        class Receiver(pickle.Unpickler):
            def persistent_load(self, number: int) -> object:
                return None if number == _LEFT_OUT else objects[number]

        return Receiver(*arguments, **keywords)
