"""Where a capture lies in a Hive-partitioned dataset."""

import hashlib
import os
from urllib.parse import quote

from perfspe.perfdata.features import Feature
from perfspe.perfdata.file import PerfFile
from perfspe.perfdata.source import STDIN
from perfspe.text import printable

_LONGEST_VALUE = 200
_PIECES, _PIECE_BYTES = 64, 1 << 16


def partition(file: PerfFile, path: str) -> str:
    """The capture's directory, relative to the dataset. It follows from the capture, not from its place."""
    name = "stdin" if path == STDIN else printable(os.fsencode(os.path.basename(os.path.abspath(path))))
    host = file.features.get(Feature.HOSTNAME) or "unknown"
    return os.path.join(f"host={_escaped(host)}", f"capture={_escaped(name)}-{_fingerprint(file)}")


def _escaped(value: str) -> str:
    """Percent-encodes, as the readers of such datasets expect, and cuts to what a file name can hold."""
    value = value[:_LONGEST_VALUE]
    while len(escaped := quote(value, safe="")) > _LONGEST_VALUE:
        value = value[:-1]
    return escaped


def _fingerprint(file: PerfFile) -> str:
    """Hashes pieces from all over a large file. They hold timestamps, so two recordings differ in them."""
    digest = hashlib.blake2b(digest_size=6)
    for source in file.sources:
        digest.update(source.size.to_bytes(8, "little"))
        for offset in range(0, source.size, max(source.size // _PIECES, _PIECE_BYTES)):
            digest.update(source.read(offset, _PIECE_BYTES))
    return digest.hexdigest()
