"""The ordered search for a binary's files, checked by build id."""

import os
from collections.abc import Iterator
from contextlib import suppress

from perfspe.symbols import host
from perfspe.symbols.compressed import mini_debug_info, open_elf
from perfspe.symbols.dwarf.debug_files import DebugFiles
from perfspe.symbols.elf import ElfError, ElfFile, read_build_id
from perfspe.symbols.files import read_regular, shown, under
from perfspe.symbols.identity import BinaryId, BinaryKind, SearchPaths, same_build

_DEBUG_ROOT = "/usr/lib/debug"
_MD5_BYTES, _FAST_HASH_BYTES = 16, 8


def cache_entries(paths: SearchPaths, build_id: bytes) -> list[str]:
    """Returns where the build-id cache would keep this build."""
    default = os.path.expanduser("~/.debug") if paths.symfs is None else under(paths.symfs, ".debug")
    return _by_build_id(paths.buildid_dir or default, build_id)


def _by_build_id(root: str, build_id: bytes) -> list[str]:
    if not any(build_id):
        return []
    # Older captures pad short ids with zeros, and do not say how long the id was.
    sizes = [len(build_id), *(size for size in (_MD5_BYTES, _FAST_HASH_BYTES) if not any(build_id[size:]))]
    spellings = dict.fromkeys(
        [*(build_id[:size].hex() for size in sizes), build_id.ljust(20, b"\0")[:20].hex()]
    )
    return [os.path.join(root, ".build-id", spelling[:2], spelling[2:]) for spelling in spellings]


class ElfSearch:
    """The files of one binary: `image` has its code, `names` its best symbols, `lines` its DWARF."""

    def __init__(self, binary: BinaryId, paths: SearchPaths) -> None:
        self._binary = binary
        self._paths = paths
        self._recorded = os.fsdecode(binary.path).removesuffix(" (deleted)")
        self._build_id = binary.build_id if any(binary.build_id) else b""
        self._tried: set[str] = set()
        self._accepted: list[ElfFile] = []
        self.rejection: str | None = None
        self.mismatch = False
        if binary.kind is BinaryKind.KERNEL and paths.vmlinux is not None:
            self._consider(paths.vmlinux)
            return
        if not self._build_id:
            # The file itself can still lead to its debug file.
            self._build_id = next(filter(None, map(read_build_id, self._in_symfs() + self._on_host())), b"")
        for path in self._candidates():
            self._consider(path)
            if self.lines and any(file.has_code for file in self._accepted):
                break
        if binary.kind is BinaryKind.VDSO and not self._accepted and paths.symfs is None:
            self._accepted += [vdso for vdso in host.vdso() if same_build(self._build_id, vdso.build_id)]

    @property
    def image(self) -> ElfFile | None:
        """Failing the real file, a debug file stands in: it has the same addresses."""
        return max(self._accepted, key=lambda file: file.has_code, default=None)

    @property
    def lines(self) -> ElfFile | None:
        return next((file for file in self._accepted if file.has_lines), None)

    def names(self) -> Iterator[ElfFile]:
        """Yields the files that can supply names, best first."""
        yield from (file for file in self._accepted if file.section_of_type("SHT_SYMTAB"))
        if self.image:
            with suppress(ElfError):
                if embedded := mini_debug_info(self.image):
                    yield embedded
            yield self.image

    def debug_files(self) -> DebugFiles | None:
        if self.lines is None:
            return None
        homes = [file.path for file in self._accepted]
        return DebugFiles(self.lines, homes, self._paths.symfs or "/", self._debug_files_by_id)

    def _debug_files_by_id(self, build_id: bytes) -> Iterator[str]:
        debug_root = under(self._paths.symfs or "/", _DEBUG_ROOT)
        yield from (entry + ".debug" for entry in _by_build_id(debug_root, build_id))

    def reject(self, path: str, reason: str) -> None:
        self.rejection = self.rejection or f"{shown(path)} {reason}"

    def _in_symfs(self) -> list[str]:
        symfs = self._paths.symfs
        if symfs is None:
            return []
        whole = [under(symfs, self._recorded)] if self._has_path else []
        return [*whole, under(symfs, self._base_name)]

    def _on_host(self) -> list[str]:
        return [self._recorded] if self._paths.symfs is None and self._has_path else []

    @property
    def _has_path(self) -> bool:
        return self._binary.kind in (BinaryKind.FILE, BinaryKind.MODULE) and not self._recorded.startswith(
            "["
        )

    @property
    def _base_name(self) -> str:
        fixed = {BinaryKind.KERNEL: "vmlinux", BinaryKind.VDSO: "vdso.so"}
        return fixed.get(self._binary.kind) or os.path.basename(self._recorded)

    def _candidates(self) -> Iterator[str]:
        yield from self._in_symfs()
        for entry in cache_entries(self._paths, self._build_id):
            yield from (os.path.join(entry, name) for name in ("elf", "vdso", "debug"))
            if os.path.isfile(entry):  # the layout before perf 4.8
                yield entry
        debug_root = under(self._paths.symfs or "/", _DEBUG_ROOT)
        yield from (entry + ".debug" for entry in _by_build_id(debug_root, self._build_id))
        if self._has_path:
            yield from (under(debug_root, self._recorded + suffix) for suffix in (".debug", ""))
        if self._paths.nearby_dir is not None and any(self._binary.build_id):
            yield os.path.join(self._paths.nearby_dir, self._base_name)
        yield from self._on_host()
        if self._binary.kind is BinaryKind.KERNEL and self._paths.symfs is None and host.runs(self._build_id):
            yield from host.vmlinux_paths()
        if self.image:
            yield from self._debug_link_targets(self.image, debug_root)

    def _debug_link_targets(self, image: ElfFile, debug_root: str) -> Iterator[str]:
        section = image.section(b".gnu_debuglink")
        try:
            link = image.data(section) if section else b""
        except ElfError:
            return
        name = os.path.basename(os.fsdecode(link.partition(b"\0")[0]))
        if not name:
            return
        recorded_in = os.path.dirname(self._recorded)
        homes = [os.path.dirname(image.path), under(self._paths.symfs or "/", recorded_in)]
        places = [os.path.join(home, below) for home in homes for below in ("", ".debug")]
        checksum = int.from_bytes(link[-4:], "little" if image.byte_order == "<" else "big")
        for place in [*places, under(debug_root, recorded_in)]:
            path = os.path.join(place, name)
            if self._build_id or _checksum(path) == checksum:
                yield path

    def _consider(self, path: str) -> None:
        if path in self._tried or not os.path.exists(path):
            return
        self._tried.add(path)
        try:
            file = open_elf(path)
            found_id = file.build_id
        except ElfError as error:
            self.reject(path, str(error))
            return
        if not self._build_id or same_build(self._build_id, found_id):
            self._accepted.append(file)
        elif any(self._binary.build_id) and not self.mismatch:
            has = f"build id {found_id.hex()}" if found_id else "no build id"
            self.mismatch, self.rejection = (
                True,
                f"{shown(path)} is another build (it has {has}) and is not used",
            )


def _checksum(path: str) -> int | None:
    import zlib

    content = read_regular(path)
    return None if content is None else zlib.crc32(content)
