"""Splits each call's new tokens into growth and rewrite, and finds the cause of each rewrite."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter

from msgspec import Struct

from warmline.cache.rules import CLOSING_TOKENS, Rules
from warmline.profiler.transcripts.calls import BilledCall, Cause, Precursor, Thread
from warmline.text import duration
from warmline.wire.usage import Usage

# Clients leave a short volatile tail after their last marker on purpose.
_UNMARKED_TAIL = 4096
# Where a provider states no lifetime, a miss after this long is put down to the wait.
_LONGEST_UNSTATED_LIFETIME = 3600

# These replace the history on purpose.
DELIBERATE = ("compaction", "fold")

_NO_OVERRIDES = Rules()
_COLD_START = Cause("cold_start", "the first call of its thread")
_SUMMARY = Cause("compaction", "the request for a summary did not reuse the cache", "inferred")


class Finding(Struct, gc=False):
    """What a call did with the cache that the step before it left."""

    call: BilledCall
    prompt: int
    """Its tokens, as the next step finds them."""
    ttl: str | None = None
    """The lifetime that its thread last wrote with."""
    head: int = 0
    """Estimated tokens of tools and system prompt: the smallest prompt since the cold start."""
    previous: "Finding | None" = None
    wait: float | None = None
    """Seconds since the step before. Keep-alives do not shorten it."""
    repeated: int = 0
    """Tokens of the prompt that had been sent before."""
    step: int = 1
    """Its number in its thread."""
    precursor: Precursor | None = None
    """What happened just before it, if anything did but the end of a tool."""
    cause: Cause | None = None
    rewritten: int = 0
    """Tokens that were paid for in full again or, at a cold start, for the first time."""
    outlasted: bool = False
    """What it wrote was read after a wait that the default lifetime would not have covered."""
    after_step: int | None = None
    """Of an unexplained rewrite: the last step whose whole prompt was read, or 0 for none."""


def find_causes(calls: Sequence[BilledCall], rules_of: Callable[[str], Rules]) -> list[Finding]:
    """One finding for each call of a transcript, in order."""
    findings = []
    latest: dict[Thread, Finding] = {}
    steps: dict[str, Finding] = {}
    touched: dict[Thread, float] = {}
    is_tree = any(map(attrgetter("follows"), calls))
    has_lifetimes = False
    for call in calls:
        usage = call.passes.last if call.passes else call.usage
        prompt = usage.uncached + usage.cache_write + usage.cache_read
        ttl = _stated_ttl(call) if usage.writes_by_ttl else call.ttl
        if ttl:
            has_lifetimes = True
        if call.purpose == "side":
            findings.append(Finding(call, prompt, ttl))
            continue
        previous = latest.get(call.thread) if call.follows is None else steps.get(call.follows)
        if previous is None:
            finding = Finding(call, prompt, ttl)
            if call.continues:
                _take_verdict(finding)
            elif call.purpose == "step":
                _start_cold(finding)
        else:
            finding = _follow(previous, call, prompt, ttl)
            opening = call.passes.first if call.passes else usage
            if finding.repeated - opening.cache_read > CLOSING_TOKENS:
                idle = call.at - max(previous.call.at, touched.get(call.thread, 0))
                _explain(finding, previous, idle, rules_of(call.model))
                if finding.cause and finding.cause.kind == "unexplained":
                    finding.after_step = _last_step_read(finding)
        findings.append(finding)
        if call.purpose == "step":
            latest[call.thread] = finding
            if is_tree:
                steps[call.id] = finding
        elif call.purpose == "keepalive":
            touched[call.thread] = call.at
    if has_lifetimes:
        _credit_long_lifetimes(findings, rules_of)
    return findings


def _stated_ttl(call: BilledCall) -> str | None:
    """Where one call writes with two lifetimes, the shorter is that of its history."""
    written = call.usage.writes_by_ttl
    if len(written) > 1:
        return min(written, key=lambda ttl: _NO_OVERRIDES.seconds(ttl) or 0)
    [ttl] = written
    return ttl


def _start_cold(finding: Finding) -> None:
    usage = _opening(finding.call)
    finding.head = usage.prompt
    if usage.cache_reported:
        finding.cause, finding.rewritten = _COLD_START, usage.prompt - usage.cache_read


def _opening(call: BilledCall) -> Usage:
    return call.passes.first if call.passes else call.usage


def _closing(call: BilledCall) -> Usage:
    return call.passes.last if call.passes else call.usage


def _follow(previous: Finding, call: BilledCall, prompt: int, ttl: str | None) -> Finding:
    """Carries the thread's state forward."""
    before, held = previous.call, previous.prompt
    usage, opening = call.usage, prompt
    if call.passes:
        usage, opening = call.passes.first, call.passes.first.prompt
    precursor: Precursor | None = None
    if call.precursor or before.inherited:
        precursor = call.precursor or "resume"
    elif opening < held:
        precursor = "shrink"
    elif call.awaited == "user":
        precursor = "user_turn"
    repeated = 0
    if usage.cache_reported and before.usage.cache_reported:
        repeated = held if held < opening else opening
    head = previous.head if 0 < previous.head < opening else opening
    wait = call.at - before.at if call.at > before.at else 0
    ttl, step = ttl or previous.ttl, previous.step + 1
    return Finding(call, prompt, ttl, head, previous, wait, repeated, step, precursor)


def _explain(finding: Finding, previous: Finding, idle: float, rules: Rules) -> None:
    call, repeated = finding.call, finding.repeated
    usage, before = _opening(call), _closing(previous.call)
    prompt = usage.prompt
    if call.lost is not None:
        _take_verdict(finding)
        return
    if repeated < rules.min_tokens:
        return
    marked = rules.caching == "markers" and call.writes_reported
    held = min(before.cache_read + before.cache_write, prompt) if marked else repeated
    if held - usage.cache_read > rules.allowance:
        finding.rewritten = held - usage.cache_read
        finding.cause = _cause(call, previous, idle, rules, shrunk=2 * prompt < before.prompt)
    elif marked and (unmarked := repeated - usage.cache_read - usage.cache_write) > _UNMARKED_TAIL:
        finding.rewritten = unmarked
        finding.cause = Cause("no_marker", "repeated text was neither read nor written", "inferred")


def _take_verdict(finding: Finding) -> None:
    call = finding.call
    if call.lost and call.change:
        finding.cause = call.change
        finding.rewritten = min(call.lost, call.usage.prompt - call.usage.cache_read)


def _last_step_read(finding: Finding) -> int:
    """A read as long as the first prompt, and no longer, still ends in the head or just after."""
    read = _opening(finding.call).cache_read
    earlier = finding.previous if read > finding.head else None
    while earlier and earlier.prompt > read + CLOSING_TOKENS:
        earlier = earlier.previous
    return earlier.step if earlier else 0


def _cause(
    call: BilledCall, previous: Finding, idle: float, rules: Rules, *, shrunk: bool
) -> Cause:
    """A known change comes before expiry: a longer lifetime would not have saved that cache."""
    change = call.change
    if change and change.kind in DELIBERATE:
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
    models = {finding.call.model for finding in findings}
    defaults = {model: rules_of(model).seconds() or math.inf for model in models}
    for finding in reversed(findings):
        is_long = finding.outlasted or (finding.wait or 0) >= defaults[finding.call.model]
        if is_long and finding.previous and not finding.cause and finding.call.usage.cache_read:
            finding.previous.outlasted = True
