"""Finds the request that a new one follows, by content alone.

Headers cannot say: subagents and title calls share their session's, and arrive in between. A
wrong pair blames a client for a break that never happened, so a doubtful request is taken for the
start of a new conversation.
"""

import re
from collections.abc import Sequence
from os.path import commonpath

from warmline.cache.classify import asks_for_summary, is_reminder, quotes, reads_as_summary
from warmline.cache.difference import shared_length
from warmline.profiler.proxy.analysis.parsed_request import ParsedRequest
from warmline.wire.prompt import Block

# Enough for a fleet's conversations and their recent steps. Requests share unchanged blocks.
_MOST_REQUESTS = 256
_MOST_TOKENS = 32_000_000
# A conversation that has been silent for this many requests is taken to be over.
_MOST_SILENCE = 2_000
# The costlier tests of kinship look only at this many of the latest conversations.
_RECENT = 16
# A side call that quotes less of a conversation than this is for a title, not a summary.
_TITLE_BYTES = 4096
_VOLATILE = re.compile(
    rb"\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?|\b1\d{9}(?:\.?\d+)?\b"
    rb"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)


class Lineage:
    def __init__(self) -> None:
        self._requests: list[ParsedRequest] = []

    def remember(self, request: ParsedRequest) -> None:
        oldest = request.number - _MOST_SILENCE
        self._requests = [*(each for each in self._requests if each.number > oldest), request]
        # Past steps go before the end of any conversation does.
        while len(self._requests) > 1 and self._is_full():
            steps = [each for each in self._requests if each.continued]
            enough_steps = len(steps) > len(self._requests) // 4
            self._requests.remove(steps[0] if enough_steps else self._requests[0])

    def numbered(self, number: int) -> ParsedRequest | None:
        return next((request for request in self._requests if request.number == number), None)

    def predecessor(self, new: ParsedRequest) -> tuple[ParsedRequest | None, bool]:
        """The earlier request, and whether `new` carries on its conversation.

        If not, the two merely begin alike, and to differ later is no break.
        """
        earlier = [
            request
            for request in reversed(self._requests)
            if request.number < new.number and request.prompt.dialect == new.prompt.dialect
        ]
        extended = [request for request in earlier if request.history and _extends(new, request)]
        if extended:
            base = max(
                extended, key=lambda request: (len(request.digests), _same_settings(request, new))
            )
            since = [request for request in earlier if request.number > base.number]
            return _rewritten_since(base, since, new) or base, True
        ends = [request for request in earlier if not request.continued]
        if own := _same_conversation(ends, new) or _summarised(ends[:_RECENT], new):
            return own, True
        if twin := next(
            (request for request in ends[:_RECENT] if _has_volatile_head(request, new)), None
        ):
            return twin, True
        alike = [request for request in earlier if request.prompt.model == new.prompt.model]
        nearest = max(
            alike, key=lambda request: shared_length(request.digests, new.digests), default=None
        )
        begins_alike = nearest and shared_length(nearest.digests, new.digests) >= max(
            len(new.head), 1
        )
        return nearest if begins_alike else None, False

    def _is_full(self) -> bool:
        tokens = sum(request.tokens for request in self._requests)
        return len(self._requests) > _MOST_REQUESTS or tokens > _MOST_TOKENS


def _extends(new: ParsedRequest, old: ParsedRequest) -> bool:
    last = len(old.digests) - 1
    ends_alike = last < len(new.digests) and new.digests[last] == old.digests[last]
    return ends_alike and shared_length(old.digests, new.digests) == last + 1


def _same_settings(old: ParsedRequest, new: ParsedRequest) -> tuple[bool, bool]:
    return old.prompt.model == new.prompt.model, old.prompt.parameters == new.prompt.parameters


def _lead(old: ParsedRequest, new: ParsedRequest) -> int:
    return shared_length(old.history_digests, new.history_digests)


def _rewritten_since(
    base: ParsedRequest, since: Sequence[ParsedRequest], new: ParsedRequest
) -> ParsedRequest | None:
    """`new` extends `base`, but may have rewritten or summarised the steps that came after it."""
    start = len(base.history)
    steps = [request for request in since if not request.continued and _lead(request, new) >= start]
    if rewritten := [request for request in steps if _replays(request, new, start)]:
        return max(rewritten, key=lambda request: _lead(request, new))
    return _summarised(steps, new, start)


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
    kept = {request: len(present.intersection(request.history_digests)) for request in ends}
    ranked = sorted(
        ends,
        key=lambda request: (kept[request], request.head_digests == new.head_digests),
        reverse=True,
    )
    return next((request for request in ranked[:_RECENT] if _is_kin(request, new, present)), None)


def _is_kin(old: ParsedRequest, new: ParsedRequest, present: set[str]) -> bool:
    if not old.history:
        return False
    if not new.answers:
        # An opening request has a predecessor only as a second try, not as a title call.
        same_ask = old.history_digests == new.history_digests
        return same_ask and _similar_heads(old, new)
    if not old.answers:
        opening = new.history[: new.history.index(new.answers[0])]
        said = [block for block in old.history if block.type == "text" and not is_reminder(block)]
        repeated = all(any(_similar(block.content, b.content) for b in opening) for block in said)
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
    short, long = sorted((first, second), key=len)
    if short in long:
        return bool(short) or not long
    ends = len(commonpath([short, long])) + len(commonpath([short[::-1], long[::-1]]))
    lines = set(long.splitlines())
    same_lines = sum(len(line) for line in short.splitlines() if line in lines)
    return 2 * max(ends, same_lines) >= len(short)


def _summarised(
    ends: Sequence[ParsedRequest], new: ParsedRequest, start: int = 0
) -> ParsedRequest | None:
    """The conversation that `new` asks for a summary of, or goes on from a summary of."""
    added = new.history[start : start + 8]
    has_summary = any(block.role != "assistant" and reads_as_summary(block) for block in added)
    for old in ends:
        if not old.answers:
            continue
        if old.head_digests == new.head_digests:
            parts_here = not start or _lead(old, new) == start
            if (
                parts_here
                and new.tokens < old.tokens
                and (has_summary or new.holds_summary_of(old))
            ):
                return old
        elif _size(new.history) > min(_TITLE_BYTES, _size(old.history) // 4) and _retells(old, new):
            return old
    return None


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
    return all(_VOLATILE.sub(b"", a) == _VOLATILE.sub(b"", b) for a, b in changed)


def _size(blocks: Sequence[Block]) -> int:
    return sum(block.size for block in blocks)
