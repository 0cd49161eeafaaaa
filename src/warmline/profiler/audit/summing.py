"""Explains and prices a file's calls, and sums them into rows."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import TypeAlias

from msgspec.structs import replace

from warmline.cache.prices import Rates
from warmline.cache.rules import Rules
from warmline.profiler.audit.causes import Finding, find_causes
from warmline.profiler.audit.context import Amounts, ContextMeter
from warmline.profiler.audit.costs import Cost, Explained, price
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.audit.rows import (
    WAIT_EDGES,
    CacheEvent,
    ContentCost,
    Key,
    Row,
    Tally,
    day_around,
)
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread
from warmline.wire.usage import Usage

_Group: TypeAlias = tuple[Thread, str, str]
"""A thread, a model and a day."""

# No hosted cache expires this soon, so a miss within this time was not the wait's doing.
_SURELY_WARM_SECONDS = 240
# A wait is a float, and compares with another float twice as fast.
_WAIT_EDGES = tuple(map(float, WAIT_EDGES))


def rows_of(calls: Sequence[BilledCall], pricing: Pricing) -> list[Row]:
    groups: dict[_Group, list[Finding]] = defaultdict(list)
    contents: dict[_Group, list[Amounts]] = defaultdict(list)
    meters: dict[Thread, ContextMeter] = defaultdict(ContextMeter)
    has_content = any(map(attrgetter("added"), calls))
    for group, inherited, run in _runs(find_causes(calls, pricing.rules)):
        if has_content:
            keeps = pricing.rules(group[1]).keeps_reasoning
            amounts = meters[group[0]].measure(run, keeps_reasoning=keeps)
            contents[group] += [] if inherited else [amounts]
        if not inherited:
            groups[group] += run
    return [_row(findings, contents[group], pricing) for group, findings in groups.items()]


def _runs(findings: list[Finding]) -> Iterator[tuple[_Group, bool, list[Finding]]]:
    """Neighbouring calls of one group, and whether they were paid for in another file."""
    rest = iter(findings)
    following = next(rest, None)
    while following:
        run, first, following = [following], following.call, None
        thread, model, inherited = first.thread, first.model, first.inherited
        day, morning, midnight = day_around(first.at)
        for finding in rest:
            call = finding.call
            is_alike = call.thread is thread and call.model == model and call.inherited is inherited
            if not (is_alike and morning <= call.at < midnight):
                following = finding
                break
            run.append(finding)
        yield (thread, model, day), inherited, run


def _row(findings: list[Finding], amounts: list[Amounts], pricing: Pricing) -> Row:
    last = findings[-1]
    rules, tally = pricing.rules(last.call.model), Tally()
    costs, events = [], []
    for finding, count, rates in _merged(findings, pricing):
        explained = price(finding, rates, rules.default_ttl)
        _count(tally, explained, count)
        if explained.cost:
            costs.append(explained.cost)
        if finding.cause:
            events.append(_event(explained, finding.cause))
    tally.partial_calls = len([finding for finding in findings if finding.call.partial])
    cost = costs[0] if len(costs) == 1 else Cost.sum(costs)
    steps = [finding for finding in findings if finding.call.purpose == "step"]
    row = Row(
        Key.of(last.call), tally, cost, events, last.call.at, last.ttl, rules.seconds(last.ttl)
    )
    if steps:
        _add_steps(row, steps, rules, pricing.rates(steps[len(steps) // 2].call))
        row.content = _content(amounts, tally, cost) if amounts else []
    return row


def _merged(
    findings: list[Finding], pricing: Pricing
) -> Iterator[tuple[Finding, int, Rates | None]]:
    """Prices are linear, so ordinary calls at one price are merged, and priced once."""
    groups: list[list[Finding]] = []
    last_terms = None
    for finding in findings:
        call = finding.call
        if finding.cause or call.passes:
            yield finding, 1, pricing.rates(call)
            continue
        usage = call.usage
        terms = (
            finding.outlasted,
            call.ttl,
            call.tier,
            call.purpose,
            call.summed,
            usage.cache_reported,
            usage.dollars is None,
            usage.joules is None,
        )
        if terms != last_terms:
            alike: list[Finding] = []
            groups.append(alike)
            last_terms = terms
        alike.append(finding)
    for alike in groups:
        if len(alike) > 1 and (merged := _merge(alike, pricing)):
            yield merged, len(alike), pricing.rates(alike[0].call)
        else:
            yield from ((finding, 1, pricing.rates(finding.call)) for finding in alike)


def _merge(findings: list[Finding], pricing: Pricing) -> Finding | None:
    """None where a price changes among the calls, with the hour or the length of the prompt."""
    first = findings[0]
    # Sorting what is nearly in order is faster than `min` and `max`.
    times = sorted([finding.call.at for finding in findings])
    prompts = sorted([finding.prompt for finding in findings])
    if not pricing.is_flat(first.call, (times[0], times[-1]), (prompts[0], prompts[-1])):
        return None
    uncached = written = read = output = heads = 0
    dollars = joules = 0.0
    by_ttl: dict[str, int] = {}
    for finding in findings:
        usage = finding.call.usage
        uncached += usage.uncached
        written += usage.cache_write
        read += usage.cache_read
        output += usage.output
        heads += finding.head if finding.head < usage.cache_read else usage.cache_read
        if usage.dollars:
            dollars += usage.dollars
        if usage.joules:
            joules += usage.joules
        if usage.writes_by_ttl:
            for ttl, tokens in usage.writes_by_ttl.items():
                by_ttl[ttl] = by_ttl.get(ttl, 0) + tokens
    stated = None if usage.dollars is None else dollars, None if usage.joules is None else joules
    total = Usage(uncached, written, read, output, usage.cache_reported, by_ttl, *stated)
    return replace(first, call=replace(first.call, usage=total), head=heads)


def _count(tally: Tally, explained: Explained, count: int) -> None:
    finding, cost = explained.finding, explained.cost
    call, usage = finding.call, finding.call.usage
    tally.records += count
    if call.summed:
        tally.summed_records += count
        tally.uncounted_records += count * (call.summed.requests is None)
    tally.calls += count * ((call.summed.requests or 0) if call.summed else 1)
    tally.uncached += usage.uncached
    tally.cache_write += usage.cache_write
    tally.cache_read += usage.cache_read
    tally.output += usage.output
    tally.unused_tokens += explained.unused_tokens
    tally.unused_premium += explained.unused_premium
    tally.billed_calls += count * (usage.dollars is not None)
    if usage.joules is not None:
        tally.joules += usage.joules
        tally.metered_calls += count
    if not usage.cache_reported:
        tally.unreported_calls += count
    elif not call.thread.session:
        tally.unpaired_calls += count
    elif cost and not cost.undivided:
        tally.judged_calls += count
        tally.judged_dollars += cost.total
    if not call.writes_reported and usage.cache_read:
        tally.writeless_calls += count
    if cost is None:
        tally.unpriced_calls += count
    elif call.purpose == "step" and not finding.cause:
        tally.ordinary_steps += count
        tally.ordinary_dollars += cost.total
    if finding.cause:
        tally.wasted += explained.wasted
        if finding.cause.kind not in ("cold_start", "no_marker"):
            tally.rewritten += min(finding.rewritten, usage.cache_write)


def _event(explained: Explained, cause: Cause) -> CacheEvent:
    finding = explained.finding
    return CacheEvent(
        at=finding.call.at,
        kind=cause.kind,
        evidence=cause.evidence,
        basis=cause.basis,
        tokens=finding.rewritten,
        prompt=finding.call.usage.prompt,
        extra=explained.known_extra,
        call_dollars=explained.cost.total if explained.cost else None,
        wait=finding.wait,
        awaited=finding.call.awaited or "unknown",
        after_step=finding.after_step,
        precursor=finding.precursor,
    )


def _add_steps(row: Row, steps: Sequence[Finding], rules: Rules, rates: Rates | None) -> None:
    """Counts waits and precursors, and replays each lifetime as `tune` does without pings."""
    waits, precursors = [0] * (len(WAIT_EDGES) + 1), {"": 0}
    shortest = float(rules.seconds() or 0)
    prompts = surely_read = unremarkable = 0
    at_risk: list[tuple[float, int]] = []
    for step in steps:
        prompts += step.prompt
        previous, wait, cause = step.previous, step.wait, step.cause
        if previous is None or wait is None:
            continue
        waits[bisect_right(_WAIT_EDGES, wait)] += 1
        if step.repeated and (not cause or cause.kind == "unexplained"):
            if step.precursor:
                precursors[step.precursor] = precursors.get(step.precursor, 0) + 1
            else:
                unremarkable += 1
        shared = previous.prompt
        missed = cause and (wait < _SURELY_WARM_SECONDS or cause.kind == "model")
        if missed or step.call.change or step.prompt < shared:
            shared = min(step.call.usage.cache_read, shared)
        if wait < shortest:
            surely_read += shared
        else:
            at_risk.append((wait, shared))
    precursors[""] = unremarkable
    row.waits, row.precursors = waits, precursors
    if rates and len(rules.lifetimes) > 1:
        for ttl in rules.lifetimes:
            lifetime = rules.seconds(ttl) or 0
            read = surely_read + sum([tokens for wait, tokens in at_risk if wait < lifetime])
            row.replayed[ttl] = read * rates.read + (prompts - read) * rates.write_for(ttl)


def _content(amounts: Sequence[Amounts], tally: Tally, cost: Cost) -> list[ContentCost]:
    """Reads share the row's cost of reading, and all other tokens the rest of its input cost."""
    reading = cost.history_reads + cost.head_reads
    writing = cost.total - cost.output - cost.undivided - reading
    read_rate = reading / (tally.cache_read or 1)
    write_rate = writing / (tally.uncached + tally.cache_write or 1)
    content, exact, counted = [], 0.0, 0
    for each in amounts:
        for (kind, name), (sent, missed) in each.items():
            # Rounding the running total keeps the sum whole.
            exact += sent
            if tokens := round(exact) - counted:
                dollars = (sent - missed) * read_rate + missed * write_rate
                content.append((kind, name, tokens, dollars if reading or writing else None))
                counted += tokens
    return content
