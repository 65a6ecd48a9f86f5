"""Tells instructions apart, and names the few that are shown.

An instruction is an offset in a binary, whichever process ran it. With no binary, it is a process's.
"""

from functools import lru_cache

import numpy as np

from perfspe.analysis.aggregates.groupby import GroupBy
from perfspe.analysis.tables import addresses, names, numbers
from perfspe.arrays import Column, Mask
from perfspe.columns.batch import lazy
from perfspe.columns.table import Columns
from perfspe.locate.locations import KERNEL_HALF, NO_SYMBOL, Locations
from perfspe.locate.locator import Locator
from perfspe.samples.rows import Rows
from perfspe.symbols import BinaryKind

INSTRUCTION_KEYS = ("code_owner", "code_offset")


@lru_cache(maxsize=2)
def _is_private(locator: Locator) -> Mask:
    return np.array(
        [dso.id.kind == BinaryKind.ANONYMOUS and (dso.is_absolute or not dso.id.path) for dso in locator.dsos]
    )


def instruction_keys(rows: Rows, where: Locations | None = None) -> tuple[list[Column], dict[str, Column]]:
    """What to add to a group-by for the rows' own instructions, or for others that they name."""
    where = where or rows.location
    owners, private = where.dso, _is_private(rows.machine.locator).take(where.dso)
    if private.any():
        owners = np.where(private & (where.address < KERNEL_HALF), ~(rows.space << 32 | owners), owners)
    return [owners, where.offset], {"ip": where.address}


class Instructions:
    """The instruction of each group of a finished group-by."""

    def __init__(self, locator: Locator, groups: GroupBy) -> None:
        self.locator = locator
        owners = groups.key("code_owner")
        self.dso: Column = np.where(owners < 0, ~owners & 0xFFFF_FFFF, owners)
        self.offset = groups.key("code_offset").view(np.uint64)
        self.ip = groups.first("ip").view(np.uint64)
        """The lowest run-time address at which it was seen."""

    def __len__(self) -> int:
        return len(self.dso)

    @lazy
    def functions(self) -> Column:
        return _functions(self.locator, self.dso, self.offset)

    def describe(self, chosen: Column) -> Columns:
        locator, dsos, offsets = self.locator, self.dso[chosen], self.offset[chosen]
        symbols, symoffs = _symbols(locator, dsos, offsets)
        functions = _functions(locator, dsos, offsets).tolist()
        return {
            "ip": addresses(self.ip[chosen]),
            "sym": names(None if own == NO_SYMBOL else locator.symbol_name(own) for own in symbols.tolist()),
            "symoff": numbers(symoffs, symbols != NO_SYMBOL),
            "function": names(None if own == NO_SYMBOL else locator.function_name(own) for own in functions),
            "dso": names(locator.dsos[dso].short_name if dso else None for dso in dsos.tolist()),
            **source_columns(locator, dsos, offsets),
        }


def _symbols(locator: Locator, dsos: Column, offsets: Column) -> tuple[Column, Column]:
    ids, (symbols, symoffs, *_) = locator.symbols(dsos, offsets)
    return symbols.take(ids), symoffs.take(ids)


def _functions(locator: Locator, dsos: Column, offsets: Column) -> Column:
    ids, (functions,) = locator.functions(dsos, offsets)
    return functions.take(ids)


def source_columns(locator: Locator, dsos: Column, offsets: Column) -> Columns:
    lines = locator.lines(dsos, offsets)
    pairs = list(zip(dsos.tolist(), lines, strict=True))
    texts = {(dso, line): locator.binary(dso).source_text(line) for dso, line in set(pairs) if line}
    return {
        "srcline": names(line.srcline if line else None for line in lines),
        "src_path": names(line.path if line else None for line in lines),
        "src_text": names(
            (text := texts[dso, line]) and text.strip() if line else None for dso, line in pairs
        ),
    }
