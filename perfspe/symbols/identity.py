"""What a capture says about a binary, and where the user says to look for it."""

from dataclasses import dataclass
from enum import Enum, auto

from perfspe.quirks import Quirk
from perfspe.text import printable

_RECORDED_BUILD_ID_BYTES = 20
NAMING_QUIRKS = frozenset({Quirk.HOST_KALLSYMS, Quirk.NAMES_AS_TYPES, Quirk.NEARBY_SYMBOLS})


@dataclass(frozen=True)
class SearchPaths:
    """The options that steer the search for symbols."""

    symfs: str | None = None
    kallsyms: str | None = None
    vmlinux: str | None = None
    buildid_dir: str | None = None  # None stands for ~/.debug
    capture_dir: str | None = None
    demangle: bool = True
    quirks: frozenset[Quirk] = frozenset()
    """Those of `NAMING_QUIRKS` that are imitated."""

    @property
    def nearby_dir(self) -> str | None:
        """Where binaries and JIT maps may lie beside the capture."""
        return None if Quirk.NEARBY_SYMBOLS in self.quirks else self.capture_dir


class BinaryKind(Enum):
    """What is mapped. The comments give each kind's lookup address."""

    FILE = auto()  # file offset
    KERNEL = auto()  # run-time address
    MODULE = auto()  # run-time address less the map's start
    VDSO = auto()  # file offset
    JIT = auto()  # run-time address
    ANONYMOUS = auto()  # has no symbols


@dataclass(frozen=True)
class BinaryId:
    """A binary as the capture recorded it."""

    kind: BinaryKind
    path: bytes
    build_id: bytes = b""
    load_address: int = 0  # a module's start, or the run-time address of the kernel's anchor
    anchor: bytes = b""  # the kernel symbol that tells how far KASLR moved the kernel

    def __str__(self) -> str:
        build = f" (build id {self.build_id.hex()})" if any(self.build_id) else ""
        return printable(self.path) + build


def same_build(one: bytes, other: bytes) -> bool:
    """Compares build ids, which a capture pads or cuts to 20 bytes. An absent id equals nothing."""
    size = _RECORDED_BUILD_ID_BYTES
    return any(one) and one[:size].rstrip(b"\0") == other[:size].rstrip(b"\0")
