"""Judges a request against its predecessor: first by content, then by the usage reported."""

from msgspec.structs import replace

from warmline.cache.breaks import BreakDetail, find_break, last_ttl, with_attribution
from warmline.cache.difference import shared_length
from warmline.cache.kinds import Kind
from warmline.cache.simulator import tokens_of
from warmline.profiler.calls import Verdict
from warmline.profiler.diff import attribution_changed, priced_break
from warmline.profiler.proxy.analysis.parsed_request import ParsedRequest
from warmline.text import duration
from warmline.wire.usage import Usage

# Bytes per token vary within a prompt, so a share of it that was only estimated is this uncertain.
_ESTIMATE_ERROR = 0.3
# What an unlabelled summary looks like, to one who did not see it written.
_SEEM_EDITS: tuple[Kind, ...] = ("history_edit", "reminder_moved", "sliding_window")


def judge(
    old: ParsedRequest | None, new: ParsedRequest, *, continues: bool, predicted: Usage
) -> Verdict:
    """`predicted` is the simulator's bill for `new`."""
    if old is None:
        verdict = _first(new)
    elif (broke := find_break(old.prompt, new.prompt, new.target.rules)) is None:
        verdict = _by_usage(old, new, predicted, Verdict("extends" if continues else "branches"))
    elif broke.kind in _SEEM_EDITS and new.holds_summary_of(old):
        verdict = _break(replace(broke, kind="compaction"), new)
    elif not continues or _is_branch(broke, old, new):
        verdict = _by_usage(old, new, predicted, Verdict("branches"))
    elif broke.kind == "parameter" and _server_ignored_it(old, new):
        verdict = Verdict("extends", detail=f"`{broke.path}` changed, at no cost on this server.")
    else:
        verdict = _break(broke, new)
    number = old.number if old else None
    return replace(verdict, predecessor=number, predicted_read=_scaled(predicted.cache_read, new))


def judge_refused(old: ParsedRequest | None, new: ParsedRequest, *, continues: bool) -> Verdict:
    """Nothing was bought, but a break may be the very reason for the refusal."""
    broke = find_break(old.prompt, new.prompt, new.target.rules) if old and continues else None
    if old and broke and not _is_branch(broke, old, new):
        return Verdict("breaks", old.number, broke.kind, "The server refused it.", broke)
    return Verdict("skipped", detail="the server refused it")


def _first(new: ParsedRequest) -> Verdict:
    usage = new.reply.usage
    if usage is None or not usage.cache_reported:
        return Verdict("first", kind="cold_start")
    return _missed(Verdict("first"), "cold_start", "", usage.prompt - usage.cache_read, new)


def _is_branch(broke: BreakDetail, old: ParsedRequest, new: ParsedRequest) -> bool:
    """A rewind or a sibling: it parts from `old` at its own last turn, and replays nothing."""
    after = new.prompt.blocks[shared_length(old.digests, new.digests) :]
    return broke.kind == "history_edit" and all(block.role != "assistant" for block in after)


def _server_ignored_it(old: ParsedRequest, new: ParsedRequest) -> bool:
    usage = new.reply.usage
    if not (usage and usage.cache_reported and usage.cache_read):
        return False
    return _reported(old) - usage.cache_read <= new.target.rules.allowance


def _break(broke: BreakDetail, new: ParsedRequest) -> Verdict:
    usage, lost = new.reply.usage, _scaled(broke.tokens, new)
    if usage and usage.cache_reported:
        lost = max(_scaled(broke.repeated_tokens, new) - usage.cache_read, 0)
    return priced_break(broke, lost, new.scale, new.prompt, new.target, new.at)


def _by_usage(
    old: ParsedRequest, new: ParsedRequest, predicted: Usage, verdict: Verdict
) -> Verdict:
    rules, usage = new.target.rules, new.reply.usage
    reported = usage.cache_read if usage and usage.cache_reported else None
    allowance = rules.allowance
    if verdict.outcome == "extends":
        reusable = min(_reported(old), _reported(new))
    else:
        # Nothing promises a branch more than the rules predict.
        reusable = _scaled(predicted.cache_read, new)
        allowance += round(reusable * _ESTIMATE_ERROR)
    lost = reusable - (_scaled(predicted.cache_read, new) if reported is None else reported)
    if reusable < rules.min_tokens or lost <= allowance:
        return verdict
    if reported is None:
        # Without counts, only what the request itself shows can be said.
        cause = None if _has_expired(old, new) else _marker_fault(old, new, predicted, lost)
    elif not (old.restored or _has_expired(old, new)) and attribution_changed(
        old.prompt, new.prompt
    ):
        broke = find_break(with_attribution(old.prompt), with_attribution(new.prompt), rules)
        assert broke
        return _break(broke, new)
    else:
        cause = _cause(old, new, predicted, lost)
    return _missed(verdict, *cause, lost, new) if cause else verdict


def _cause(
    old: ParsedRequest, new: ParsedRequest, predicted: Usage, lost: int
) -> tuple[Kind, str] | None:
    if _uses_markers(new) and not _marked(new):
        return _marker_fault(old, new, predicted, lost)
    if _was_stripped(new, predicted):
        return "marker_stripped", ""
    if _has_expired(old, new):
        return "expired", _expiry(old, new)
    if new.at < old.readable_at and predicted.cache_read < old.tokens:
        return "cold_start", f"Request #{old.number} had not been answered yet."
    if _uses_markers(new) and _is_short(predicted, old, new):
        return _marker_fault(old, new, predicted, lost)
    # The rules promised a hit, so the cause lies outside the body.
    if old.restored:
        return _server_side(old, new)
    if changed := [name for name in new.route if old.route.get(name) != new.route[name]]:
        return "route", f"The {changed[0]} changed."
    if old.betas != new.betas:
        return "parameter", "The anthropic-beta header changed."
    return _server_side(old, new)


def _marker_fault(
    old: ParsedRequest, new: ParsedRequest, predicted: Usage, lost: int
) -> tuple[Kind, str] | None:
    if not _uses_markers(new) or not _is_short(predicted, old, new):
        return None
    for request in (new, old):
        if not _marked(request):
            return "no_marker", f"Request #{request.number} has no marker."
    last = _marked(old)[-1]
    uncovered = _scaled(sum(map(tokens_of, old.prompt.blocks[last + 1 :])), old)
    if lost - uncovered > new.target.rules.allowance + uncovered * _ESTIMATE_ERROR:
        entry, marker = old.prompt.blocks[last].path, new.prompt.blocks[_marked(new)[-1]].path
        return "marker_unreachable", f"It ends at {entry}, and the last marker is at {marker}."
    # Leaving a short tail unmarked is a fair choice.
    if lost < max(new.target.rules.min_tokens, 1024):
        return None
    return "no_marker", f"The last marker is at {old.prompt.blocks[last].path}."


def _server_side(old: ParsedRequest, new: ParsedRequest) -> tuple[Kind, str]:
    added = new.prompt.blocks[len(old.digests) :]
    user_spoke = any(block.role == "user" and block.type == "text" for block in added)
    reasoned = any(block.type == "reasoning" for block in old.history)
    read = new.reply.usage and new.reply.usage.cache_read
    if read and user_spoke and reasoned and not new.target.rules.keeps_reasoning:
        return "unexplained", "This model is known to drop its reasoning at a new user message."
    if any(block.role in ("system", "developer") for block in added):
        hint = "A system message was appended, and some servers move those to the top."
        return "unexplained", hint
    return "unexplained", ""


def _uses_markers(request: ParsedRequest) -> bool:
    caching = request.target.rules.caching
    return caching == "markers" or (
        caching == "breakpoints" and request.prompt.implicit_marker is None
    )


def _marked(request: ParsedRequest) -> list[int]:
    return [at for at, block in enumerate(request.prompt.blocks) if block.marker is not None]


def _is_short(predicted: Usage, old: ParsedRequest, new: ParsedRequest) -> bool:
    """Whether the rules themselves say that the shared part could not all be read."""
    shared = new.prompt.blocks[: shared_length(old.digests, new.digests)]
    is_extension = len(shared) == len(old.digests)
    cacheable = old.tokens >= new.target.rules.min_tokens or not _marked(old)
    return is_extension and cacheable and predicted.cache_read < old.tokens


def _was_stripped(new: ParsedRequest, predicted: Usage) -> bool:
    """All that a marker covers is billed as a read or a write, hit or miss."""
    usage = new.reply.usage
    if not (usage and _uses_markers(new)):
        return False
    covered = _scaled(predicted.cache_read + predicted.cache_write, new)
    error = _scaled(predicted.uncached, new) * _ESTIMATE_ERROR + new.target.rules.allowance
    return covered - usage.cache_read - usage.cache_write > error


def _has_expired(old: ParsedRequest, new: ParsedRequest) -> bool:
    seconds = old.target.rules.seconds(old.granted_ttl)
    return seconds is not None and new.at - max(old.at, old.touched) >= seconds


def _expiry(old: ParsedRequest, new: ParsedRequest) -> str:
    ttl, asked = old.granted_ttl, last_ttl(old.prompt)
    seconds = old.target.rules.seconds(ttl)
    idle = duration(new.at - max(old.at, old.touched))
    downgrade = (
        f" The request asked for {asked}, but {ttl} was billed."
        if asked and ttl and asked != ttl
        else ""
    )
    return f"It was {idle}, and the cache lasts {duration(seconds or 0)}.{downgrade}"


def _missed(verdict: Verdict, kind: Kind, detail: str, lost: int, new: ParsedRequest) -> Verdict:
    rates = new.target.rates(_reported(new), new.at)
    cost = None
    if rates:
        unwritten = (
            kind in ("no_marker", "marker_stripped") or not (new.reply.usage or Usage()).cache_write
        )
        cost = (
            lost * (rates.input - rates.read)
            if unwritten
            else rates.miss(lost, last_ttl(new.prompt))
        )
    return replace(verdict, kind=kind, detail=detail, lost_tokens=lost, lost_dollars=cost)


def _reported(request: ParsedRequest) -> int:
    return _scaled(request.tokens, request)


def _scaled(tokens: int, request: ParsedRequest) -> int:
    return round(tokens * request.scale)
