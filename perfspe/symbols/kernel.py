"""The kernel and its modules, named from kallsyms or from their ELF files."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from perfspe.arrays import Column
from perfspe.errors import OptionError
from perfspe.quirks import Quirk
from perfspe.symbols import host
from perfspe.symbols.binary import Leads, Names, Supplies
from perfspe.symbols.elf import ElfError, ElfFile
from perfspe.symbols.elf_binary import ElfBinary
from perfspe.symbols.elf_symbols import kernel_symbols, module_symbols, symbol_value
from perfspe.symbols.files import read_regular, shown
from perfspe.symbols.identity import BinaryId, SearchPaths
from perfspe.symbols.kallsyms import Kallsyms
from perfspe.symbols.layout import AddressMap, FileMap, module_sections, module_sections_as_filed
from perfspe.symbols.places import cache_entries
from perfspe.symbols.table import SymbolTable
from perfspe.text import printable

if TYPE_CHECKING:
    from perfspe.symbols.dwarf.reader import DwarfReader

_COPY_KALLSYMS = "copy /proc/kallsyms from the recording machine, as root, and give it with --kallsyms"
_PAGE_BYTES = 4096
# A module's DWARF is relocated to here, well away from the sections that are not loaded, which stay at 0.
_DWARF_BASE = 1 << 31


class KallsymsSearch:
    """Finds and reads each kallsyms once, for the kernel and all its modules: a pipe cannot be read twice."""

    def __init__(self, paths: SearchPaths) -> None:
        self._paths = paths
        self._found: dict[bytes, tuple[str, Kallsyms] | None] = {}
        self.kernel_build_id = b""

    def find(self) -> tuple[str, Kallsyms] | None:
        """Returns the first file that has addresses, or else the first file."""
        if self._paths.kallsyms is not None:
            return self._given
        if self.kernel_build_id not in self._found:
            first = None
            for path in self._candidates():
                if (text := read_regular(path)) is None:
                    continue
                kallsyms = Kallsyms(text)
                if len(kallsyms) and not kallsyms.is_zeroed:
                    first = path, kallsyms
                    break
                first = first or (path, kallsyms)
            self._found[self.kernel_build_id] = first
        return self._found[self.kernel_build_id]

    @cached_property
    def _given(self) -> tuple[str, Kallsyms]:
        path = self._paths.kallsyms or ""
        if not (os.path.isfile(path) or _is_pipe(path)):  # a device has no names, and may have no end
            return path, Kallsyms(b"")
        try:
            with open(path, "rb") as file:
                return path, Kallsyms(file.read())
        except OSError as error:
            raise OptionError(f"--kallsyms {shown(path)}: {error.strerror}") from error

    def _candidates(self) -> Iterator[str]:
        # The capture's own copy is of the very boot, so its modules' addresses are right too.
        if self._paths.capture_dir is not None:
            yield os.path.join(self._paths.capture_dir, "kcore_dir", "kallsyms")
        for entry in cache_entries(self._paths, self.kernel_build_id):
            yield os.path.join(entry, "kallsyms")
        trusts_host = Quirk.HOST_KALLSYMS in self._paths.quirks and not any(self.kernel_build_id)
        if self._paths.symfs is None and (trusts_host or host.runs(self.kernel_build_id)):
            yield host.KALLSYMS


def _is_pipe(path: str) -> bool:
    return os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)


class KernelPart(ElfBinary):
    """What the kernel and its modules share."""

    def __init__(
        self, binary_id: BinaryId, paths: SearchPaths, leads: Leads, kallsyms: KallsymsSearch
    ) -> None:
        super().__init__(binary_id, paths, leads)
        self._kallsyms = kallsyms


def kernel_layout(kernel: BinaryId, vmlinux: ElfFile) -> AddressMap:
    """Undoes KASLR: the kernel's lookup addresses are run-time addresses."""
    return AddressMap(shift=_shift(kernel, symbol_value(vmlinux, _anchor(kernel))))


def _anchor(kernel: BinaryId) -> bytes:
    return kernel.anchor or b"_text"


def _shift(kernel: BinaryId, anchor_address: int | None) -> int:
    """How far the recorded kernel lay from where a file has it. A hidden address is recorded as 0."""
    return kernel.load_address - anchor_address if kernel.load_address and anchor_address else 0


class Kernel(KernelPart):
    _remedy = f"{_COPY_KALLSYMS}, or give its vmlinux with --vmlinux"

    def load_bias(self, mapped: FileMap) -> int | None:
        return self._layout.shift if self._files.image else None

    @cached_property
    def _layout(self) -> AddressMap:
        for file in self._files.names():
            with suppress(ElfError):
                return kernel_layout(self.id, file)
        return AddressMap()

    def _next_step(self, found: Supplies) -> str:
        return "give the vmlinux of the kernel's debug package with --vmlinux"

    def _read_symbols(self, names: ElfFile, image: ElfFile) -> SymbolTable:
        return kernel_symbols(names, self._layout.shift)

    def _load_names(self) -> Names:
        if self._paths.kallsyms is not None:
            return self._from_kallsyms() or super()._load_names()
        from_vmlinux = super()._load_names()
        if len(from_vmlinux.symbols) or self._paths.vmlinux is not None:
            return from_vmlinux
        names = self._from_kallsyms()
        return names if names and (len(names.symbols) or not from_vmlinux.mismatch) else from_vmlinux

    def _from_kallsyms(self) -> Names | None:
        if (found := self._kallsyms.find()) is None:
            return None
        path, kallsyms = found
        if kallsyms.is_zeroed:
            cause = (
                f"every address in {shown(path)} is zero, as kernel.kptr_restrict hides them from most users"
            )
            return self._no_names(cause, _COPY_KALLSYMS)
        if not len(kallsyms):
            return self._no_names(f"{shown(path)} lists no symbols", _COPY_KALLSYMS)
        anchor_address = kallsyms.address_of(_anchor(self.id))
        if anchor_address is None and self.id.anchor and self.id.load_address:
            cause = (
                f"{shown(path)} lacks {printable(_anchor(self.id))}, which tells where the kernel was loaded"
            )
            return self._no_names(cause, _COPY_KALLSYMS)
        return Names(kallsyms.kernel_symbols(_shift(self.id, anchor_address)), path)

    def _load_variables(self) -> SymbolTable:
        # vmlinux comes first, since it has the variables' sizes.
        variables = super()._load_variables()
        if len(variables) or not len(self.symbols) or (found := self._kallsyms.find()) is None:
            return variables
        return found[1].variables(_shift(self.id, found[1].address_of(_anchor(self.id))))


class Module(KernelPart):
    _remedy = f"{_COPY_KALLSYMS}, or give the directory of its .ko file with --symfs"

    def load_bias(self, mapped: FileMap) -> int | None:
        return mapped.start

    @cached_property
    def _layout(self) -> AddressMap:
        return AddressMap()

    @cached_property
    def _dwarf(self) -> "DwarfReader | None":
        from perfspe.symbols.dwarf.reader import DwarfReader

        if (files := self.debug_files) is None:
            return None
        places = {number: _DWARF_BASE + place for number, place in self._places(files.main).items()}
        return DwarfReader(files, self._paths.demangle, places)

    def _dwarf_addresses(self, lookup_addresses: Column) -> Column:
        return self.elf_addresses(lookup_addresses) + np.uint64(_DWARF_BASE)

    def _places(self, file: ElfFile) -> dict[int, int]:
        like_perf = Quirk.MODULE_SECTIONS in self._paths.quirks
        return module_sections_as_filed(file) if like_perf else module_sections(file)

    def _code_extents(self, image: ElfFile) -> list[tuple[int, int, int]]:
        sections = ((place, image.sections[number]) for number, place in self._places(image).items())
        return [(place, section.offset, section.size) for place, section in sections]

    def _read_symbols(self, names: ElfFile, image: ElfFile) -> SymbolTable:
        return module_symbols(names, self._places(names))

    def _next_step(self, found: Supplies) -> str:
        return "give the directory of its .ko file, from the kernel's debug package, with --symfs"

    def _load_names(self) -> Names:
        path, kallsyms = self._kallsyms.find() or ("", None)
        tag = _kallsyms_tag(self.id.path)
        if kallsyms is None or kallsyms.is_zeroed or (start := kallsyms.module_start(tag)) is None:
            return super()._load_names()
        listed = Names(kallsyms.module_symbols(tag, self.id.load_address), path)
        # Each boot loads a module at another page, and the build-id cache keeps the kallsyms of one.
        is_in_place = 0 <= start - self.id.load_address < _PAGE_BYTES
        if len(listed.symbols) and (is_in_place or Quirk.STALE_KALLSYMS in self._paths.quirks):
            return listed
        from_file = super()._load_names()
        if len(from_file.symbols) or from_file.mismatch:
            return from_file
        cause = (
            f"{shown(path)} has it at {start:#x} and not at {self.id.load_address:#x}, so is of another boot"
        )
        return self._no_names(cause, self._remedy)

    def _load_variables(self) -> SymbolTable:
        # A module's data is loaded apart from its code, at addresses that the file does not give.
        return SymbolTable.empty()


def _kallsyms_tag(path: bytes) -> bytes:
    """/lib/modules/6.8.0/nf-nat.ko.xz is [nf_nat]."""
    if path.startswith(b"["):
        return path
    return b"[" + re.sub(rb"\.ko(\.\w+)?$", b"", os.path.basename(path)).replace(b"-", b"_") + b"]"
