"""Names, source lines and instructions for the addresses in a binary.

Three kinds of address meet here. A run-time address is what the processor saw. An ELF address is what the
linker assigned. A lookup address is the key of `Binary.symbols`; `BinaryKind` says what it is for each binary.
"""

from perfspe.symbols.binaries import Binaries, check_paths
from perfspe.symbols.binary import Binary
from perfspe.symbols.disassembly import Instruction
from perfspe.symbols.elf import read_build_id
from perfspe.symbols.identity import BinaryId, BinaryKind, SearchPaths
from perfspe.symbols.source import SourceLine
from perfspe.symbols.table import SymbolTable

__all__ = [
    "Binaries",
    "Binary",
    "BinaryId",
    "BinaryKind",
    "Instruction",
    "SearchPaths",
    "SourceLine",
    "SymbolTable",
    "check_paths",
    "read_build_id",
]
