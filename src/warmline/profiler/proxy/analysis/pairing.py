"""Finds the request that a new one follows, by content.

A session header cannot say: subagents and title calls share their session's, and arrive in
between. A wrong pair blames a client for a break that never happened, so a doubtful request is
taken for the start of a new conversation.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from warmline.cache.classify import (
    asks_for_summary,
    is_framed_as_summary,
    is_reminder,
    quotes,
    reads_as_summary,
)
from warmline.cache.difference import shared_bytes, shared_length
from warmline.profiler.proxy.analysis.memory import RequestMemory, without_volatile_text
from warmline.profiler.proxy.analysis.parsed_request import ParsedRequest
from warmline.wire.prompt import Block

Relation: TypeAlias = Literal["continues", "summarises", "would_share_head", "begins_alike"]
"""`would_share_head` is a separate conversation whose head differs only in a time or an id.
Where two requests merely begin alike, to differ later is no break."""
SAME_CONVERSATION = ("continues", "summarises")

# A side call that quotes less of a conversation than this is for a title, not a summary.
_TITLE_BYTES = 4096


def find_predecessor(
    memory: RequestMemory, new: ParsedRequest
) -> tuple[ParsedRequest | None, Relation]:
    related = memory.related_to(new)
    ends = _eligible(related, new)
    for extended in memory.extended_by(new):
        if bases := [old for old in _eligible(reversed(extended), new) if old.history]:
            base = max(bases, key=lambda old: (_same_caller(old, new), _same_settings(old, new)))
            # Another caller's opening may be the same as this one's, which has its own end.
            if _same_caller(base, new)[0] or not any(_same_caller(end, new)[0] for end in ends):
                return _rewritten_since(base, ends, new) or (base, "continues")
    if own := _same_conversation(ends, new):
        return own, "continues"
    if own := _summarised(ends, new):
        return own, "summarises"
    if twin := next((end for end in ends if _has_volatile_head(end, new)), None):
        return twin, "would_share_head"
    alike = [
        old
        for old in (*related, *memory.latest_with_head(new))
        if old.number < new.number and old.prompt.model == new.prompt.model
    ]
    nearest = max(alike, key=lambda old: shared_length(old.digests, new.digests), default=None)
    if nearest and shared_length(nearest.digests, new.digests) >= max(len(new.head), 1):
        return nearest, "begins_alike"
    return None, "begins_alike"


def _eligible(requests: Iterable[ParsedRequest], new: ParsedRequest) -> list[ParsedRequest]:
    return [old for old in requests if old.number < new.number and _may_precede(old, new)]


def _may_precede(old: ParsedRequest, new: ParsedRequest) -> bool:
    """A key or a session's id can change in a conversation, but a person does not."""
    before, now = old.caller, new.caller
    if old.restored and not before.person:
        return True  # Captures of the first release name nobody.
    if before.is_named and now.is_named and before.person != now.person:
        return False
    if before.person != now.person or (now.session and before.session not in ("", now.session)):
        opens_alike = old.opening_key == new.opening_key
        return bool(new.answers and opens_alike) or new.holds_summary_of(old)
    return True


def _same_caller(old: ParsedRequest, new: ParsedRequest) -> tuple[bool, bool]:
    return old.caller.person == new.caller.person, old.caller.session == new.caller.session


def _same_settings(old: ParsedRequest, new: ParsedRequest) -> tuple[bool, bool]:
    return old.prompt.model == new.prompt.model, old.prompt.parameters == new.prompt.parameters


def _lead(old: ParsedRequest, new: ParsedRequest) -> int:
    return shared_length(old.history_digests, new.history_digests)


def _rewritten_since(
    base: ParsedRequest, ends: Sequence[ParsedRequest], new: ParsedRequest
) -> tuple[ParsedRequest, Relation] | None:
    """`new` extends `base`, but may have rewritten or summarised the steps that came after it."""
    start = len(base.history)
    steps = [
        end
        for end in ends
        if end.number > base.number
        and _same_caller(end, new) >= _same_caller(base, new)
        and _lead(end, new) >= start
    ]
    if rewritten := [step for step in steps if _replays(step, new, start)]:
        return max(rewritten, key=lambda step: _lead(step, new)), "continues"
    summarised = _summarised(steps, new, start)
    return (summarised, "summarises") if summarised else None


def _replays(old: ParsedRequest, new: ParsedRequest, start: int) -> bool:
    """Whether `new` holds the turns of `old` from `start` on, and goes on past a change in them."""
    lead = _lead(old, new)
    if lead > start:
        return any(block.role == "assistant" for block in new.history[lead:])
    turns = set(old.history_digests[start:])
    kept = turns.intersection(new.history_digests[start:])
    return len(new.answers) > len(old.answers) and 2 * len(kept) >= len(turns) > 0


def _same_conversation(ends: Sequence[ParsedRequest], new: ParsedRequest) -> ParsedRequest | None:
    present = set(new.history_digests)

    def likeness(end: ParsedRequest) -> tuple[object, ...]:
        opens_alike = end.opening_key == new.opening_key
        kept = len(present.intersection(end.history_digests))
        return _same_caller(end, new), opens_alike, kept, end.head_digests == new.head_digests

    ranked = sorted(ends, key=likeness, reverse=True)
    return next((end for end in ranked if _is_same_conversation(end, new, present)), None)


def _is_same_conversation(old: ParsedRequest, new: ParsedRequest, present: set[str]) -> bool:
    if not old.history:
        return False
    if not new.answers:
        # An opening request has a predecessor only as a second try, not as a title call.
        same_ask = old.history_digests == new.history_digests
        return same_ask and _similar_heads(old, new)
    if not old.answers:
        opening = new.history[: new.history.index(new.answers[0])]
        said = [block for block in old.history if block.type == "text" and not is_reminder(block)]
        repeated = all(
            any(_shares_lines(block.content, b.content) for b in opening) for block in said
        )
        return (repeated or _holds_reply(old, new.answers[:2])) and _similar_heads(old, new)
    own = set(old.history_digests)
    if 2 * len(own & present) >= min(len(own), len(present)):
        return True
    if old.head_digests != new.head_digests:
        return False
    return old.history_digests[-1] in present or _holds_reply(old, new.answers[-8:])


def _holds_reply(old: ParsedRequest, answers: Sequence[Block]) -> bool:
    text = old.reply.text.strip().encode()
    ids = [f'"{call_id}"'.encode() for call_id in old.reply.call_ids]
    return any(b.content.strip() == text or any(i in b.content for i in ids) for b in answers)


def _similar_heads(old: ParsedRequest, new: ParsedRequest) -> bool:
    """The same agent, as opposed to a side call with a prompt of its own."""
    tools = [{b.digest for b in request.head if b.section == "tools"} for request in (old, new)]
    texts = [b"".join(b.content for b in s.head if b.section == "system") for s in (old, new)]
    if tools[0] & tools[1] or _similar(*texts):
        return True
    return bool(new.answers) and bool(tools[0]) == bool(tools[1]) and not old.continued


def _similar(first: bytes, second: bytes) -> bool:
    ends = shared_bytes(first, second) + shared_bytes(first[::-1], second[::-1])
    return 2 * ends >= min(len(first), len(second)) > 0 or _shares_lines(first, second)


def _shares_lines(first: bytes, second: bytes) -> bool:
    short, long = sorted((first, second), key=len)
    if short in long:
        return bool(short) or not long
    lines = set(long.splitlines())
    return 2 * sum(len(line) for line in short.splitlines() if line in lines) >= len(short)


def _summarised(
    ends: Sequence[ParsedRequest], new: ParsedRequest, start: int = 0
) -> ParsedRequest | None:
    """The conversation that `new` asks for a summary of, or goes on from a summary of."""
    added = [block for block in new.history[start : start + 8] if block.role != "assistant"]
    is_framed = any(map(is_framed_as_summary, added))
    for old in sorted(ends, key=new.holds_summary_of, reverse=True):
        if not old.answers:
            continue
        if old.head_digests == new.head_digests:
            parts_here = not start or _lead(old, new) == start
            same_session = new.caller.session and new.caller.session == old.caller.session
            has_summary = is_framed or (same_session and any(map(_states_summary, added)))
            if (
                parts_here
                and new.tokens < old.tokens
                and (has_summary or new.holds_summary_of(old))
            ):
                return old
        elif _size(new.history) > min(_TITLE_BYTES, _size(old.history) // 4) and _retells(old, new):
            return old
    return None


def _states_summary(block: Block) -> bool:
    """A request for a summary is one line, and a summary is several."""
    return reads_as_summary(block) and block.content.strip().count(b"\n") > 1


def _retells(old: ParsedRequest, new: ParsedRequest) -> bool:
    """Whether a side call holds the conversation, flattened or with its turns written anew."""
    opens_alike = _lead(old, new) >= max(old.history.index(old.answers[0]), 1)
    asks = opens_alike and asks_for_summary(old.prompt.blocks, new.prompt.blocks)
    return asks or quotes(new.history, old.history)


def _has_volatile_head(old: ParsedRequest, new: ParsedRequest) -> bool:
    """Separate conversations that would share their head, but for a time or an id in it."""
    if old.head_digests == new.head_digests or len(old.head) != len(new.head):
        return False
    pairs = zip(old.head, new.head, strict=True)
    changed = [(a.content, b.content) for a, b in pairs if a.digest != b.digest]
    return all(without_volatile_text(a) == without_volatile_text(b) for a, b in changed)


def _size(blocks: Sequence[Block]) -> int:
    return sum(block.size for block in blocks)
