"""Encodes samples as SPE records: the bytes of tests.writer.record, but for a whole array at once."""

import numpy as np

from .sampling import ABSENT

RECORD_SIZE = 64
_NON_SECURE = np.uint64(1 << 63)
_TIMESTAMP_SIZE = 9


def _little_endian(values, size):
    return values.astype("<u8").view("u1").reshape(-1, 8)[:, :size]


def encode(samples):
    """Returns a row of RECORD_SIZE bytes for each sample."""
    rows = np.zeros((len(samples), RECORD_SIZE), "u1")
    lengths = np.zeros(len(samples), int)

    def append(header, name, size, top_bits=0):
        having = np.flatnonzero(samples[name] != ABSENT)
        rows[having, lengths[having]] = np.broadcast_to(header, len(samples))[having]
        places = lengths[having, None] + np.arange(1, size + 1)
        rows[having[:, None], places] = _little_endian(samples[name][having].astype("u8") | top_bits, size)
        lengths[having] += 1 + size

    append(0xB0, "pc", 8, _NON_SECURE)
    append(0x65, "tid", 4)
    append(0x48 | samples["op_class"], "op_payload", 1)
    append(0x52, "events", 2)
    append(0x99, "issue_lat", 2)
    append(0x98, "lat", 2)
    append(0xB2, "addr", 8)
    append(0x9A, "xlat_lat", 2)
    append(0xB3, "phys_addr", 8, _NON_SECURE)
    append(0x53, "source", 2)
    append(0xB1, "target", 8, _NON_SECURE)
    lengths[:] = RECORD_SIZE - _TIMESTAMP_SIZE
    append(0x71, "time", 8)
    return rows
