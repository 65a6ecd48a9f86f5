"""Where a row leads."""

from typing import NamedTuple

from perfspe.browser.questions import (
    OWN_LINES,
    CallsTopic,
    CodeTopic,
    DetailsTopic,
    LineTopic,
    Question,
    StructTopic,
    TableTopic,
    Topic,
)
from perfspe.columns.table import Row

# A row of these tables narrows the capture: the filter that it sets, and what the row is.
_NARROWS = {
    TableTopic("Threads"): ("tid", "thread"),
    TableTopic("CPUs"): ("cpu", "CPU"),
    TableTopic("Timeline"): ("time", "time"),
}


class RowLink(NamedTuple):
    key: str
    label: str
    question: Question


def links_of(question: Question, row: int, facts: Row) -> list[RowLink]:
    """Enter follows the first."""
    here, narrowing = question
    links: list[RowLink] = []
    ip = facts.get("ip")

    def add(key: str, label: str, topic: Topic) -> None:
        links.append(RowLink(key, label, Question(topic, narrowing)))

    if isinstance(here, TableTopic):
        name, noun = _NARROWS.get(here, ("", ""))
        if facts.get(name) is not None:
            narrower = narrowing._replace(**{name: str(facts[name])})
            links.append(RowLink("enter", f"only this {noun}", Question(OWN_LINES, narrower)))
        if facts.get("access_count") or facts.get("target_count"):
            add("enter", "accesses" if "access_count" in facts else "targets", DetailsTopic(here.name, row))
    if "function" in facts and not isinstance(here, CodeTopic | LineTopic):
        # A row of callees names the callee, but has the address of the call.
        is_callee = isinstance(here, CallsTopic) and here.callees
        at = (None, None) if is_callee else (ip, facts.get("symoff"))
        add("a", "code", CodeTopic(facts["function"], facts["dso"], *at))
    if facts.get("type") and facts.get("field") and not isinstance(here, StructTopic):
        add("d", "struct", StructTopic(facts["type"], facts["field"], ip))
    if facts.get("user_lines"):
        add("a", "code", LineTopic(facts["user_lines"][0], ip))
    if facts.get("function"):
        add("c", "callers", CallsTopic(facts["function"], ip=ip))
        add("e", "callees", CallsTopic(facts["function"], callees=True, ip=ip))
    return links
