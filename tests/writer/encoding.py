"""Byte-level pieces that records and features share."""

import struct


def u32(*values):
    return struct.pack(f"<{len(values)}I", *(value & 0xFFFF_FFFF for value in values))


def u64(*values):
    return struct.pack(f"<{len(values)}Q", *(value & 0xFFFF_FFFF_FFFF_FFFF for value in values))


def as_bytes(name):
    return name if isinstance(name, bytes) else str(name).encode(errors="surrogateescape")


def build_id_bytes(build_id):
    return bytes.fromhex(build_id) if isinstance(build_id, str) else build_id


def padded(data, multiple=8):
    return data + bytes(-len(data) % multiple)


def c_string(name, multiple=8):
    return padded(as_bytes(name) + b"\0", multiple)


def counted_string(name):
    text = c_string(name, 64)
    return u32(len(text)) + text


def string_list(names):
    return u32(len(names)) + b"".join(map(counted_string, names))


def framed(record_type, body=b"", misc=0):
    """A perf.data record: its header, then `body`."""
    return struct.pack("<IHH", record_type, misc, 8 + len(body)) + body
