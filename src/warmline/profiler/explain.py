"""Formats verdicts as text, for `diff`, the proxy, `check` and failing tests alike."""

import textwrap
from collections.abc import Iterator

from warmline.cache.breaks import BreakDetail
from warmline.cache.kinds import KINDS
from warmline.profiler.calls import ProxiedCall, Repair, Verdict
from warmline.text import dollars, duration, plural, printable

_WIDTH = 100
_RELATIONS = {"extends": "extends", "branches": "branches from", "breaks": "BREAKS"}


def explain(verdict: Verdict) -> str:
    """Several lines, for a verdict that has a kind."""
    assert verdict.kind
    advice, broke = KINDS[verdict.kind], verdict.broke
    rows = [("Cause", f"{advice.explanation} {verdict.detail}".strip())]
    if broke and (broke.before or broke.after):
        rows += [("Before", _quoted(broke.before)), ("After", _quoted(broke.after))]
    rows += [*_costs(verdict), ("Fix", advice.fix)]
    headline = f"{verdict.kind} at {_place(broke)}" if broke else verdict.kind
    return printable("\n".join([headline, *(_row(label, text) for label, text in rows)]))


def live_line(call: ProxiedCall) -> str:
    first_token = "" if call.first_token is None else f"first token {_latency(call.first_token)}"
    joules = call.usage and call.usage.joules
    parts = [
        f"#{call.number:<3} {call.model.partition('/')[2] or call.dialect}",
        _usage(call),
        first_token,
        f"{joules:,.0f} J" if joules else "",
        _finding(call),
        *map(_repair, call.repairs),
        f"provider says {reason}" if (reason := _provider_reason(call)) else "",
    ]
    return printable("  ".join(filter(None, parts))).replace("\n", "\\n")


def _usage(call: ProxiedCall) -> str:
    if not call.succeeded:
        return f"HTTP {call.status}" if call.status else "cancelled"
    if call.usage is None:
        return "no usage reported"
    if not call.usage.cache_reported:
        return f"{call.usage.prompt:,} in, cache not reported"
    share = call.usage.cache_read / max(call.usage.prompt, 1)
    return f"{call.usage.prompt:,} in, {share:.0%} read"


def _finding(call: ProxiedCall) -> str:
    verdict = call.verdict
    if verdict.outcome == "skipped":
        return f"not analysed: {verdict.detail}"
    if verdict.outcome == "first":
        return "new conversation"
    relation = "keeps warm" if call.keepalive else _RELATIONS[verdict.outcome]
    words = f"{relation} #{verdict.predecessor}"
    if verdict.kind:
        words += f": {verdict.kind}" + (f" at {verdict.broke.path}" if verdict.broke else "")
    if verdict.lost_tokens:
        words += f", about {verdict.lost_tokens:,} tokens ({dollars(verdict.lost_dollars)})"
    return words


def _repair(repair: Repair) -> str:
    words = f"{repair.name} {repair.action}"
    if repair.action in ("passed", "refused"):
        return f"{words}: {repair.detail}"
    if repair.saved_tokens > 0:
        return f"{words}, saving {repair.saved_tokens:,} tokens ({dollars(repair.saved_dollars)})"
    return words


def _provider_reason(call: ProxiedCall) -> str | None:
    said = call.diagnostics or {}
    anthropic = said.get("cache_miss_reason")
    reason = anthropic.get("type") if isinstance(anthropic, dict) else said.get("reason")
    return str(reason) if reason else None


def _place(broke: BreakDetail) -> str:
    if broke.kind in ("model", "parameter"):
        return broke.path
    inside = f"byte {broke.offset:,}" + (f" of {broke.field}" if broke.field else "")
    return f"{broke.path}, {inside}, {broke.position:.0%} into the prompt"


def _costs(verdict: Verdict) -> Iterator[tuple[str, str]]:
    tokens, price = plural(verdict.lost_tokens, "token"), dollars(verdict.lost_dollars)
    over = "" if verdict.lost_dollars is None else " more than reading them"
    yield "Cost", f"{tokens} bought again, {price}{over} (estimated)"
    saved = verdict.broke.saved_tokens if verdict.broke else 0
    if saved and (payback := verdict.payback):
        saving = dollars(payback.saved_dollars_per_turn)
        yield (
            "Saving",
            f"{plural(saved, 'token')} fewer to read, {saving} a turn. "
            f"{price} / {saving} = {plural(payback.turns, 'turn')} to break even",
        )
    elif saved:
        yield "Saving", f"{plural(saved, 'token')} fewer to read each turn"


def _row(label: str, text: str) -> str:
    start = f"  {label:<8}"
    if label in ("Before", "After"):
        return start + text
    return textwrap.fill(text, _WIDTH, initial_indent=start, subsequent_indent=" " * len(start))


def _quoted(excerpt: str) -> str:
    escaped = excerpt.replace("\r", "\\r").replace("\n", "\\n").replace("\t", "\\t")
    return f"`{escaped}`" if excerpt else "(nothing)"


def _latency(seconds: float) -> str:
    return f"{seconds * 1000:.0f}ms" if seconds < 1 else duration(seconds)
