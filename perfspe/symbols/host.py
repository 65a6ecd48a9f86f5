"""What this machine's own kernel can supply, for captures that were recorded under the same build."""

import os
import struct

from perfspe.symbols.elf import ElfError, ElfFile
from perfspe.symbols.files import read_regular

KALLSYMS = "/proc/kallsyms"
NOTES = "/sys/kernel/notes"
_BUILD_ID_NOTE = struct.pack("=III4s", 4, 20, 3, b"GNU")  # the lengths of name and id, the type, the name


def runs(kernel_build_id: bytes) -> bool:
    return any(kernel_build_id) and _BUILD_ID_NOTE + kernel_build_id in (read_regular(NOTES) or b"")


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
