"""Unpacks what is compressed: kernel modules, debug sections, and the MiniDebugInfo in .gnu_debugdata."""

import importlib
import io
import sys
import zlib

from perfspe.loops.protocol import Bytes
from perfspe.symbols.elf import SHF_COMPRESSED, ElfError, ElfFile, Section
from perfspe.symbols.files import read_regular

_MAX_FILE_BYTES = 1 << 29
_MAX_SECTION_BYTES = 1 << 32
_CHUNK_BYTES = 1 << 20
_XZ, _ZSTD = "lzma", "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_CODEC_OF_MAGIC = {b"\x1f\x8b": "gzip", b"\xfd7zXZ": _XZ, b"\x28\xb5\x2f\xfd": _ZSTD}
_ELFCOMPRESS_ZSTD = 2


def open_elf(path: str) -> ElfFile:
    """Opens an ELF file, which may be compressed. Its name does not tell: a cache calls ext4.ko.xz `elf`."""
    head = read_regular(path, most=8) or b""
    for magic, codec in _CODEC_OF_MAGIC.items():
        if head.startswith(magic):
            return ElfFile(path, _unpack(read_regular(path, _MAX_FILE_BYTES) or b"", codec, _MAX_FILE_BYTES))
    return ElfFile(path)


def mini_debug_info(host: ElfFile) -> ElfFile | None:
    section = host.section(b".gnu_debugdata")
    return ElfFile(host.path, _unpack(host.data(section), _XZ, _MAX_FILE_BYTES)) if section else None


def section_content(file: ElfFile, section: Section) -> Bytes:
    """Unpacks a section that is marked as compressed, or that is named .zdebug in GNU's older way."""
    data, layout = memoryview(file.data(section)), file.structs.Elf_Chdr
    if len(data) < (layout.sizeof() if section.flags & SHF_COMPRESSED else 12):
        raise ElfError("is cut short or damaged")
    if section.flags & SHF_COMPRESSED:
        header = layout.parse(bytes(data[: layout.sizeof()]))
        is_zstd = header.ch_type in (_ELFCOMPRESS_ZSTD, "ELFCOMPRESS_ZSTD")
        size, packed = header.ch_size, data[layout.sizeof() :]
    else:
        is_zstd, size, packed = False, int.from_bytes(data[4:12]), data[12:]
    if size > _MAX_SECTION_BYTES:
        raise ElfError(f"has a section that unpacks to more than {_MAX_SECTION_BYTES >> 30} GiB")
    return _unpack(packed, _ZSTD, size) if is_zstd else _inflate(packed, size)


def _inflate(packed: memoryview, size: int) -> bytearray:
    """In pieces, since one call would hold the result twice."""
    unpacked, decompressor = bytearray(), zlib.decompressobj()
    try:
        for start in range(0, len(packed), _CHUNK_BYTES):
            if len(unpacked) < size:
                unpacked += decompressor.decompress(
                    packed[start : start + _CHUNK_BYTES], size - len(unpacked)
                )
    except zlib.error as error:
        raise ElfError(f"cannot be unpacked ({error})") from error
    return unpacked


def _unpack(packed: Bytes, codec: str, most: int) -> bytes:
    unpacked = io.BytesIO()
    try:
        with importlib.import_module(codec).open(io.BytesIO(packed)) as stream:
            while unpacked.tell() <= most and (chunk := stream.read(_CHUNK_BYTES)):
                unpacked.write(chunk)
    except Exception as error:  # each codec has errors of its own, and Python may be built without it
        raise ElfError(f"cannot be unpacked ({error})") from error
    if unpacked.tell() > most:
        raise ElfError(f"unpacks to more than {most >> 20} MiB")
    return unpacked.getvalue()
