"""What this machine's own kernel can supply, for captures that were recorded under the same build."""

import os
import sys

from perfspe.symbols.elf import ElfError, ElfFile, build_id_in_notes
from perfspe.symbols.files import read_regular
from perfspe.symbols.identity import same_build

KALLSYMS = "/proc/kallsyms"
NOTES = "/sys/kernel/notes"


def runs(kernel_build_id: bytes) -> bool:
    notes = read_regular(NOTES) or b""
    return same_build(kernel_build_id, build_id_in_notes(notes, "<" if sys.byteorder == "little" else ">"))


def vmlinux_paths() -> list[str]:
    release = os.uname().release
    return [
        f"/usr/lib/debug/boot/vmlinux-{release}",
        f"/usr/lib/debug/lib/modules/{release}/vmlinux",
        f"/lib/modules/{release}/build/vmlinux",
    ]


def vdso() -> list[ElfFile]:
    """Returns the vdso that is mapped into this process, if it has one."""
    for line in (read_regular("/proc/self/maps") or b"").splitlines():
        if line.endswith(b" [vdso]"):
            start, end = (int(bound, 16) for bound in line.split()[0].split(b"-"))
            try:
                with open("/proc/self/mem", "rb", buffering=0) as memory:
                    file = ElfFile("[vdso]", os.pread(memory.fileno(), end - start, start))
                return [file] if file.build_id else []
            except (OSError, OverflowError, ElfError):
                break
    return []
