"""What can be inferred of the rewrites that no store explains: where, and after what."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from warmline.profiler.audit.rows import Loss, Row
from warmline.profiler.transcripts.calls import Precursor

PRECURSORS: dict[Precursor, str] = {
    "skill": "a skill or slash prompt was loaded",
    "turn_after_skill": "the user's first turn since a skill",
    "resume": "a restart or resume",
    "mode": "a change of mode",
    "tools_loaded": "more tools were loaded",
    "shrink": "the prompt shrank",
    "user_turn": "the user spoke",
}
# A precursor is reported if rewrites follow it this many times as often as they follow other
# steps, even at the low end of its 95% interval.
_TIMES_AS_OFTEN = 3
_FEWEST_EVENTS = 3
_Z = 1.96


class Correlation(Struct, frozen=True):
    precursor: Precursor
    steps: int
    events: int
    tokens: int
    dollars: float | None
    rate: float
    other_rate: float
    """The share of all other steps that had an unexplained rewrite."""


class Unexplained(Struct, frozen=True):
    in_head: Loss
    """No more was read than the thread's first prompt."""
    in_history: Loss
    after: list[Correlation]
    basis: Literal["inferred"] = "inferred"


def explain_further(rows: Sequence[Row]) -> Unexplained:
    events = [event for row in rows for event in row.events if event.kind == "unexplained"]
    steps: Counter[str] = Counter()
    for row in rows:
        for precursor, count in row.precursors.items():
            steps[precursor] += count
    found = []
    for precursor in PRECURSORS:
        loss = Loss.of([event for event in events if event.precursor == precursor])
        own, others = steps[precursor], steps.total() - steps[precursor]
        if loss.events >= _FEWEST_EVENTS and own and others:
            usual = (len(events) - loss.events) / others
            # One event is granted to the other steps, so that a few of them prove nothing.
            if _lowest_rate(loss.events, own) >= _TIMES_AS_OFTEN * max(usual, 1 / others):
                amounts = loss.events, loss.tokens, loss.dollars
                found.append(Correlation(precursor, own, *amounts, loss.events / own, usual))
    return Unexplained(
        Loss.of([event for event in events if event.after_step == 0]),
        Loss.of([event for event in events if event.after_step]),
        sorted(found, key=lambda each: (-(each.dollars or 0), -each.tokens)),
    )


def where(after_step: int | None) -> str | None:
    if after_step is None:
        return None
    return f"after step {after_step}" if after_step else "in the head"


def _lowest_rate(events: int, steps: int) -> float:
    """The lower end of Wilson's interval."""
    spread = _Z * math.sqrt(events * max(steps - events, 0) / steps + _Z**2 / 4)
    return (events + _Z**2 / 2 - spread) / (steps + _Z**2)
