"""Turns an address in the stack or the image into an address in a variable."""

from functools import cache
from typing import NamedTuple

from perfspe.datatypes.catalogue import ArrayType, StructType
from perfspe.datatypes.dwarf.entries import DwarfEntry, DwarfUnit
from perfspe.datatypes.dwarf.expressions import ENTRY_SP
from perfspe.datatypes.globals import GlobalVariables
from perfspe.datatypes.instructions import FP, SP
from perfspe.datatypes.values import MemoryArea, Pointee, Value, offset_in
from perfspe.datatypes.variables import StackObject

# Registers by number, and 8-byte stack slots by their offset, which is negative. The rest are unknown.
FlowState = dict[int, Value]


class TypedAddress(NamedTuple):
    pointee: Pointee
    variable: DwarfEntry | None = None


class VisibleObjects:
    """The variables that one function can reach by address."""

    def __init__(
        self, stack: dict[StackObject, list[range]], global_variables: GlobalVariables, unit: DwarfUnit
    ) -> None:
        self._stack = stack
        self._globals = global_variables
        self._unit = unit
        self._covering = cache(self._list_covering)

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
        found = []
        for base in (ENTRY_SP, FP, SP):
            origin = 0 if base == ENTRY_SP else offset_in(state.get(base), MemoryArea.STACK)
            if origin is None:
                continue
            offset = address.offset - origin
            for each in self._covering(base, offset):
                # Variables of different scopes share slots.
                if any(pc in addresses for addresses in self._stack[each]):
                    pointee = Pointee(each.type, each.start + offset - each.offset, address.stride)
                    found.append(TypedAddress(pointee, each.variable))
        return found

    def _list_covering(self, base: int, offset: int) -> list[StackObject]:
        return [each for each in self._stack if each.base == base and 0 <= offset - each.offset < each.size]


def _can_be_indexed(pointee: Pointee) -> bool:
    """An index that would step over a whole variable belongs to one of its neighbours."""
    return isinstance(pointee.target, ArrayType | StructType) and pointee.stride < pointee.target.size
