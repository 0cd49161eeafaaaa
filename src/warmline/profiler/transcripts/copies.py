"""Decides which file each call is counted in, when forks, replays or two sources repeat it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import TypeAlias

from msgspec import Struct, field, msgpack

from warmline.cache.model_names import family_of
from warmline.profiler.transcripts.calls import BilledCall, Thread
from warmline.profiler.transcripts.source import AGENT_STORE, OWN_TABLE

Owner: TypeAlias = tuple[str, str, str]
"""User, team and key."""

# One source times a call's start and another its end.
_LONGEST_CALL = 600


class _Entry(Struct, array_like=True, gc=False):
    """What is compared of one call. `CallList.add` packs the fields up to `thread`."""

    id: str
    request_id: str | None
    at: float
    model: str
    partial: bool
    inherited: bool
    uncached: int
    written: int
    read: int
    output: int
    thread: int = 0
    position: int = 0

    @property
    def prompt(self) -> int:
        return self.uncached + self.written + self.read


class CallList(Struct, array_like=True):
    """The calls that one file holds. They stay packed, as few files ever need comparing."""

    origin: str = AGENT_STORE
    seniority: float = 0
    """Of two files with an equal right to a call, the one with the lower figure has it."""
    threads: list[Thread] = []
    keys: list[bytes] = []
    """For each part: what a copy must share, as a quick test."""
    details: list[bytes] = []

    def add(self, calls: Sequence[BilledCall]) -> None:
        numbers: dict[Thread, int] = defaultdict(count(len(self.threads)).__next__)
        threads = [numbers[call.thread] for call in calls]
        self.threads += numbers
        times = [call.at for call in calls]
        keys = [call.id for call in calls] if self.origin == AGENT_STORE else times
        self.keys.append(msgpack.encode(keys))
        details = [
            (
                call.id,
                call.request_id,
                call.at,
                call.model,
                call.partial,
                call.inherited,
                call.usage.uncached,
                call.usage.cache_write,
                call.usage.cache_read,
                call.usage.output,
            )
            for call in calls
        ]
        self.details.append(msgpack.encode((details, threads)))
        # Without a header, the original is taken to be the one that ended first.
        self.seniority = max(self.seniority, max(times, default=0))

    def quick_keys(self) -> set[Hashable]:
        return set().union(*map(msgpack.decode, self.keys))

    def entries(self) -> Iterator[_Entry]:
        positions = count()
        for packed in self.details:
            entries, threads = msgpack.decode(packed, type=tuple[list[_Entry], list[int]])
            for entry, thread, position in zip(entries, threads, positions, strict=False):
                if not entry.inherited:
                    entry.thread, entry.position = thread, position
                    yield entry


class Copies(Struct, array_like=True):
    """What other files say about one file's calls."""

    positions: set[int] = field(default_factory=set)
    """Of those that are counted elsewhere."""
    owner: Owner | None = None
    """Whose calls they are, where the file does not say and an export of the same calls does."""


def find_copies(files: Sequence[CallList]) -> list[Copies]:
    copies = [Copies() for _ in files]
    origins: dict[str, list[int]] = defaultdict(list)
    for number, file in enumerate(files):
        if file.details:
            origins[file.origin].append(number)
    for numbers in origins.values():
        if len(numbers) > 1:
            _within_origin([files[n] for n in numbers], [copies[n] for n in numbers])
    if len(origins) > 1:
        # The source that can explain most keeps a call.
        def rank(origin: str) -> tuple[bool, bool, str]:
            threads = (thread for n in origins[origin] for thread in files[n].threads)
            return origin != AGENT_STORE, not any(thread.session for thread in threads), origin

        _across_origins(files, copies, [origins[name] for name in sorted(origins, key=rank)])
    return copies


def mark_copies(calls: Sequence[BilledCall], copies: Copies, first: int = 0) -> None:
    """`first` is the position in their file at which `calls` begin."""
    if copies.positions:
        for position, call in enumerate(calls, first):
            call.inherited |= position in copies.positions
    if copies.owner:
        threads = {each: each.owned_by(*copies.owner) for each in {call.thread for call in calls}}
        for call in calls:
            call.thread = threads[call.thread]


def _within_origin(files: Sequence[CallList], copies: Sequence[Copies]) -> None:
    seen: set[Hashable] = set()
    contested: set[Hashable] = set()
    for keys in map(CallList.quick_keys, files):
        contested |= seen & keys
        seen |= keys
    best: dict[int, tuple[bool, int, bool, float, int]] = {}
    held: list[tuple[int, int, int]] = []
    for number, file in enumerate(files):
        if not contested or contested.isdisjoint(file.quick_keys()):
            continue
        for entry in file.entries():
            if (entry.id if file.origin == AGENT_STORE else entry.at) in contested:
                identity, thread = hash(_identity(file, entry)), file.threads[entry.thread]
                # A main thread's copy beats a side question's replay; then the most complete wins.
                bid = (thread.role != "main", -entry.output, entry.partial, file.seniority, number)
                best[identity] = min(bid, best.get(identity, bid))
                held.append((identity, number, entry.position))
    for identity, number, position in held:
        if best[identity][-1] != number:
            copies[number].positions.add(position)


def _identity(file: CallList, entry: _Entry) -> Hashable:
    """An id alone is not enough, since some relays give every reply the same one."""
    if file.origin == AGENT_STORE:
        return entry.id, entry.prompt
    if entry.id:
        return entry.id, entry.at
    return entry.at, entry.prompt, entry.output, entry.model, file.threads[entry.thread]


def _across_origins(
    files: Sequence[CallList], copies: Sequence[Copies], origins: Sequence[Sequence[int]]
) -> None:
    """Pairs calls one to one: by id, or else by their counts and time."""
    originals: dict[Hashable, list[tuple[int, _Entry]]] = defaultdict(list)
    owners: dict[int, Counter[Owner]] = defaultdict(Counter)
    for numbers in origins:
        paired: set[tuple[int, int]] = set()
        unpaired = []
        for number in numbers:
            file = files[number]
            for entry in file.entries():
                if entry.position in copies[number].positions:
                    continue
                candidates = _same_calls(file, entry, originals)
                found = next((c for c in candidates if (c[0], c[1].position) not in paired), None)
                if found:
                    paired.add((found[0], found[1].position))
                    copies[number].positions.add(entry.position)
                    if any(owner := file.threads[entry.thread].owner):
                        owners[found[0]][owner] += 1
                elif numbers is not origins[-1]:
                    unpaired.append((number, entry))
        for number, entry in unpaired:
            for key in (*_ids(entry), *_fingerprints(files[number], entry, (0,))):
                originals[key].append((number, entry))
    for number, votes in owners.items():
        # An agent's store is one person's; an export may be anybody's.
        if files[number].origin == AGENT_STORE:
            copies[number].owner = max(votes, key=lambda owner: (votes[owner], owner))


def _same_calls(
    file: CallList, entry: _Entry, originals: dict[Hashable, list[tuple[int, _Entry]]]
) -> Iterator[tuple[int, _Entry]]:
    for key in _ids(entry):
        yield from originals.get(key, ())
    for key in _fingerprints(file, entry, (0, -1, 1)):
        for number, other in originals.get(key, ()):
            is_near = abs(other.at - entry.at) <= _LONGEST_CALL
            if is_near and (other.partial or other.output == entry.output):
                yield number, other


def _ids(entry: _Entry) -> list[Hashable]:
    return [(each, entry.prompt) for each in (entry.id, entry.request_id) if each]


def _fingerprints(file: CallList, entry: _Entry, shifts: Sequence[int]) -> list[Hashable]:
    """Gateways number calls in their own ways. An id in the user's own table is believed."""
    if file.origin == OWN_TABLE and entry.id:
        return []
    family, period = family_of(entry.model), entry.at // _LONGEST_CALL
    return [(family, entry.prompt, entry.read, period + shift) for shift in shifts]
