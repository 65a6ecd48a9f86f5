"""What limits the trust that a capture deserves."""

from collections.abc import Iterator

from perfspe.analysis.explain.diagnosis import Diagnosis
from perfspe.analysis.explain.rules import FEWEST_RECORDS
from perfspe.analysis.ranking import latency_note
from perfspe.analysis.views.code import CodeProfile
from perfspe.analysis.views.lacks import sentence
from perfspe.capture.health import counted, findings, why_absent
from perfspe.capture.sampling import terms_text
from perfspe.locate.locations import NO_SYMBOL

_UNNAMED_SHARE = 0.1


def is_too_thin(code: CodeProfile) -> bool:
    return int(code.profile.by_item("samples").sum()) < FEWEST_RECORDS


def doubts(code: CodeProfile, found: list[Diagnosis]) -> Iterator[str]:
    """Sentences, the gravest first."""
    scan, profile = code.scan, code.profile
    if is_too_thin(code):
        remedy = "loosen the filters" if scan.filters.in_force() else why_absent(scan)
        samples = counted(int(profile.by_item("samples").sum()), "sample")
        yield f"Only {samples}, too few to rule a problem out; {remedy}."
    for finding in findings(scan):
        # A binary without names matters only by its share, which is judged below.
        if finding.kind not in ("binary", "no-records", "no-match") and (
            finding.severity != "note" or finding.thins_samples
        ):
            yield sentence(str(finding))
    if filters := scan.capture.sampling.filters:
        yield f"Shares are only of what {terms_text(filters)} let through."
    if note := latency_note(profile):
        yield note
    cycles = profile.by_item("own_lat")
    unnamed = cycles[code.instructions.functions == NO_SYMBOL].sum() / max(cycles.sum(), 1)
    if unnamed >= _UNNAMED_SHARE:
        yield f"{unnamed:.0%} of own latency is in code with no name; perfspe info says what is missing."
    elif any(not own.suspects[0].user_line for own in found):
        yield "A finding has no line of your own code; perfspe info says which binary lacks -g."
