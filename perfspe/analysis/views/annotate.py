"""A function's disassembly, with what was sampled on each instruction."""

from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from perfspe.analysis.aggregates.instructions import source_columns
from perfspe.analysis.aggregates.profile import Outcomes
from perfspe.analysis.causes import causes
from perfspe.analysis.views.code import Code, Ranking
from perfspe.analysis.views.table import Row, Table, ranked, rows_of
from perfspe.arrays import Column
from perfspe.capture.health import binary_findings
from perfspe.errors import MissingDataError, OptionError
from perfspe.locate.locations import NO_SYMBOL
from perfspe.symbols import Binary

_WORD_BYTES = 4
_SHORT_FUNCTION = 100
_CONTEXT = np.arange(-3, 4) * _WORD_BYTES
# A symbol with no size can reach over megabytes.
_MOST_INSTRUCTIONS = 1 << 16
_NO_CODE = "The code is not at hand, so these are the sampled addresses; give --symfs, or --vmlinux."


@dataclass(frozen=True)
class Listing:
    function: Row
    instructions: Table


def hottest_functions(code: Code, top: int | None) -> list[int]:
    """Symbols, by total latency."""
    symbols = code.instructions.symbols
    hottest = symbols[Ranking(code, top and top + 1, symbols).hottest]
    return hottest[hottest != NO_SYMBOL][:top].tolist()


def annotate(code: Code, name: str | None, top: int | None, around: int | None) -> Listing:
    """The listing of the hottest function of that name, or of the hottest of all."""
    symbols = hottest_functions(code, None if name else 1)
    if not symbols:
        raise MissingDataError(_why_no_functions(code))
    symbol, *others = _called(code, symbols, name) if name else symbols
    note = f"{len(others) + 1} sampled functions have this name; this is the hottest, and --dsos chooses."
    return listing(code, symbol, top, around, note if others else None)


def _why_no_functions(code: Code) -> str:
    file = code.scan.file.name
    if not len(code.instructions):
        return f"{file} has no SPE records to annotate; loosen any filter, or record for longer"
    problem = next(binary_findings(code.scan), "perfspe hotspots lists the sampled addresses")
    return f"no sample of {file} lies in a named function: {problem}"


def _called(code: Code, symbols: list[int], wanted: str) -> list[int]:
    names = [code.instructions.locator.symbol_name(symbol) for symbol in symbols]
    without_parameters = [name.rpartition("(")[0] or name for name in names]
    for spelling in (names, without_parameters):
        if matches := [symbol for symbol, name in zip(symbols, spelling, strict=True) if name == wanted]:
            return matches
    holding = [name for name in names if wanted.lower() in name.lower()]
    near = list(dict.fromkeys(get_close_matches(wanted, without_parameters) + holding))[:3]
    hint = f"did you mean {' or '.join(near)}?" if near else "perfspe hotspots --by sym lists them"
    raise OptionError(f"no sampled function is called {wanted}; {hint}")


def listing(code: Code, symbol: int, top: int | None, around: int | None, note: str | None = None) -> Listing:
    """`top` keeps only so many of the hottest instructions.

    `around` cuts a long function to the neighbourhoods of that many.
    """
    instructions, locator = code.instructions, code.instructions.locator
    dso, index = divmod(symbol, 1 << 32)
    binary = locator.binary(dso)
    start, end = int(binary.symbols.starts[index]), int(binary.symbols.ends[index])
    is_member = instructions.symbols == symbol
    members = np.flatnonzero(is_member)
    members = members[ranked(top, *(weight[members] for weight in code.weights))]
    sampled = instructions.offset[members]
    whole = instructions.offset[is_member]
    if binary.disassemble(start, start + _WORD_BYTES):
        words = np.arange(min((end - start) // _WORD_BYTES, _MOST_INSTRUCTIONS), dtype=np.uint64)
        whole = np.append(whole, np.uint64(start) + words * _WORD_BYTES)
    whole = np.unique(whole)
    offsets = np.sort(sampled) if top else _near(whole, sampled[:around]) if around else whole
    texts = _texts(binary, offsets)
    members = members[np.isin(sampled, offsets)]

    row_of = np.full(len(instructions), -1)
    row_of[members] = offsets.searchsorted(instructions.offset[members])
    outcomes = Outcomes(code.profile, row_of, len(offsets))
    function = rows_of(Outcomes(code.profile, is_member - 1, 1).latency())[0]
    columns = {
        "ip": (offsets - sampled[:1] + instructions.ip[members[:1]]).tolist(),
        "elf_address": binary.elf_addresses(offsets).tolist(),
        "symoff": (offsets - np.uint64(start)).tolist(),
        "text": [texts.get(offset) for offset in offsets.tolist()],
        **source_columns(locator, np.full(len(offsets), dso), offsets),
        **outcomes.latency(),
        **outcomes.misses(),
        **outcomes.branching(),
        "cause": causes(outcomes),
    }
    columns["lat_share"] = [
        None if cycles is None or not function["lat_total"] else round(cycles / function["lat_total"], 6)
        for cycles in columns["lat_total"]
    ]
    notes = " ".join(filter(None, [note, None if texts else _NO_CODE]))
    named = {"sym": locator.symbol_name(symbol), "dso": locator.dsos[dso].short_name}
    return Listing(named | function, Table(rows_of(columns), len(whole), notes or None))


def _near(offsets: Column, sampled: Column) -> Column:
    if len(offsets) <= _SHORT_FUNCTION:
        return offsets
    return np.intersect1d(offsets, (sampled.view(np.int64)[:, None] + _CONTEXT).view(np.uint64))


def _texts(binary: Binary, offsets: Column) -> dict[int, str]:
    """Disassembles each run of adjacent instructions."""
    runs = np.split(offsets, np.flatnonzero(np.diff(offsets) != _WORD_BYTES) + 1)
    decoded = (binary.disassemble(int(run[0]), int(run[-1]) + _WORD_BYTES) for run in runs)
    return {instruction.address: instruction.text for run in decoded for instruction in run}
