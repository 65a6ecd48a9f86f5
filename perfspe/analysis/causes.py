"""The one-word cause. Every cycle is charged to one cause, and a row is named after its costliest."""

import numpy as np

from perfspe.analysis.aggregates.profile import Outcomes
from perfspe.spe.operations import Class
from perfspe.spe.packets import Slot


def causes(outcomes: Outcomes) -> list[str | None]:
    mispredicted, walked = outcomes.event("mispredict"), outcomes.event("tlb-miss")
    is_load = outcomes.is_a(Class.LOAD)
    from_peer = outcomes.served(lambda source: source.peer or source.modified) | outcomes.event("snooped")
    # The first that holds takes the cycles that issue and translation leave.
    rules = {
        "mispredict": mispredicted,
        "remote": outcomes.event("remote-access") | outcomes.served(lambda source: source.remote),
        "peer": is_load & from_peer,
        "dram": outcomes.event("llc-miss") | outcomes.served(lambda source: source.level == "RAM"),
        "tlb": walked & ~outcomes.has(Slot.TRANSLATION),
        "cache": outcomes.event("l1d-miss") | outcomes.served(lambda source: source.level not in ("", "L1")),
        "execution": outcomes.has(Slot.EVENTS) | outcomes.served(lambda source: source.level == "L1"),
    }
    words = [None, *rules, "issue"]
    timed = outcomes.has(Slot.TOTAL) & ~mispredicted
    issue = outcomes.issue * timed
    translation = outcomes.xlat * (timed & (walked | ~outcomes.has(Slot.EVENTS)))
    charged = np.select(list(rules.values()), range(1, len(rules) + 1))
    cycles = outcomes.table(charged, np.maximum(outcomes.lat - issue - translation, 0), len(words))
    cycles[:, words.index("issue")] += outcomes.total(issue)
    cycles[:, words.index("tlb")] += outcomes.total(translation)
    return [words[index] for index in cycles.argmax(axis=1).tolist()]
