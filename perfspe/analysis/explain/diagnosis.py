"""What a rule found, as values."""

from dataclasses import dataclass, fields

from perfspe.analysis.explain.rules import Problem
from perfspe.columns.table import Row


@dataclass(frozen=True)
class Suspect:
    """A line of code, and the field that it touches."""

    function: str | None
    dso: str | None
    user_line: str | None
    srcline: str | None
    user_text: str | None
    type: str | None = None
    field: str | None = None
    inferred: bool = False
    """Whether it is the likeliest caller of the helper in which the samples lie."""

    @classmethod
    def of(cls, row: Row) -> "Suspect":
        """From a row of a view. For a helper's row, that is its likeliest caller."""
        if "callers" in row and row["callers"].rows:
            caller = row["callers"].rows[0]
            row = caller | {key: row[key] for key in ("type", "field") if row.get("field")}
        values: Row = {own.name: row[own.name] for own in fields(cls) if own.name in row}
        return cls(**values)


@dataclass(frozen=True)
class Diagnosis:
    rule: Problem
    share: float | None
    """Of all own latency; for a branch, of all mispredicts. None where there are no latencies."""
    samples: int
    function: str | None
    """Where the samples lie, or most of them."""
    suspects: list[Suspect]
    """The costliest first."""
    mean_cycles: float | None = None
    miss_rate: float | None = None
    spread_over: int | None = None
    """How many functions share the cost, if none has much of it."""
    variable: str | None = None
    cache_lines: int | None = None
    threads: int | None = None
    writes: int | None = None
