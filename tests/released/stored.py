"""The capture from which a release's stored formats are written."""

from tests.writer import Capture, record

LATENCIES = [120, 3, 7]


def write_capture(path, hostname="old-host"):
    capture = Capture(hostname=hostname)
    capture.comm(1, "app")
    operations = [
        {"op": "load", "events": "retired l1d-access l1d-refill", "addr": 0xDA7A, "source": 8},
        {"op": "conditional", "events": "retired mispredicted", "target": 0x2000},
        {"op": "other", "events": "retired"},
    ]
    capture.auxtrace(
        [
            record(pc=0x1000 + 4 * step, lat=lat, issue_lat=2, context=1, time=1000 * step, **packets)
            for step, (lat, packets) in enumerate(zip(LATENCIES, operations, strict=True), 1)
        ]
    )
    return capture.write(path)
