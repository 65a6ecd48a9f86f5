"""The public API. Import its names from `perfspe`."""

from perfspe.api.capture import Capture, Metadata, open
from perfspe.api.decode import Packet, decode_packets, decode_records
from perfspe.api.stream import Stream

__all__ = ["Capture", "Metadata", "Packet", "Stream", "decode_packets", "decode_records", "open"]
