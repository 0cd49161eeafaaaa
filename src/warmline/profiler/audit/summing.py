"""Explains and prices a file's calls, and sums them into rows."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter, sub
from typing import TypeAlias

from msgspec.structs import astuple, replace

from warmline.cache.prices import Rates
from warmline.cache.rules import Rules
from warmline.profiler.audit.causes import Finding, find_causes
from warmline.profiler.audit.context import Amounts, ContextMeter
from warmline.profiler.audit.costs import Cost, Explained, price
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.audit.rows import WAIT_EDGES, ContentCost, Event, Key, Row, Tally, day_of
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread
from warmline.wire.usage import Usage

_Group: TypeAlias = tuple[Thread, str, str]
"""A thread, a model and a day."""

_ALIKE = attrgetter("call.thread", "call.model", "call.inherited")
_PRICED_ALIKE = attrgetter("outlasted", "call.ttl", "call.tier", "call.purpose", "call.summed")
# No hosted cache expires this soon, so a miss within this time was not the wait's doing.
_SURELY_WARM_SECONDS = 240


def rows_of(calls: Sequence[BilledCall], pricing: Pricing) -> list[Row]:
    groups: dict[_Group, list[Finding]] = defaultdict(list)
    contents: dict[_Group, list[Amounts]] = defaultdict(list)
    meters: dict[Thread, ContextMeter] = defaultdict(ContextMeter)
    has_content = any(map(attrgetter("added"), calls))
    for (thread, model, inherited), alike in groupby(find_causes(calls, pricing.rules), _ALIKE):
        for day, run in _by_day(list(alike)):
            if has_content:
                keeps = pricing.rules(model).keeps_reasoning
                amounts = meters[thread].measure(run, keeps_reasoning=keeps)
            if not inherited:
                groups[thread, model, day] += run
                contents[thread, model, day] += [amounts] if has_content else []
    return [_row(findings, contents[group], pricing) for group, findings in groups.items()]


def _by_day(findings: list[Finding]) -> Iterator[tuple[str, list[Finding]]]:
    times = [finding.call.at for finding in findings]
    if (day := day_of(min(times))) == day_of(max(times)):
        yield day, findings
    else:
        for day, run in groupby(findings, lambda finding: day_of(finding.call.at)):
            yield day, list(run)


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
    tally.partial_calls = sum(map(attrgetter("call.partial"), findings))
    cost = costs[0] if len(costs) == 1 else Cost.sum(costs)
    steps = [finding for finding in findings if finding.call.purpose == "step"]
    row = Row(
        Key.of(last.call), tally, cost, events, last.call.at, last.ttl, rules.seconds(last.ttl)
    )
    if steps:
        row.waits, row.precursors = _waits(steps), _precursors(steps)
        row.content = _content(amounts, tally, cost) if amounts else []
        if len(rules.lifetimes) > 1 and (rates := pricing.rates(steps[len(steps) // 2].call)):
            row.replayed = _replayed(steps, rules, rates)
    return row


def _merged(
    findings: list[Finding], pricing: Pricing
) -> Iterator[tuple[Finding, int, Rates | None]]:
    """Prices are linear, so ordinary calls at one price are merged, and priced once."""
    ordinary = []
    for finding in findings:
        if finding.cause or finding.call.passes:
            yield finding, 1, pricing.rates(finding.call)
        else:
            ordinary.append(finding)
    for _, group in groupby(ordinary, _PRICED_ALIKE):
        alike = list(group)
        if len(alike) > 1 and (merged := _merge(alike, pricing)):
            yield merged, len(alike), pricing.rates(alike[0].call)
        else:
            yield from ((finding, 1, pricing.rates(finding.call)) for finding in alike)


def _merge(findings: list[Finding], pricing: Pricing) -> Finding | None:
    """None where the calls differ in their prices, or in what they report."""
    first = findings[0]
    calls = [finding.call for finding in findings]
    columns = zip(*[astuple(call.usage) for call in calls], strict=True)
    uncached, written, read, output, reported, lifetimes, dollars, joules, *_ = columns
    is_mixed = any(0 < each.count(None) < len(calls) for each in (dollars, joules))
    prompts = [finding.prompt for finding in findings]
    if is_mixed or len({*reported}) > 1 or not pricing.is_flat(calls, min(prompts), max(prompts)):
        return None
    by_ttl: dict[str, int] = {}
    for writes in filter(None, lifetimes):
        for ttl, tokens in writes.items():
            by_ttl[ttl] = by_ttl.get(ttl, 0) + tokens
    stated = (None if each[0] is None else sum(each) for each in (dollars, joules))
    usage = Usage(sum(uncached), sum(written), sum(read), sum(output), reported[0], by_ttl, *stated)
    heads = sum(map(min, map(attrgetter("head"), findings), read))
    return replace(first, call=replace(first.call, usage=usage), head=heads)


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


def _event(explained: Explained, cause: Cause) -> Event:
    finding = explained.finding
    return Event(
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


def _waits(steps: Sequence[Finding]) -> list[int]:
    waits = sorted([step.wait for step in steps if step.wait is not None])
    below = [bisect_left(waits, edge) for edge in WAIT_EDGES]
    return list(map(sub, [*below, len(waits)], [0, *below]))


def _precursors(steps: Sequence[Finding]) -> dict[str, int]:
    """Of the steps whose rewrite, if they had one, would be unexplained."""
    precursors = [
        step.precursor or ""
        for step in steps
        if step.repeated and (not step.cause or step.cause.kind == "unexplained")
    ]
    return {name: precursors.count(name) for name in set(precursors)}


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


def _replayed(steps: Sequence[Finding], rules: Rules, rates: Rates) -> dict[str, float]:
    """What the input would have cost under each lifetime, as `tune` bills it without pings."""
    waits, shared = [], []
    for step in steps:
        if step.previous and step.wait is not None:
            call, before = step.call, step.previous.prompt
            missed = step.cause and step.wait < _SURELY_WARM_SECONDS
            edited = missed or call.change or step.prompt < before
            is_same_model = call.model == step.previous.call.model
            waits.append(step.wait)
            shared.append(
                before if is_same_model and not edited else min(call.usage.cache_read, before)
            )
    prompts, costs = sum([step.prompt for step in steps]), {}
    for ttl in rules.lifetimes:
        lifetime = rules.seconds(ttl) or 0
        read = sum([tokens for wait, tokens in zip(waits, shared, strict=True) if wait < lifetime])
        costs[ttl] = read * rates.read + (prompts - read) * rates.write_for(ttl)
    return costs
