"""Read Arm SPE captures.

    with perfspe.open("perf.data") as capture:
        for batch in capture.records(["sym", "lat"]):
            ...

The names in `__all__` are the public API. Every submodule is private.
"""

from typing import TYPE_CHECKING

from perfspe.errors import (
    CaptureError,
    MissingDataError,
    MissingDependencyError,
    OptionError,
    PerfspeError,
    WorkerError,
)
from perfspe.version import VERSION

__version__ = VERSION

__all__ = [
    "Capture",
    "CaptureError",
    "Metadata",
    "MissingDataError",
    "MissingDependencyError",
    "OptionError",
    "Packet",
    "PerfspeError",
    "Stream",
    "WorkerError",
    "__version__",
    "decode_packets",
    "decode_records",
    "open",
]

if TYPE_CHECKING:
    from perfspe.api import Capture, Metadata, Packet, Stream, decode_packets, decode_records, open
else:
    # This file runs before every command, so NumPy is imported only when the API is used.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'perfspe' has no attribute {name!r}")
        from perfspe import api

        return getattr(api, name)

    def __dir__():
        return __all__
