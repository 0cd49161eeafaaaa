"""The requests that the proxy remembers, looked up by digest so that their number costs no time."""

import re
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import repeat

from warmline.profiler.proxy.analysis.parsed_request import ParsedRequest
from warmline.profiler.proxy.request_body import MOST_CONVERSATIONS, MOST_HELD_BYTES, MemoryCount

# Earlier steps only help to place a fork or a rewind, so they are the first to go.
_MOST_STEPS = 2_048
_MOST_STEP_BLOCKS = 400_000
_MOST_FORGOTTEN = 100_000
# How many conversations get the costlier tests, and how many each key may put forward.
_CANDIDATES = 16
_VOLATILE = re.compile(
    rb"\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?|\b1\d{9}(?:\.?\d+)?\b"
    rb"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_QUOTED = re.compile(rb'"(?:id|call_id|toolUseId)":"([^"]+)"')


class RequestMemory:
    """Holds the latest request of each conversation, which is its end, and some earlier steps."""

    def __init__(self) -> None:
        self._forgotten: OrderedDict[int, None] = OrderedDict()
        """The openings of the conversations that had to be forgotten."""
        self._ends: dict[ParsedRequest, list[int]] = {}
        """With the keys that each is filed under, oldest first."""
        self._steps: dict[ParsedRequest, None] = {}
        self._step_blocks = 0
        self._by_number: dict[int, ParsedRequest] = {}
        self._by_prompt: dict[int, list[ParsedRequest]] = {}
        self._by_key: dict[int, list[ParsedRequest]] = {}
        self._by_head: dict[int, list[ParsedRequest]] = {}
        self._held = MemoryCount()

    @property
    def conversations(self) -> int:
        return len(self._ends)

    @property
    def size(self) -> int:
        return self._held.size

    def remember(self, request: ParsedRequest) -> None:
        self._ends[request] = keys = list(set(_own_keys(request)))
        for key in keys:
            self._by_key.setdefault(key, []).append(request)
        self._by_prompt.setdefault(request.prompt_key, []).append(request)
        self._by_head.setdefault(_head_key(request), []).append(request)
        self._by_number[request.number] = request
        self._held.add(request.items)
        self._trim()

    def retire(self, request: ParsedRequest) -> None:
        """Turn an end into an earlier step."""
        if request in self._ends:
            for key in self._ends.pop(request):
                _unfile(self._by_key, key, request)
            self._steps[request] = None
            self._step_blocks += len(request.prompt.blocks)

    def numbered(self, number: int) -> ParsedRequest | None:
        return self._by_number.get(number)

    def extended_by(self, new: ParsedRequest) -> Iterator[list[ParsedRequest]]:
        """The requests whose blocks `new` begins with: a list for each length, longest first."""
        return filter(None, map(self._by_prompt.get, reversed(new.prefix_keys())))

    def related_to(self, new: ParsedRequest) -> list[ParsedRequest]:
        """The ends most likely to be of its conversation. A key counts for more the rarer it is."""
        votes: Counter[ParsedRequest] = Counter()
        for holders in filter(None, map(self._by_key.get, set(_sought_keys(new)))):
            for request in holders[-_CANDIDATES:]:
                votes[request] += 1_000_000 // len(holders)
        return sorted(votes, key=lambda end: (votes[end], end.number), reverse=True)[:_CANDIDATES]

    def latest_with_head(self, new: ParsedRequest) -> list[ParsedRequest]:
        """Anyone's, since a head is cached for the whole account."""
        return self._by_head.get(_head_key(new), [])[-1:]

    def may_have_forgotten(self, new: ParsedRequest, found: ParsedRequest | None) -> bool:
        """Whether the predecessor of `new` may be gone. `found` is the best that is left."""
        if not (self._forgotten and new.answers):
            return False
        if found is None:
            return True
        return found.opening_key != new.opening_key and new.opening_key in self._forgotten

    def _trim(self) -> None:
        while len(self._steps) > _MOST_STEPS or self._step_blocks > _MOST_STEP_BLOCKS:
            self._forget(next(iter(self._steps)))
        while self._steps and self._held.size > MOST_HELD_BYTES:
            self._forget(next(iter(self._steps)))
        while len(self._ends) > MOST_CONVERSATIONS or self._held.size > MOST_HELD_BYTES:
            self.retire(oldest := next(iter(self._ends)))
            self._forget(oldest)
            self._forgotten[oldest.opening_key] = None
            if len(self._forgotten) > _MOST_FORGOTTEN:
                self._forgotten.popitem(last=False)

    def _forget(self, step: ParsedRequest) -> None:
        del self._steps[step], self._by_number[step.number]
        self._step_blocks -= len(step.prompt.blocks)
        _unfile(self._by_prompt, step.prompt_key, step)
        _unfile(self._by_head, _head_key(step), step)
        self._held.remove(step.items)


def without_volatile_text(content: bytes) -> bytes:
    """Without the times and ids that differ between heads which are otherwise the same."""
    return _VOLATILE.sub(b"", content)


def _unfile(index: dict[int, list[ParsedRequest]], key: int, request: ParsedRequest) -> None:
    index[key].remove(request)
    if not index[key]:
        del index[key]


def _own_keys(request: ParsedRequest) -> Iterator[int]:
    """What a later request of the conversation is likely to repeat, however it was edited."""
    reply, digests = request.reply, request.history_digests
    answer = [reply.text.strip().encode(), *(call_id.encode() for call_id in reply.call_ids)]
    return _keys(request, [*digests[:4], *digests[-8:], *filter(None, answer)])


def _sought_keys(new: ParsedRequest) -> Iterator[int]:
    answers = [*new.answers[:2], *new.answers[-4:]]
    texts = [block.content.strip() for block in answers if block.type == "text"]
    calls = [block.content for block in answers if block.type == "tool_call"]
    ids = [call_id for call in calls for call_id in _QUOTED.findall(call)]
    return _keys(new, [*new.history_digests, *texts, *ids])


def _keys(request: ParsedRequest, contents: Iterable[object]) -> Iterator[int]:
    caller = request.caller
    system = tuple(_stable_hash(b.content) for b in request.head if b.section == "system")
    traits = [
        request.opening_key,
        caller.scope,
        (caller.scope, system),
        (caller.scope, caller.session),
    ]
    owner = hash((request.prompt.dialect, caller.is_named and caller.person))
    return map(hash, zip(repeat(owner), (*contents, *traits)))


def _head_key(request: ParsedRequest) -> int:
    return hash((request.prompt.dialect, request.prompt.model, *request.head_digests))


@lru_cache(maxsize=256)
def _stable_hash(content: bytes) -> int:
    return hash(without_volatile_text(content))
