"""What to change first: the dearest kinds of waste, each with its fix."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from warmline.cache.kinds import KINDS
from warmline.profiler.audit.rows import Event, Row
from warmline.text import plural

_SHOWN = 3
_HOUR = 3600
_TUNE = "`warmline tune` tests that on your waits."


class Action(Struct, frozen=True):
    kind: str
    agent: str
    problem: str
    fix: str
    tokens: int
    dollars: float | None
    """What the problem cost. A fix has costs of its own, so this is not a saving."""


def top_actions(rows: Sequence[Row]) -> list[Action]:
    actions = [*_rewrites(rows), *_unused_lifetimes(rows)]
    return sorted(actions, key=lambda each: (-(each.dollars or 0), -each.tokens))[:_SHOWN]


def _rewrites(rows: Sequence[Row]) -> Iterator[Action]:
    groups: dict[tuple[str, str, bool], list[Event]] = defaultdict(list)
    for row in rows:
        for event in row.events:
            if event.is_waste:
                overnight = event.kind == "expired" and (event.wait or 0) >= _HOUR
                groups[row.key.agent, event.kind, overnight].append(event)
    for (agent, kind, overnight), events in groups.items():
        problem, fix = _advice(kind, overnight, events)
        known = [event.extra for event in events if event.extra is not None]
        tokens = sum(event.tokens for event in events)
        yield Action(kind, agent, problem, fix, tokens, sum(known) if known else None)


def _advice(kind: str, overnight: bool, events: Sequence[Event]) -> tuple[str, str]:
    rewrites = plural(len(events), "rewrite")
    if overnight:
        fix = "Compact before a long break, while the cache is warm, or start afresh after."
        return f"{rewrites} after a break of over an hour", fix
    if kind == "expired":
        return f"{rewrites} after a wait of under an hour", f"Use a longer lifetime. {_TUNE}"
    if kind == "unexplained" or kind not in KINDS:
        fix = "Run the agent through `warmline proxy`, which names the block that changed."
        return f"{rewrites} that the transcript does not explain", fix
    dearest = max(events, key=lambda event: event.tokens)
    return f"{rewrites} of kind {kind} ({dearest.evidence})", KINDS[kind].fix


def _unused_lifetimes(rows: Sequence[Row]) -> Iterator[Action]:
    """Raised only for a role that wasted most of its long writes: the rest is fair insurance."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.key.agent, row.key.role.partition(":")[0]].append(row)
    for (agent, role), group in groups.items():
        tokens = sum(row.tally.unused_tokens for row in group)
        if 2 * tokens > sum(row.tally.cache_write for row in group):
            premium = sum(row.tally.unused_premium for row in group)
            problem = f"long-lifetime writes in {role} threads that no long wait used"
            fix = f"Use the default lifetime there. {_TUNE}"
            yield Action("unused_lifetime", agent, problem, fix, tokens, premium or None)
