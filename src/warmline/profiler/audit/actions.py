"""What to change first: the dearest kinds of recent waste, each with its fix."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import TypeAlias

from msgspec import Struct

from warmline.cache.kinds import KINDS
from warmline.profiler.audit.lifetimes import (
    LEAST_SESSIONS,
    SHORT_AND_HOUR,
    TELLING_WAITS,
    WITH_KEEPALIVES,
    Judgement,
    judge,
    lasts_an_hour,
)
from warmline.profiler.audit.rows import CacheEvent, Loss, Row, wait_bin
from warmline.profiler.audit.unexplained import PRECURSORS, Unexplained
from warmline.text import percent, plural

_Role: TypeAlias = tuple[str, str]
"""An agent and a kind of role, which is what a lifetime is set for."""

RECENT_DAYS = 30
_SHOWN = 3
_HOUR = 3600
_KEEP_WARM = "Keep the cache alive through short waits: `warmline proxy --keep-warm`."


class Action(Struct, frozen=True):
    kind: str
    agent: str
    problem: str
    fix: str
    tokens: int
    dollars: float | None
    """The most that the fix could have saved of the waste. No two actions share a dollar."""
    cheaper_by: float | None = None
    """Simulated, for a change of lifetime: the share of the role's input cost that it saves."""


class _Choice(Struct, frozen=True):
    """A role's lifetime, against the cheapest other one."""

    other: str
    is_longer: bool
    judgement: Judgement
    saving: float
    """In dollars, on the recent calls."""


def recent_since(rows: Sequence[Row]) -> str:
    last = date.fromisoformat(max(row.key.day for row in rows))
    return (last - timedelta(RECENT_DAYS - 1)).isoformat()


def by_role(rows: Sequence[Row]) -> dict[_Role, list[Row]]:
    roles: dict[_Role, list[Row]] = defaultdict(list)
    for row in rows:
        if row.key.session:
            roles[row.key.agent, row.key.role.partition(":")[0]].append(row)
    return roles


def has_unrecorded_hour(rows: Sequence[Row]) -> bool:
    """Of one role. Telemetry and most gateways do not say which lifetime was written."""
    rows = [row for row in rows if tuple(row.replayed) == SHORT_AND_HOUR]
    if (
        not rows
        or rows[0].key.agent in WITH_KEEPALIVES
        or max(rows, key=lambda row: row.last_at).ttl
    ):
        return False
    (shortest, longest), waits, rewrites = TELLING_WAITS, Counter[str](), Counter[str]()
    bins = slice(wait_bin(shortest), wait_bin(longest))
    for row in rows:
        if steps := sum(row.waits[bins]):
            waits[row.key.day] += steps
            rewrites[row.key.day] += sum(shortest <= (e.wait or 0) < longest for e in row.events)
    return lasts_an_hour(waits, rewrites)


def top_actions(rows: Sequence[Row], unexplained: Unexplained) -> list[Action]:
    since = recent_since(rows)
    ranked: list[tuple[float, Action]] = []
    others: dict[tuple[str, str], list[CacheEvent]] = defaultdict(list)
    for (agent, role), own in by_role(rows).items():
        recent = [row for row in own if row.key.day >= since]
        is_hour = has_unrecorded_hour(own)
        lifetime = _HOUR if is_hour else max(own, key=lambda row: row.last_at).lifetime or 0
        short_waits = []
        for event in (event for row in recent for event in row.events if event.is_waste):
            if event.kind != "expired" or (event.wait or 0) >= _HOUR:
                others[agent, event.kind].append(event)
            # The lifetime in use now has already mended a shorter wait.
            elif (event.wait or 0) >= lifetime:
                short_waits.append(event)
        if short_waits or is_hour or any(row.tally.unused_tokens for row in recent):
            choice = _choose(own, since, "1h" if is_hour else None)
            ranked += _lifetime_actions((agent, role), recent, short_waits, choice)
    for (agent, kind), events in others.items():
        loss = Loss.of(events)
        action = Action(kind, agent, *_advice(kind, events, unexplained), loss.tokens, loss.dollars)
        ranked.append((loss.dollars or 0, action))
    ranked.sort(key=lambda pair: (-pair[0], -pair[1].tokens))
    return [action for _, action in ranked[:_SHOWN]]


def _choose(rows: Sequence[Row], since: str, inferred: str | None) -> _Choice | None:
    """Like `tune`, this judges on every selected session: people's waits change slowly."""
    replayed = [row for row in rows if row.replayed]
    if not replayed or replayed[0].key.agent in WITH_KEEPALIVES:
        return None
    latest = max(replayed, key=lambda row: row.last_at)
    on_sale = list(latest.replayed)
    current = next(ttl for ttl in (latest.ttl, inferred, on_sale[0]) if ttl in on_sale)
    assert current
    replayed = [row for row in replayed if row.replayed.keys() == latest.replayed.keys()]
    totals = {ttl: sum(row.replayed[ttl] for row in replayed) for ttl in on_sale if ttl != current}
    other = min(totals, key=totals.__getitem__)
    sessions: dict[str, tuple[float, float]] = {}
    saving = 0.0
    for row in replayed:
        now, then = sessions.get(row.key.session, (0, 0))
        sessions[row.key.session] = now + row.replayed[current], then + row.replayed[other]
        saving += row.replayed[current] - row.replayed[other] if row.key.day >= since else 0
    is_longer = on_sale.index(other) > on_sale.index(current)
    return _Choice(other, is_longer, judge(list(sessions.values())), saving)


def _lifetime_actions(
    who: _Role, recent: Sequence[Row], short_waits: Sequence[CacheEvent], choice: _Choice | None
) -> Iterator[tuple[float, Action]]:
    """Each with the dollars by which it is ranked."""
    (agent, role), loss = who, Loss.of(short_waits)
    problem = f"{plural(loss.events, 'rewrite')} after a wait of under an hour"
    problem += "" if role == "main" else f", in {role} threads"
    if choice and choice.judgement.verdict == "change" and choice.saving > 0:
        gain = -choice.judgement.difference
        fix = f"the {choice.other} lifetime: input {percent(gain)} cheaper, by `warmline tune`."
        if not choice.is_longer:
            tokens = sum(row.tally.unused_tokens for row in recent)
            problem = f"long-lifetime writes in {role} threads that no long wait used"
            action = Action("unused_lifetime", agent, problem, f"Use {fix}", tokens, None, gain)
            yield choice.saving, action
        elif short_waits:
            amount = loss.dollars and min(loss.dollars, choice.saving)
            yield (
                amount or 0,
                Action("expired", agent, problem, f"Use {fix}", loss.tokens, amount, gain),
            )
    elif short_waits:
        fix = _KEEP_WARM
        if agent in WITH_KEEPALIVES:
            fix = "Turn on the agent's keep-alive. `warmline tune` compares lifetimes with it."
        elif choice and choice.judgement.verdict == "too_few":
            fix = f"Try `warmline proxy --keep-warm`; `tune` needs {LEAST_SESSIONS} sessions."
        yield loss.dollars or 0, Action("expired", agent, problem, fix, loss.tokens, loss.dollars)


def _advice(kind: str, events: Sequence[CacheEvent], unexplained: Unexplained) -> tuple[str, str]:
    rewrites = plural(len(events), "rewrite")
    if kind == "expired":
        fix = "Compact before a long break, while the cache is warm, or start afresh after."
        return f"{rewrites} after a break of over an hour", fix
    if kind == "unexplained" or kind not in KINDS:
        fix = "Run the agent through `warmline proxy`, which names the block that changed."
        suspects = {each.precursor for each in unexplained.after}
        before = Counter(e.precursor for e in events if e.precursor and e.precursor in suspects)
        for precursor, count in before.most_common(1):
            if 4 * count >= len(events):
                after = f"{count:,} after {PRECURSORS[precursor]} (inferred)"
                return f"{plural(len(events), 'unexplained rewrite')}, {after}", fix
        return f"{rewrites} that no record explains", fix
    dearest = max(events, key=lambda event: event.tokens)
    return f"{rewrites} of kind {kind} ({dearest.evidence})", KINDS[kind].fix
