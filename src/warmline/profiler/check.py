"""Totals a run's calls for the report, and decides whether `warmline check` passes."""

from collections.abc import Collection, Iterable

from msgspec import Struct, field
from msgspec.structs import asdict

from warmline.cache.kinds import KINDS, Kind
from warmline.errors import InputError
from warmline.profiler.calls import ProxiedCall, Repair, RepairName
from warmline.profiler.explain import explain
from warmline.text import dollars, plural, printable
from warmline.wire.messages import Json
from warmline.wire.usage import Usage


class _Cause(Struct):
    worst: ProxiedCall
    events: int = 0
    tokens: int = 0
    dollars: float | None = None


class _RepairTotal(Struct):
    mended: int = 0
    held: int = 0
    passed: int = 0
    refused: int = 0
    saved_tokens: int = 0
    saved_dollars: float | None = None

    def add(self, repair: Repair) -> None:
        setattr(self, repair.action, getattr(self, repair.action) + 1)
        self.saved_tokens += repair.saved_tokens
        if repair.saved_dollars is not None:
            self.saved_dollars = (self.saved_dollars or 0) + repair.saved_dollars

    def as_text(self) -> str:
        counts = {
            "held in": self.held,
            "passed through": self.passed,
            "refused by the upstream in": self.refused,
        }
        others = "".join(f", {words} {count:,}" for words, count in counts.items() if count)
        return (
            f"mended {plural(self.mended, 'request')}{others}. "
            f"Saved {plural(self.saved_tokens, 'token')}, {dollars(self.saved_dollars)} (simulated)"
        )


class Tally(Struct):
    """Keeps totals and one example of each kind, so it does not grow with the calls."""

    calls: int = 0
    compared: int = 0
    skipped: int = 0
    usage: Usage = Usage()
    measured: Usage = Usage()
    """Only the client's calls for which the server reported cache counts."""
    dollars: float = 0
    unpriced: int = 0
    keepalives: int = 0
    causes: dict[Kind, _Cause] = field(default_factory=dict)
    repairs: dict[RepairName, _RepairTotal] = field(default_factory=dict)
    unchecked: dict[str, int] = field(default_factory=dict)
    """Why requests that were answered could not be compared, and how many."""

    @classmethod
    def of(cls, calls: Iterable[ProxiedCall]) -> "Tally":
        tally = cls()
        for call in calls:
            tally.add(call)
        return tally

    @property
    def hit_rate(self) -> float | None:
        return self.measured.cache_read / self.measured.prompt if self.measured.prompt else None

    def add(self, call: ProxiedCall) -> None:
        self.usage += call.usage or Usage()
        self.dollars += call.dollars or 0
        self.unpriced += call.succeeded and call.dollars is None
        if call.keepalive:
            self.keepalives += 1
            return
        verdict = call.verdict
        self.calls += 1
        self.skipped += verdict.outcome == "skipped"
        self.compared += verdict.predecessor is not None
        if call.usage and call.usage.cache_reported:
            self.measured += call.usage
        if call.succeeded and verdict.outcome == "skipped":
            reason = verdict.detail.partition(" (")[0]
            self.unchecked[reason] = self.unchecked.get(reason, 0) + 1
        for repair in call.repairs:
            self.repairs.setdefault(repair.name, _RepairTotal()).add(repair)
        if verdict.kind:
            cause = self.causes.setdefault(verdict.kind, _Cause(call))
            cause.events += 1
            cause.tokens += verdict.lost_tokens
            if verdict.lost_dollars is not None:
                cause.dollars = (cause.dollars or 0) + verdict.lost_dollars
            if verdict.lost_tokens > cause.worst.verdict.lost_tokens:
                cause.worst = call

    def headline(self) -> str:
        parts = [plural(self.calls, "request")]
        if self.hit_rate is not None:
            parts.append(
                f"{self.hit_rate:.1%} of {self.measured.prompt:,} prompt tokens read from the cache"
            )
        elif self.calls:
            parts.append("no cache counts reported")
        if self.dollars:
            rest = f" and {self.unpriced:,} unpriced" if self.unpriced else ""
            parts.append(f"{dollars(self.dollars)} estimated{rest}")
        if self.usage.joules:
            parts.append(f"{self.usage.joules:,.0f} J")
        if self.keepalives:
            parts.append(plural(self.keepalives, "keep-alive"))
        if self.skipped:
            parts.append(f"{self.skipped:,} not analysed")
        return ", ".join(parts) + "."

    def finding(self, kind: Kind) -> str:
        cause = self.causes[kind]
        call = cause.worst
        where = f"Request #{call.number} after #{call.verdict.predecessor}: "
        text = where + explain(call.verdict)
        if cause.events > 1:
            total = f"{plural(cause.tokens, 'token')}, {dollars(cause.dollars)}"
            text += f"\n  In all  {cause.events:,} like this: {total} (estimated)"
        return text

    def misses(self) -> list[Kind]:
        """The costliest first. Every conversation has a cold start, so those are left out."""
        kinds = [kind for kind in self.causes if kind != "cold_start"]
        return sorted(kinds, key=lambda kind: -self.causes[kind].tokens)

    def as_text(self) -> str:
        findings = [self.finding(kind) for kind in self.misses()]
        clean = ["No breaks."] if self.compared and not (findings or self.unchecked) else []
        return "\n\n".join([*findings, *self.remarks(), " ".join([self.headline(), *clean])])

    def remarks(self) -> list[str]:
        """Paragraphs on what was mended, and on what could not be checked."""
        repairs = (f"Repair {name}: {total.as_text()}" for name, total in self.repairs.items())
        unchecked = (
            f"Could not check {plural(count, 'request')}: {printable(reason)}."
            for reason, count in self.unchecked.items()
        )
        return [text for text in map("\n".join, (repairs, unchecked)) if text]

    def as_json(self) -> Json:
        return {
            "totals": self.usage.counts() | {"calls": self.calls},
            "hit_rate": self.hit_rate,
            "not_analysed": self.skipped,
            "unchecked": self.unchecked,
            "repairs": {name: asdict(total) for name, total in self.repairs.items()},
            "causes": {
                kind: {"events": cause.events, "tokens": cause.tokens, "dollars": cause.dollars}
                for kind, cause in self.causes.items()
            },
        }


def failures(tally: Tally, allowed: Collection[str], min_hit_rate: float | None) -> list[str]:
    """Why the check fails; empty if it passes. Raises where there is nothing to check."""
    if unknown := [kind for kind in allowed if kind not in KINDS]:
        raise InputError(f"Unknown kind {unknown[0]!r}. The kinds are {', '.join(KINDS)}.")
    if min_hit_rate is not None and not 0 <= min_hit_rate <= 1:
        raise InputError(f"The minimum hit rate is from 0 to 1, such as 0.8, not {min_hit_rate}.")
    refused = [kind for kind in tally.misses() if KINDS[kind].in_request and kind not in allowed]
    found = [tally.finding(kind) for kind in refused]
    if min_hit_rate is not None and tally.hit_rate is not None and tally.hit_rate < min_hit_rate:
        found.append(f"The hit rate is {tally.hit_rate:.1%}, below {min_hit_rate:.1%}.")
    if found:
        return found
    if not tally.calls:
        raise InputError("Nothing to check: no model request went through the proxy.")
    if not tally.compared:
        raise InputError(f"Nothing to check: no request continued another. {tally.headline()}")
    if min_hit_rate is not None and tally.hit_rate is None:
        raise InputError("Cannot check the hit rate: the server reported no cache counts.")
    return []
