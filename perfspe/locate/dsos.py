"""Names the binary behind each mapping, as perf names it."""

import os
import re
from dataclasses import dataclass
from typing import Any

from perfspe.perfdata.layouts import INLINE_BUILD_ID
from perfspe.symbols import BinaryId, BinaryKind
from perfspe.text import printable

KERNEL_NAME = b"[kernel.kallsyms]"
_NOT_FILES = (b"//anon", b"/dev/zero", b"/anon_hugepage", b"[stack", b"/SYSV", b"[heap]")


@dataclass(frozen=True)
class Dso:
    id: BinaryId
    name: str
    short_name: str

    @property
    def is_absolute(self) -> bool:
        """Whether its symbols are looked up by run-time address."""
        return self.id.kind in (BinaryKind.KERNEL, BinaryKind.JIT) or self.id.path.startswith(_NOT_FILES)


UNKNOWN = Dso(BinaryId(BinaryKind.ANONYMOUS, b""), "[unknown]", "[unknown]")


def _dso(kind: BinaryKind, path: bytes, short_name: bytes = b"", **details: Any) -> Dso:
    return Dso(
        BinaryId(kind, path, **details), printable(path), printable(short_name or os.path.basename(path))
    )


def build_id_of(path: bytes, inline: bytes | None, build_ids: dict[bytes, bytes]) -> bytes:
    if inline is None:
        return build_ids.get(path, b"")
    fields = INLINE_BUILD_ID.parse(inline)
    return bytes(fields.build_id[: fields.size[0]])


def user_dso(path: bytes, build_id: bytes, jit_pid: int | None) -> Dso:
    """`jit_pid` is the process, for an executable mapping that no file backs."""
    if jit_pid is not None:
        return _dso(BinaryKind.JIT, b"/tmp/perf-%d.map" % jit_pid, b"[JIT] tid %d" % jit_pid)
    if path == b"[vdso]":
        return _dso(BinaryKind.VDSO, path, build_id=build_id)
    return _dso(
        BinaryKind.ANONYMOUS if is_memory(path) or path.startswith(b"[") else BinaryKind.FILE,
        path,
        build_id=build_id,
    )


def is_memory(path: bytes) -> bool:
    return path.startswith(_NOT_FILES)


def kernel_dso(path: bytes, build_id: bytes, start: int, pgoff: int, in_header: bool) -> Dso:
    # Some versions of perf wrote the name without its closing bracket.
    if path.startswith(KERNEL_NAME[:-1]):
        anchor = path[len(KERNEL_NAME) :]
        return _dso(BinaryKind.KERNEL, KERNEL_NAME, build_id=build_id, load_address=pgoff, anchor=anchor)
    if not path.startswith((b"/", b"[")):
        return UNKNOWN
    base = os.path.basename(path)
    module = re.fullmatch(rb"(.+)\.ko(\.\w+)?", base)
    short_name = b"[%s]" % module[1] if module else base
    name = printable(short_name.replace(b"-", b"_"))
    # perf shows the path of a module only if the header's build-id table lists it.
    return Dso(
        BinaryId(BinaryKind.MODULE, path, build_id, start), printable(path) if in_header else name, name
    )


def kernel_symbol_dso(name: bytes) -> Dso:
    """A BPF program or other generated kernel code, which is a binary of one symbol."""
    return _dso(BinaryKind.ANONYMOUS, name, name)
