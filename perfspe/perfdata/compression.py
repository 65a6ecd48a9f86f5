"""Expands COMPRESSED records into a temporary file, and finds the records inside."""

import sys
from collections.abc import Iterator

from perfspe.errors import CaptureError
from perfspe.perfdata.damage import DamageLog
from perfspe.perfdata.layouts import Record
from perfspe.perfdata.scan import Chunk, Scanner
from perfspe.perfdata.source import InputFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MOST_EXPANDED_BYTES = 1 << 28
_STEP = 1 << 22


class Expander:
    """perf keeps one zstd frame open across a file's records, and a record may span two of them."""

    def __init__(self, name: str, damage: DamageLog) -> None:
        self._name = name
        self._damage = damage
        self._expanded = InputFile.temporary(f"{name} (decompressed)")
        self._scanner = Scanner(self._expanded, 0, damage)
        self._frame = zstd.ZstdDecompressor()

    def expand(self, chunk: Chunk) -> Iterator[Chunk]:
        for row in chunk.rows(Record.COMPRESSED, Record.COMPRESSED2):
            body, offset = chunk.body(row), int(chunk.offsets[row])
            if chunk.types[row] == Record.COMPRESSED2:
                body = body[8 : 8 + int.from_bytes(body[:8], "little")]
            try:
                self._write(body, offset)
            except zstd.ZstdError:
                self._damage.add("compressed records are corrupt and were skipped", self._name, offset)
                self._frame = zstd.ZstdDecompressor()
        return self._scanner.chunks(self._expanded.size, growing=True)

    def finish(self) -> Iterator[Chunk]:
        return self._scanner.chunks(self._expanded.size)

    def _write(self, data: bytes, offset: int) -> None:
        limit = self._expanded.size + MOST_EXPANDED_BYTES
        while data or not self._frame.needs_input:
            self._expanded.write(self._frame.decompress(data, _STEP))
            data = b""
            if self._frame.eof:
                data, self._frame = self._frame.unused_data, zstd.ZstdDecompressor()
            if self._expanded.size > limit:
                reason = f"one compressed record expands past the limit of {MOST_EXPANDED_BYTES >> 20} MiB"
                raise CaptureError(self._name, reason, offset)
