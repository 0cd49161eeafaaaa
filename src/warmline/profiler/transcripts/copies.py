"""Decides which file each call is counted in, when forks and replays have copied it."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.formats import Transcript


class Claim(Struct, frozen=True, array_like=True, gc=False):
    """The calls that one file holds."""

    seniority: float = 0
    """Of two files with an equal right to a call, the one with the lower figure has it."""
    ids: list[str] = []
    ranks: list[int] = []

    @classmethod
    def of(cls, transcript: Transcript) -> "Claim":
        calls = [call for call in transcript.calls if not call.inherited]
        # Without a header, the original is taken to be the one that ended first.
        seniority = transcript.created or max((call.at for call in calls), default=0)
        return cls(seniority, [call.id for call in calls], [*map(_rank, calls)])


def _rank(call: BilledCall) -> int:
    """A main thread's copy beats a side question's replay; then the most complete one wins."""
    return (call.thread.role == "main") << 48 | call.usage.output << 1 | (not call.partial)


def find_copies(claims: Sequence[Claim]) -> list[list[str]]:
    """For each claim, the sorted ids of its calls that are counted elsewhere."""
    contested = _contested(claims)
    best: dict[str, tuple[int, float, int]] = {}
    held: dict[int, list[str]] = {}
    for position, claim in enumerate(claims):
        if contested.isdisjoint(claim.ids):
            continue
        for key, rank in zip(claim.ids, claim.ranks, strict=True):
            if key in contested:
                held.setdefault(position, []).append(key)
                bid = (-rank, claim.seniority, position)
                best[key] = min(bid, best.get(key, bid))
    return [
        sorted(key for key in held.get(position, ()) if best[key][2] != position)
        for position in range(len(claims))
    ]


def _contested(claims: Iterable[Claim]) -> set[str]:
    seen: set[str] = set()
    contested: set[str] = set()
    for claim in claims:
        contested |= seen.intersection(claim.ids)
        seen.update(claim.ids)
    return contested


def mark_copies(transcript: Transcript, copies: Iterable[str]) -> None:
    if ids := set(copies):
        for call in transcript.calls:
            call.inherited |= call.id in ids
