"""What happened to a record, packed in one word, so that records with the same outcome are counted as one."""

from collections.abc import Callable
from functools import cache

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.samples.data_source import DataSource, sources_where
from perfspe.spe.events import EVENT, NAMED
from perfspe.spe.operations import Class, class_by_code
from perfspe.spe.packets import Slot
from perfspe.spe.records import Records

_PACKETS = sum(1 << slot.bit for slot in (Slot.TOTAL, Slot.ISSUE, Slot.TRANSLATION, Slot.EVENTS))
# The named events come first in the word, then these parts.
_PACKETS_SHIFT, _OP_SHIFT, _SOURCE_SHIFT = 26, 44, 54


def outcome_without_source(spe: Records) -> Column:
    marks = spe.events & NAMED | (spe.payload(Slot.PRESENT) & _PACKETS) << _PACKETS_SHIFT
    return marks.view(np.int64) | spe.op << _OP_SHIFT


def with_source(outcomes: Column, sources: Column) -> Column:
    return outcomes | sources << _SOURCE_SHIFT


@cache
def _codes_of(kinds: tuple[Class, ...]) -> Mask:
    return np.isin(class_by_code(), kinds)


class Outcomes:
    def __init__(self, words: Column) -> None:
        self._words = words
        self.op = words >> _OP_SHIFT & (1 << _SOURCE_SHIFT - _OP_SHIFT) - 1
        self.source = words >> _SOURCE_SHIFT

    def __len__(self) -> int:
        return len(self._words)

    def event(self, *names: str) -> Mask:
        """Which have any of these events."""
        return self._words & sum(EVENT[name] for name in names) != 0

    def has(self, slot: Slot) -> Mask:
        return self._words >> _PACKETS_SHIFT + slot.bit & 1 != 0

    def is_a(self, *kinds: Class) -> Mask:
        return _codes_of(kinds).take(self.op)

    def served(self, test: Callable[[DataSource], bool]) -> Mask:
        return sources_where(test).take(self.source)
