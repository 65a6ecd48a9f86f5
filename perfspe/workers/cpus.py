"""How many CPUs this process may keep busy."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cpus(root: Path = Path("/")) -> int:
    """Those of its affinity mask, or fewer if a cgroup limits its CPU time."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    """The limit of each cgroup that holds this process. A container sees its own at the top."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            directory = root / "sys/fs/cgroup" / controllers / group
            words = " ".join(_read(directory / name) for name in files).split()
            # No limit is written as `max` or as -1.
            if len(words) == 2 and words[0].isdigit():
                yield math.ceil(int(words[0]) / int(words[1]))


def _read(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
