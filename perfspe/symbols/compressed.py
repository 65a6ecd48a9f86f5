"""Unpacks compressed ELF files: kernel modules, and the MiniDebugInfo in .gnu_debugdata."""

import importlib
import io
import sys

from perfspe.symbols.elf import ElfError, ElfFile
from perfspe.symbols.files import read_regular

_MAX_UNPACKED_BYTES = 1 << 29
_CHUNK_BYTES = 1 << 20
_CODECS = {
    "gz": "gzip",
    "xz": "lzma",
    "zst": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}


def open_elf(path: str) -> ElfFile:
    """Opens an ELF file, which may be a module named like ext4.ko.xz."""
    _, is_module, suffix = path.rpartition(".ko.")
    packed = read_regular(path) if is_module and suffix in _CODECS else None
    return ElfFile(path, None if packed is None else _unpack(packed, suffix))


def mini_debug_info(host: ElfFile) -> ElfFile | None:
    section = host.section(b".gnu_debugdata")
    return ElfFile(host.path, _unpack(host.data(section), "xz")) if section else None


def _unpack(packed: bytes, suffix: str) -> bytes:
    unpacked = io.BytesIO()
    try:
        with importlib.import_module(_CODECS[suffix]).open(io.BytesIO(packed)) as stream:
            while unpacked.tell() <= _MAX_UNPACKED_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
                unpacked.write(chunk)
    except Exception as error:  # each codec has errors of its own, and Python may be built without it
        raise ElfError(f"cannot be unpacked ({error})") from error
    if unpacked.tell() > _MAX_UNPACKED_BYTES:
        raise ElfError(f"unpacks to more than {_MAX_UNPACKED_BYTES >> 20} MiB")
    return unpacked.getvalue()
