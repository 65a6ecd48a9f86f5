"""The records of a batch that have a data address."""

from functools import lru_cache

import numpy as np

from perfspe.arrays import Column, Mask
from perfspe.columns.batch import lazy
from perfspe.errors import OptionError
from perfspe.locate.locations import KERNEL_HALF, Locations
from perfspe.samples.rows import SpeRows
from perfspe.spe.operations import ABSENT, Class, class_by_code, operation
from perfspe.spe.packets import Slot
from perfspe.timeline.threads import KERNEL_SPACE

RECORD_ACCESSES = "record with: perf record -e arm_spe/load_filter=1,store_filter=1/, or with no filter"
OPS = ("load", "store", "atomic")
_LOAD, _STORE, _ATOMIC = range(len(OPS))
_LARGEST_BLOCK = 1 << 30


def shift_of(option: str, size: int) -> int:
    if not 1 <= size <= _LARGEST_BLOCK or size & size - 1:
        raise OptionError(f"{option}: {size} is not a power of two up to {_LARGEST_BLOCK}")
    return size.bit_length() - 1


@lru_cache(maxsize=1)
def _op_by_code() -> Column:
    ops = np.where(class_by_code() == Class.STORE, _STORE, _LOAD)
    accessing = np.flatnonzero(np.isin(class_by_code()[:ABSENT], (Class.LOAD, Class.STORE)))
    ops[[code for code in accessing.tolist() if "atomic" in operation(code).flags]] = _ATOMIC
    return ops


class Accesses:
    def __init__(self, rows: SpeRows) -> None:
        self.rows = rows
        self.spe = rows.spe

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, wanted: Mask) -> "Accesses":
        return Accesses(self.rows.where(wanted))

    @lazy
    def in_kernel(self) -> Mask:
        return self.spe.addr >= KERNEL_HALF

    @lazy
    def space(self) -> Column:
        """Whose address it is. Every process shares the kernel's."""
        return np.where(self.in_kernel, KERNEL_SPACE, self.rows.space)

    @lazy
    def pid(self) -> Column:
        return np.where(self.in_kernel, -1, self.rows.pid)

    @lazy
    def op(self) -> Column:
        """Indexes into OPS."""
        return _op_by_code().take(self.spe.op)

    @lazy
    def writes(self) -> Mask:
        return self.op != _LOAD

    @lazy
    def location(self) -> Locations:
        locator = self.rows.machine.locator
        return locator.locate(self.space, locator.modes(self.spe.addr), self.spe.addr, self.rows.merge_time)


def accesses_of(rows: SpeRows) -> Accesses:
    """Kept with the batch, so that the analyses of one pass share its columns."""
    if "accesses" not in vars(rows):
        chosen = np.flatnonzero(rows.spe.has(Slot.DATA) & ~rows.spe.is_a(Class.BRANCH))
        vars(rows)["accesses"] = Accesses(rows.take(chosen))
    return vars(rows)["accesses"]
