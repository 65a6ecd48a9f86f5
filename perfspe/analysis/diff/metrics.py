"""What is compared."""

from typing import NamedTuple


class Metric(NamedTuple):
    """The count `part` over the count `base`."""

    name: str
    part: str
    base: str
    is_percentage: bool = True

    @property
    def unit(self) -> str:
        """The unit of a difference."""
        return "points" if self.is_percentage else "cycles"


SHARE = Metric("share", "samples", "everything")
LATENCY = Metric("latency", "cycles", "timed", is_percentage=False)
METRICS = (
    SHARE,
    LATENCY,
    Metric("l1-miss", "l1d-miss", "accesses"),
    Metric("llc-miss", "llc-miss", "accesses"),
    Metric("tlb-miss", "tlb-miss", "accesses"),
    Metric("mispredict", "mispredict", "branches"),
)
