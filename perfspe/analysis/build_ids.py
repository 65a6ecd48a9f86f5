"""The binaries of a capture, with their build ids."""

import numpy as np

from perfspe.capture.scan import Scan
from perfspe.text import printable


def build_ids(scan: Scan) -> dict[str, bytes]:
    """The header's table. Without one, the sampled binaries; with trace data, all that are mapped."""
    if scan.file.build_ids:
        return {printable(path): build_id for path, build_id in scan.file.build_ids.items()}
    dsos = scan.machine.locator.dsos
    hit = {
        dso for samples in scan.recorded_samples() for dso in np.unique(samples.rows.location.dso).tolist()
    }
    numbers = range(len(dsos)) if scan.file.trace else hit
    return {printable(dsos[number].id.path): dsos[number].id.build_id for number in numbers if number}
