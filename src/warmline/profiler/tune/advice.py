"""For each agent and role: the lifetime that it has, and whether another is clearly cheaper."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.rules import Rules
from warmline.config.settings import Settings
from warmline.errors import InputError
from warmline.profiler.audit.calls import explain_all
from warmline.profiler.audit.causes import find_causes
from warmline.profiler.audit.lifetimes import (
    SHORT_AND_HOUR,
    TELLING_WAITS,
    WITH_KEEPALIVES,
    judge,
    lasts_an_hour,
)
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.audit.rows import Filter, Key, day_of
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.formats import Transcript
from warmline.profiler.tune.costing import replay_role, role_settings
from warmline.profiler.tune.editing import current_value
from warmline.profiler.tune.settings import WARMLINE, Change, Setting, lifetime_settings

Verdict: TypeAlias = Literal[
    "change", "cheapest", "too_close", "too_few", "depends_on_keepalive", "no_setting", "no_choice"
]


class RoleAdvice(Struct, frozen=True):
    agent: str
    role: str
    sessions: int
    requests: int
    verdict: Verdict
    current: str | None = None
    costs: dict[str, float] = {}
    """Of the input, by lifetime."""
    unit: Literal["dollars", "input_tokens"] = "dollars"
    other: str | None = None
    """The cheapest lifetime but the current one."""
    difference: float | None = None
    """The other's cost against the current one's, as a share. Below zero is cheaper."""
    interval: tuple[float, float] | None = None
    setting: str | None = None
    """NAME=VALUE, where the verdict is to change."""
    models: list[str] = []


class Pruning(Struct, frozen=True):
    """The rewrites that omp caused by replacing old tool results."""

    events: int
    tokens: int
    dollars: float | None


def advise(
    transcripts: Sequence[Transcript],
    only: Filter,
    pricing: Pricing,
    settings: Settings,
    environ: Mapping[str, str],
) -> list[RoleAdvice]:
    groups: dict[tuple[str, str, tuple[str, ...]], list[BilledCall]] = defaultdict(list)
    for call in _steps(transcripts, only):
        agent, role = call.thread.agent, call.thread.role
        known = lifetime_settings(agent, role)
        role = known[0].role if known else role.partition(":")[0]
        on_sale = tuple(pricing.rules(call.model).lifetimes)
        groups[agent, role, on_sale if len(on_sale) > 1 else ()].append(call)
    advice = [
        _advise_role(agent, role, calls, pricing, settings, environ)
        for (agent, role, _), calls in sorted(groups.items())
    ]
    return list(_without_conflicts(advice))


def pruning(transcripts: Sequence[Transcript], only: Filter, pricing: Pricing) -> Pruning | None:
    of_omp = [each for each in transcripts if each.calls and each.calls[0].thread.agent == "omp"]
    rewrites = [
        each
        for each in explain_all(of_omp, pricing)
        if (cause := each.finding.cause)
        and cause.kind == "result_pruned"
        and only.admits(Key.of(each.finding.call))
    ]
    if not rewrites:
        return None
    dollars = sum(each.extra for each in rewrites) if all(each.cost for each in rewrites) else None
    return Pruning(len(rewrites), sum(each.finding.rewritten for each in rewrites), dollars)


def _steps(transcripts: Sequence[Transcript], only: Filter) -> Iterator[BilledCall]:
    calls = (call for transcript in transcripts for call in transcript.calls)
    selected = [call for call in calls if not call.inherited and only.admits(Key.of(call))]
    if selected and not any(call.thread.session for call in selected):
        raise InputError("tune replays the waits within sessions, and these rows name no session.")
    return (call for call in selected if call.purpose == "step" and call.usage.prompt)


def _advise_role(
    agent: str,
    role: str,
    calls: list[BilledCall],
    pricing: Pricing,
    settings: Settings,
    environ: Mapping[str, str],
) -> RoleAdvice:
    sessions = len({call.thread.session for call in calls})
    advice = RoleAdvice(agent, role, sessions, len(calls), "no_choice")
    advice = replace(advice, models=sorted({call.model for call in calls}))
    rules = pricing.rules(calls[0].model)
    if len(rules.lifetimes) < 2:
        return advice
    setting, configured = _setting_in_force(agent, role, rules, settings, environ)
    current = configured if configured in rules.lifetimes else _latest_lifetime(calls, rules)
    assert current
    replays, priced = replay_role(calls, pricing, settings)
    totals = {ttl: sum(costs) for ttl, costs in replays[0].items()}
    other = min((ttl for ttl in totals if ttl != current), key=totals.__getitem__)
    judged = [judge(list(zip(costs[current], costs[other], strict=True))) for costs in replays]
    verdict: Verdict = judged[0].verdict
    if len({each.verdict == "change" for each in judged}) > 1:
        verdict = "depends_on_keepalive"
    change = None
    if verdict == "change":
        if setting:
            change = str(Change(setting, setting.values[other]))
        else:
            verdict = "no_setting"
    return replace(
        advice,
        verdict=verdict,
        current=current,
        costs=totals,
        unit="dollars" if priced else "input_tokens",
        other=other,
        difference=judged[0].difference,
        interval=judged[0].interval,
        setting=change,
    )


def _setting_in_force(
    agent: str, role: str, rules: Rules, settings: Settings, environ: Mapping[str, str]
) -> tuple[Setting | None, str | None]:
    """The setting that the agent would obey, and the lifetime that it asks for, if it is set."""
    known = [
        setting
        for setting in lifetime_settings(agent, role)
        if set(rules.lifetimes) <= set(setting.values)
    ]
    if known and agent == WARMLINE:
        return known[0], role_settings(settings, role).ttl
    for setting in known:
        if effect := setting.effect_of(current_value(setting, environ)):
            return setting, effect
    return (known[-1] if known else None), None


def _latest_lifetime(calls: list[BilledCall], rules: Rules) -> str | None:
    """Where one call writes with two lifetimes, the shorter is that of its history."""
    for call in sorted(calls, key=lambda call: -call.at):
        for ttl in rules.lifetimes:
            if ttl == call.ttl or ttl in call.usage.writes_by_ttl:
                return ttl
        if call.usage.cache_write:
            break
    return "1h" if _has_unrecorded_hour(calls, rules) else rules.default_ttl


def _has_unrecorded_hour(calls: list[BilledCall], rules: Rules) -> bool:
    if tuple(rules.lifetimes) != SHORT_AND_HOUR or calls[0].thread.agent in WITH_KEEPALIVES:
        return False
    (shortest, longest), waits, rewrites = TELLING_WAITS, Counter[str](), Counter[str]()
    for step in find_causes(sorted(calls, key=lambda call: call.at), lambda _: rules):
        if shortest <= (step.wait or 0) < longest:
            waits[day_of(step.call.at)] += 1
            rewrites[day_of(step.call.at)] += bool(step.cause)
    return lasts_an_hour(waits, rewrites)


def _without_conflicts(advice: list[RoleAdvice]) -> Iterator[RoleAdvice]:
    """A Warmline role has one lifetime, and cannot ask for one that a model does not sell."""
    for each in advice:
        ranges = [
            other
            for other in advice
            if other.costs and (other.agent, other.role) == (WARMLINE, each.role)
        ]
        if each.agent == WARMLINE and each.setting and len(ranges) > 1:
            yield replace(each, verdict="no_setting", setting=None)
        else:
            yield each
