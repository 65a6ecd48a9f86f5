"""Turns an address in the stack or the image into an address in a variable."""

from typing import NamedTuple

from perfspe.datatypes.catalogue import ArrayType, StructType
from perfspe.datatypes.dwarf.entries import DwarfEntry, DwarfUnit
from perfspe.datatypes.dwarf.expressions import ENTRY_SP
from perfspe.datatypes.globals import GlobalVariables
from perfspe.datatypes.values import MemoryArea, Pointee, Value, offset_in
from perfspe.datatypes.variables import StackObject

# Registers by number, and 8-byte stack slots by their offset, which is negative. The rest are unknown.
FlowState = dict[int, Value]


class TypedAddress(NamedTuple):
    pointee: Pointee
    variable: DwarfEntry | None = None


class VisibleObjects:
    """The variables that one function can reach by address."""

    def __init__(self, stack: list[StackObject], global_variables: GlobalVariables, unit: DwarfUnit) -> None:
        self._stack = stack
        self._globals = global_variables
        self._unit = unit
        self._in_scope: dict[int, list[StackObject]] = {}

    def typed(self, address: Pointee, pc: int, state: FlowState) -> list[TypedAddress]:
        if address.target is MemoryArea.STACK:
            found = self._on_stack(address, pc, state)
        elif address.target is MemoryArea.IMAGE:
            found = []
            if variable := self._globals.at(address.offset, self._unit):
                entry, held, start = variable
                found.append(TypedAddress(Pointee(held, address.offset - start, address.stride), entry))
        else:
            return [TypedAddress(address)]
        return [each for each in found if _can_be_indexed(each.pointee)] if address.stride else found

    def _on_stack(self, address: Pointee, pc: int, state: FlowState) -> list[TypedAddress]:
        if pc not in self._in_scope:
            # Variables of different scopes share slots.
            self._in_scope[pc] = [each for each in self._stack if any(pc in span for span in each.addresses)]
        found = []
        for each in self._in_scope[pc]:
            base = 0 if each.base == ENTRY_SP else offset_in(state.get(each.base), MemoryArea.STACK)
            if base is not None and 0 <= (inside := address.offset - base - each.offset) < each.size:
                found.append(
                    TypedAddress(Pointee(each.type, each.start + inside, address.stride), each.variable)
                )
        return found


def _can_be_indexed(pointee: Pointee) -> bool:
    """An index that would step over a whole variable belongs to one of its neighbours."""
    return isinstance(pointee.target, ArrayType | StructType) and pointee.stride < pointee.target.size
