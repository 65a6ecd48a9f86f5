"""Location expressions of the shape "a register plus a constant". Others say nothing here."""

from typing import NamedTuple

from perfspe.datatypes.dwarf.constants import Op
from perfspe.datatypes.dwarf.entries import DwarfUnit
from perfspe.datatypes.dwarf.forms import ADDRESS_SIZE, ByteReader

# Bases other than the registers 0 to 31.
FRAME_BASE, ENTRY_SP, ABSOLUTE = -1, -2, -3
_REGISTERS = 32


class VariablePiece(NamedTuple):
    """Where the bytes of a variable from `start` on are. `size` is None for the whole variable."""

    base: int
    offset: int
    in_memory: bool  # Whether base + offset is their address, rather than their value.
    start: int = 0
    size: int | None = None


def pieces(expression: bytes, unit: DwarfUnit) -> list[VariablePiece]:
    """Returns the pieces that are understood. An unknown operation hides those that follow it."""
    reader, found, start = ByteReader(expression), [], 0
    base: int | None = None
    offset, constant, in_memory, understood = 0, 0, True, True
    while reader.position < len(expression):
        op = reader.byte()
        if Op.REG0 <= op < Op.REG0 + _REGISTERS:
            base, in_memory = op - Op.REG0, False
        elif (pushed := _base_and_offset(op, reader, unit)) is not None:
            understood &= base is None
            base, offset = pushed
        elif (number := _constant(op, reader)) is not None:
            understood &= base is not None and not constant
            constant = number
        elif op == Op.PLUS_UCONST:
            offset += reader.uleb()
        elif op in (Op.PLUS, Op.MINUS):
            offset, constant = offset + (constant if op == Op.PLUS else -constant), 0
        elif op == Op.STACK_VALUE:
            in_memory = False
        elif op == Op.PIECE:
            size = reader.uleb()
            if understood and base is not None:
                found.append(VariablePiece(base, offset, in_memory, start, size))
            start += size
            base, offset, constant, in_memory, understood = None, 0, 0, True, True
        elif _skip(op, reader):
            understood = False
        elif op != Op.GNU_UNINIT:
            return found
    if understood and base is not None:
        found.append(VariablePiece(base, offset, in_memory))
    return found


def _base_and_offset(op: int, reader: ByteReader, unit: DwarfUnit) -> tuple[int, int] | None:
    if Op.BREG0 <= op < Op.BREG0 + _REGISTERS:
        return op - Op.BREG0, reader.sleb()
    match op:
        case Op.FBREG:
            return FRAME_BASE, reader.sleb()
        case Op.CALL_FRAME_CFA:
            return ENTRY_SP, 0
        case Op.ADDR:
            return ABSOLUTE, reader.fixed(ADDRESS_SIZE)
        case Op.ADDRX:
            return ABSOLUTE, unit.address(reader.uleb())
    return None


def _constant(op: int, reader: ByteReader) -> int | None:
    if Op.LIT0 <= op < Op.REG0:
        return op - Op.LIT0
    if Op.CONST1U <= op <= Op.CONST8S:
        log_width, signed = divmod(op - Op.CONST1U, 2)
        return int.from_bytes(reader.take(1 << log_width), "little", signed=bool(signed))
    if op == Op.CONSTU:
        return reader.uleb()
    return reader.sleb() if op == Op.CONSTS else None


def _skip(op: int, reader: ByteReader) -> bool:
    """Steps over the operations that often make up one piece of several."""
    if op in (Op.IMPLICIT_VALUE, Op.ENTRY_VALUE, Op.GNU_ENTRY_VALUE):
        reader.take(reader.uleb())
    elif op == Op.REGX:
        reader.uleb()
    else:
        return op == Op.DEREF
    return True
