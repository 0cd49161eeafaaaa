"""Splits each call's new tokens into growth and rewrite, and finds the cause of each rewrite."""

import math
from collections.abc import Callable, Sequence
from functools import cache

from msgspec import Struct

from warmline.cache.rules import CLOSING_TOKENS, Rules
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread
from warmline.text import duration
from warmline.wire.usage import Usage

# Clients leave a short volatile tail after their last marker on purpose.
_UNMARKED_TAIL = 4096
# Where a provider states no lifetime, a miss after this long is put down to the wait.
_LONGEST_UNSTATED_LIFETIME = 3600

_NO_OVERRIDES = Rules()
_COLD_START = Cause("cold_start", "the first call of its thread")
_SUMMARY = Cause("compaction", "the request for a summary did not reuse the cache", "inferred")


class Finding(Struct, gc=False):
    """What a call did with the cache that the step before it left."""

    call: BilledCall
    ttl: str | None = None
    """The lifetime that its thread last wrote with."""
    head: int = 0
    """Estimated tokens of tools and system prompt: the smallest prompt since the cold start."""
    previous: "Finding | None" = None
    wait: float | None = None
    """Seconds since the step before. Keep-alives do not shorten it."""
    repeated: int = 0
    """Tokens of the prompt that had been sent before."""
    cause: Cause | None = None
    rewritten: int = 0
    """Those that were paid for in full again or, at a cold start, for the first time."""
    outlasted: bool = False
    """What it wrote was read after a wait that the default lifetime would not have covered."""


def find_causes(calls: Sequence[BilledCall], rules_of: Callable[[str], Rules]) -> list[Finding]:
    """One finding for each call of a transcript, in order."""
    findings = []
    latest: dict[Thread, Finding] = {}
    steps: dict[str, Finding] = {}
    touched: dict[Thread, float] = {}
    for call in calls:
        previous = latest.get(call.thread) if call.follows is None else steps.get(call.follows)
        finding = Finding(call, _stated_ttl(call))
        findings.append(finding)
        if call.purpose == "side":
            continue
        if previous:
            if _follow(finding, previous):
                idle = call.at - max(previous.call.at, touched.get(call.thread, 0))
                _explain(finding, previous, idle, rules_of(call.model))
        elif call.purpose == "step":
            _start_cold(finding)
        if call.purpose == "step":
            latest[call.thread] = steps[call.id] = finding
        elif call.purpose == "keepalive":
            touched[call.thread] = call.at
    _credit_long_lifetimes(findings, rules_of)
    return findings


def _stated_ttl(call: BilledCall) -> str | None:
    """Where one call writes with two lifetimes, the shorter is that of its history."""
    written = call.usage.writes_by_ttl
    if len(written) > 1:
        return min(written, key=lambda ttl: _NO_OVERRIDES.seconds(ttl) or 0)
    return next(iter(written), call.ttl)


def _start_cold(finding: Finding) -> None:
    usage = _opening(finding.call)
    finding.head = usage.prompt
    if usage.cache_reported:
        finding.cause, finding.rewritten = _COLD_START, usage.prompt - usage.cache_read


def _opening(call: BilledCall) -> Usage:
    return call.passes.first if call.passes else call.usage


def _closing(call: BilledCall) -> Usage:
    return call.passes.last if call.passes else call.usage


def _follow(finding: Finding, previous: Finding) -> bool:
    """Carries the thread's state forward, and says whether anything is known to have missed."""
    call = finding.call
    usage, before = _opening(call), _closing(previous.call)
    prompt, wait = usage.prompt, call.at - previous.call.at
    finding.previous, finding.wait = previous, wait if wait > 0 else 0
    finding.ttl = finding.ttl or previous.ttl
    finding.head = previous.head if previous.head < prompt else prompt
    if not (usage.cache_reported and before.cache_reported):
        return False
    held = before.prompt
    finding.repeated = held if held < prompt else prompt
    return finding.repeated - usage.cache_read > CLOSING_TOKENS


def _explain(finding: Finding, previous: Finding, idle: float, rules: Rules) -> None:
    call, repeated = finding.call, finding.repeated
    usage, before = _opening(call), _closing(previous.call)
    prompt = usage.prompt
    if call.lost is not None:
        if call.lost and call.change:
            finding.cause = call.change
            finding.rewritten = min(call.lost, prompt - usage.cache_read)
        return
    if repeated < rules.min_tokens:
        return
    marked = rules.caching == "markers"
    held = min(before.cache_read + before.cache_write, prompt) if marked else repeated
    if held - usage.cache_read > rules.allowance:
        finding.rewritten = held - usage.cache_read
        finding.cause = _cause(call, previous, idle, rules, shrunk=2 * prompt < before.prompt)
    elif marked and (unmarked := repeated - usage.cache_read - usage.cache_write) > _UNMARKED_TAIL:
        finding.rewritten = unmarked
        finding.cause = Cause("no_marker", "repeated text was neither read nor written", "inferred")


def _cause(
    call: BilledCall, previous: Finding, idle: float, rules: Rules, *, shrunk: bool
) -> Cause:
    """A known change comes before expiry: a longer lifetime would not have saved that cache."""
    change = call.change
    if change and change.kind == "compaction":
        return change
    if call.model != previous.call.model:
        return Cause("model", f"{previous.call.model} became {call.model}")
    if change and change.basis != "inferred":
        return change
    if shrunk and call.purpose == "step":
        return Cause("compaction", "the prompt shrank by more than half", "inferred")
    lifetime = rules.seconds(previous.ttl)
    if idle >= (lifetime or _LONGEST_UNSTATED_LIFETIME):
        past = f", past a lifetime of {duration(lifetime)}" if lifetime else ""
        return Cause("expired", f"idle {duration(idle)}{past}", "inferred")
    if call.purpose == "summary":
        return _SUMMARY
    if change:
        return change
    if not rules.keeps_reasoning and call.awaited == "user" and call.usage.cache_read:
        return Cause("thinking_dropped", "this model drops reasoning at a user message", "inferred")
    return Cause("unexplained", f"idle only {duration(idle)}; no change is recorded", "unexplained")


def _credit_long_lifetimes(findings: list[Finding], rules_of: Callable[[str], Rules]) -> None:
    default_lifetime = cache(lambda model: rules_of(model).seconds() or math.inf)
    for finding in reversed(findings):
        previous = finding.previous
        if previous and not finding.cause and finding.call.usage.cache_read:
            default = default_lifetime(finding.call.model)
            previous.outlasted |= finding.outlasted or (finding.wait or 0) >= default
