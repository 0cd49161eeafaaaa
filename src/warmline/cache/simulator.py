"""A provider's prompt cache, by the rules table: what each request reads, writes and pays for.

Token counts are estimates, at four bytes a token.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, islice

import msgspec
from msgspec.structs import replace

from warmline.cache.rules import Rules
from warmline.wire.prompt import Block, Prompt
from warmline.wire.usage import Usage

BYTES_PER_TOKEN = 4
_MOST_ENTRIES = 100_000
# Anthropic keeps the tools and the system prompt cached when one of these changes.
_MESSAGE_PARAMETERS = ("output_config", "thinking", "tool_choice")
_SPOKEN = ("text", "image")


class Entry(msgspec.Struct):
    ttl: str | None
    readable_at: float
    expires_at: float

    def is_live(self, now: float) -> bool:
        return self.readable_at <= now < self.expires_at


def tokens_of(block: Block) -> int:
    return math.ceil(block.size / BYTES_PER_TOKEN)


class Simulator:
    def __init__(self, most_entries: int = _MOST_ENTRIES) -> None:
        self._most_entries = most_entries
        self._entries: dict[int, Entry] = {}
        self._seen: dict[int, None] = {}

    def forget(self) -> None:
        self._entries.clear()
        self._seen.clear()

    def bill(
        self, prompt: Prompt, rules: Rules, now: float, readable_at: float | None = None
    ) -> Usage:
        """Bill a request that starts now. What it writes can be read from `readable_at` on."""
        self._trim(now)
        if not rules.keeps_reasoning:
            prompt = _without_earlier_reasoning(prompt)
        request = _Request(prompt, rules, now, now if readable_at is None else readable_at)
        if rules.caching in ("markers", "breakpoints"):
            return self._bill_marked(request)
        return self._bill_automatic(request)

    def _bill_marked(self, request: "_Request") -> Usage:
        ends = request.ends
        if request.rules.caching == "markers":
            writes, places = _anthropic_points(request.prompt.blocks, request.rules)
        else:
            writes, places = _openai_points(request.prompt, request.rules)
        writes = {at: ttl for at, ttl in writes.items() if ends[at] >= request.rules.min_tokens}
        hit = max((at for at in places if self._is_credited(request, at, writes)), default=-1)
        read = done = ends[hit] if hit >= 0 else 0
        written: dict[str, int] = {}
        for at in sorted(writes):
            if at > hit:
                # Each token is billed once, at the longest lifetime that covers it.
                ttl = max((writes[i] for i in writes if i >= at), key=request.seconds)
                written[ttl] = written.get(ttl, 0) + ends[at] - done
                done = ends[at]
                self._write(request, at, writes[at])
            else:
                self._renew(request, at, writes[at])
        if hit >= 0:
            self._renew(request, hit, None)
        return Usage(request.tokens - done, done - read, read, writes_by_ttl=written)

    def _is_credited(self, request: "_Request", at: int, writes: dict[int, str]) -> bool:
        """A short-lived entry cannot serve as the start of a longer-lived one."""
        entry = self._entries.get(request.keys[at])
        if entry is None or not entry.is_live(request.now):
            return False
        # With a longer lifetime at the entry itself, Anthropic reads it and OpenAI rewrites it.
        first = at + 1 if request.rules.caching == "markers" else at
        later = (request.seconds(ttl) for place, ttl in writes.items() if place >= first)
        return all(seconds <= request.seconds(entry.ttl) for seconds in later)

    def _bill_automatic(self, request: "_Request") -> Usage:
        rules, keys = request.rules, request.keys
        places = range(len(keys))
        live = (at for at in reversed(places) if self._is_credited(request, at, {}))
        hit = next(live, -1)
        stored: Sequence[int] = places
        if rules.caching == "units":
            # A unit ends where a request ends, or where two requests are found to part.
            parting = max((at for at in places if keys[at] in self._seen), default=-1)
            stored = [at for at in (hit, parting, len(keys) - 1) if at >= 0]
            self._seen |= dict.fromkeys(keys)
        for at in stored:
            self._write(request, at, None)
        read = request.ends[hit] if hit >= 0 and request.ends[hit] >= rules.min_tokens else 0
        if read and rules.caching == "prefix":
            # The last token is always computed, since the reply starts from it.
            read = min(read, request.tokens - 1)
        read -= read % rules.granularity
        return Usage(uncached=request.tokens - read, cache_read=read)

    def _write(self, request: "_Request", at: int, ttl: str | None) -> None:
        """A lifetime counts from the start of the request. Of two writes, the better one stands."""
        entry = Entry(ttl, request.readable_at, request.now + request.seconds(ttl))
        earlier = self._entries.pop(request.keys[at], None)
        if earlier and earlier.expires_at > request.now:
            entry.ttl = max(ttl, earlier.ttl, key=request.seconds)
            entry.readable_at = min(entry.readable_at, earlier.readable_at)
            entry.expires_at = max(entry.expires_at, earlier.expires_at)
        self._entries[request.keys[at]] = entry

    def _renew(self, request: "_Request", at: int, ttl: str | None) -> None:
        """Anthropic renews an entry's own lifetime; OpenAI, the one that the reader asks for."""
        entry = self._entries.get(request.keys[at])
        if request.rules.caching == "markers" and entry and entry.is_live(request.now):
            ttl = entry.ttl
        self._write(request, at, ttl)

    def _trim(self, now: float) -> None:
        if len(self._entries) + len(self._seen) > self._most_entries:
            recent = islice(reversed(self._entries.items()), self._most_entries // 4)
            self._entries = dict(reversed([item for item in recent if item[1].expires_at > now]))
            self._seen = dict.fromkeys(list(self._seen)[-self._most_entries // 4 :])


class _Request:
    """A prompt's prefixes: for each block, a key for all up to it, and the tokens that far."""

    def __init__(self, prompt: Prompt, rules: Rules, now: float, readable_at: float) -> None:
        self.prompt = prompt
        self.rules = rules
        self.now = now
        self.readable_at = readable_at
        self.ends = list(accumulate(map(tokens_of, prompt.blocks)))
        self.tokens = self.ends[-1] if self.ends else 0
        everywhere, in_messages = _partitions(prompt, rules)
        self.keys: list[int] = []
        key = hash((prompt.model, everywhere))
        for block in prompt.blocks:
            key = hash((key, block.digest, in_messages if block.section == "messages" else b""))
            self.keys.append(key)

    def seconds(self, ttl: str | None) -> float:
        return self.rules.seconds(ttl) or math.inf


def _without_earlier_reasoning(prompt: Prompt) -> Prompt:
    """What is left once the server has dropped the reasoning before the user's latest words."""
    blocks = prompt.blocks
    spoken = (at for at, b in enumerate(blocks) if b.role == "user" and b.type in _SPOKEN)
    latest = max(spoken, default=0)
    earlier = [block for block in blocks[:latest] if block.type != "reasoning"]
    return replace(prompt, blocks=earlier + blocks[latest:])


def _partitions(prompt: Prompt, rules: Rules) -> tuple[bytes, bytes]:
    """The parameters whose change loses everything, and those that lose only the messages."""
    if rules.caching in ("prefix", "units"):
        return b"", b""
    parameters = dict(prompt.parameters)
    if parameters.get("output_config") == {"effort": rules.default_effort}:
        del parameters["output_config"]
    late = {name: parameters.pop(name, None) for name in _MESSAGE_PARAMETERS}
    encode = msgspec.json.Encoder(order="sorted").encode
    return encode(parameters), encode(late) if rules.caching == "markers" else b""


def _marked(blocks: Sequence[Block], rules: Rules) -> dict[int, str]:
    default = rules.default_ttl or ""
    return {
        at: block.marker or default for at, block in enumerate(blocks) if block.marker is not None
    }


def _anthropic_points(blocks: Sequence[Block], rules: Rules) -> tuple[dict[int, str], set[int]]:
    """Where entries are written, and where they are looked for."""
    writes = _marked(blocks, rules)
    places: set[int] = set()
    for marker in writes:
        positions = 0
        for at in range(marker, -1, -1):
            kind = blocks[at].type
            in_run = (
                at < marker and kind in ("tool_call", "tool_result") and blocks[at + 1].type == kind
            )
            positions += not in_run
            if positions > rules.look_back:
                break
            places.add(at)
    return writes, places


def _openai_points(prompt: Prompt, rules: Rules) -> tuple[dict[int, str], set[int]]:
    blocks = prompt.blocks
    marked = _marked(blocks, rules)
    order = list(marked)
    places = {*order[:2], *order[-50:]}
    if prompt.implicit_marker is None:
        return {at: marked[at] for at in order[-4:]}, places
    ends = [at for at in range(len(blocks)) if _ends_eligible_message(blocks, at)]
    places.update(
        ends[-rules.look_back - 1 :], (at for at in ends if blocks[at].section == "system")
    )
    implicit = dict.fromkeys(ends[-1:], prompt.implicit_marker or rules.default_ttl or "")
    return implicit | {at: marked[at] for at in order[-3:]}, places


def _ends_eligible_message(blocks: Sequence[Block], at: int) -> bool:
    """A user message, the last of a run of results, or the last of the opening messages."""
    block = blocks[at]
    following = blocks[at + 1] if at + 1 < len(blocks) else None
    if block.section == "system":
        return following is None or following.section != "system"
    if block.type == "tool_result":
        return following is None or following.type != "tool_result"
    message = block.path.partition(".")[0]
    return block.role == "user" and not (following and following.path.startswith(f"{message}."))
