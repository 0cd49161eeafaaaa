"""Decides which file each call is counted in, when forks and replays have copied it."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

from msgspec import Struct

from warmline.profiler.transcripts.calls import Call
from warmline.profiler.transcripts.formats import Transcript


class Claim(Struct, frozen=True, array_like=True, gc=False):
    """The calls that one file holds, in a form small enough to keep."""

    seniority: float = 0
    """Of two files with an equal right to a call, the one with the lower figure has it."""
    keys: list[int] = []
    ranks: list[int] = []

    @classmethod
    def of(cls, transcript: Transcript) -> "Claim":
        calls = [call for call in transcript.calls if not call.inherited]
        # Without a header, the original is taken to be the one that ended first.
        seniority = transcript.created or max((call.at for call in calls), default=0)
        return cls(seniority, [key_of(call) for call in calls], [_rank(call) for call in calls])


def key_of(call: Call) -> int:
    # 64 bits: among ten million calls, two collide once in 370,000 audits.
    return int.from_bytes(blake2b(call.id.encode(errors="replace"), digest_size=8).digest())


def _rank(call: Call) -> int:
    """A main thread's copy beats a side question's replay; then the most complete one wins."""
    return (call.thread.role == "main") << 48 | call.usage.output << 1 | (not call.partial)


def find_copies(claims: Sequence[Claim]) -> list[list[int]]:
    """For each claim, the sorted keys of its calls that are counted elsewhere."""
    contested = _contested(claims)
    best: dict[int, tuple[int, float, int]] = {}
    held: dict[int, list[int]] = {}
    for position, claim in enumerate(claims):
        if contested.isdisjoint(claim.keys):
            continue
        for key, rank in zip(claim.keys, claim.ranks, strict=True):
            if key in contested:
                held.setdefault(position, []).append(key)
                bid = (-rank, claim.seniority, position)
                best[key] = min(bid, best.get(key, bid))
    return [
        sorted(key for key in held.get(position, ()) if best[key][2] != position)
        for position in range(len(claims))
    ]


def _contested(claims: Iterable[Claim]) -> set[int]:
    seen: set[int] = set()
    contested: set[int] = set()
    for claim in claims:
        contested |= seen.intersection(claim.keys)
        seen.update(claim.keys)
    return contested


def mark_copies(transcript: Transcript, copies: Iterable[int]) -> None:
    if keys := set(copies):
        for call in transcript.calls:
            call.inherited |= key_of(call) in keys
