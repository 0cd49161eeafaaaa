"""A call's cost, split into output, reads, new content and rewrites."""

from msgspec import Struct
from msgspec.structs import astuple

from warmline.cache.prices import Rates
from warmline.profiler.audit.causes import DELIBERATE, Finding

# A first write, a compaction and a fold buy something. Every other rewrite is counted as waste.
NOT_WASTE = ("cold_start", *DELIBERATE)

# In the order in which the page stacks them, with the rewrites on top.
LABELS = {
    "undivided": "Billed, not itemised",
    "output": "Output",
    "head_reads": "Reading tools, system",
    "history_reads": "Reading the history",
    "first_writes": "First writes",
    "new_content": "New content",
    "edits": "Edits and compactions",
    "unexplained": "Unexplained rewrites",
    "expired": "Rewrites after a wait",
}


class Cost(Struct, array_like=True, gc=False):
    """Dollars, in disjoint parts."""

    history_reads: float = 0
    expired: float = 0
    new_content: float = 0
    edits: float = 0
    unexplained: float = 0
    first_writes: float = 0
    head_reads: float = 0
    output: float = 0
    undivided: float = 0

    @property
    def total(self) -> float:
        return float(sum(astuple(self)))

    @classmethod
    def sum(cls, costs: "list[Cost]") -> "Cost":
        return cls(*map(sum, zip(*map(astuple, costs), strict=True)))


class Explained(Struct, gc=False):
    """A call, what it did with the cache, and what that cost."""

    finding: Finding
    cost: Cost | None
    """None where the model is unpriced."""
    extra: float = 0
    """What its rewritten tokens cost over reading them."""
    unused_tokens: int = 0
    """Written with a long lifetime that no long wait used."""
    unused_premium: float = 0
    input_rate: float = 0
    """Dollars for a token that is neither read nor written."""

    @property
    def known_extra(self) -> float | None:
        """A stated bill cannot be divided without list prices."""
        return self.extra if self.cost and not self.cost.undivided else None

    @property
    def wasted(self) -> float:
        cause = self.finding.cause
        return self.extra if cause and cause.kind not in NOT_WASTE else 0


def price(finding: Finding, rates: Rates | None, default_ttl: str | None) -> Explained:
    usage = finding.call.usage
    long_writes, premium = 0, 0.0
    for ttl, count in usage.writes_by_ttl.items() or [(finding.call.ttl, usage.cache_write)]:
        if ttl and ttl != default_ttl:
            long_writes += count
            premium += count * (rates.write_for(ttl) - rates.write) if rates else 0
    unused = 0 if finding.outlasted else long_writes
    if rates is None:
        billed = None if usage.dollars is None else Cost(undivided=usage.dollars)
        return Explained(finding, billed, unused_tokens=unused)
    writes = usage.cache_write * rates.write + premium
    head = finding.head if finding.head < usage.cache_read else usage.cache_read
    cost = Cost(
        history_reads=(usage.cache_read - head) * rates.read,
        new_content=writes + usage.uncached * rates.input,
        head_reads=head * rates.read,
        output=usage.output * rates.output,
    )
    explained = Explained(finding, cost, 0, unused, premium if unused else 0, rates.input)
    if finding.cause:
        as_writes = min(finding.rewritten, usage.cache_write)
        if finding.cause.kind == "no_marker":
            as_writes = 0
        rewrite = (finding.rewritten - as_writes) * rates.input
        rewrite += writes * as_writes / usage.cache_write if as_writes else 0
        explained.extra = rewrite - finding.rewritten * rates.read
        cost.new_content -= rewrite
        setattr(cost, _part(finding.cause.kind), rewrite)
    return explained if usage.dollars is None else _as_billed(explained, cost, usage.dollars)


def _part(kind: str) -> str:
    parts = {"cold_start": "first_writes", "expired": "expired", "unexplained": "unexplained"}
    return parts.get(kind, "edits")


def _as_billed(explained: Explained, listed: Cost, dollars: float) -> Explained:
    """A stated bill is divided in the proportions of the list prices."""
    if not listed.total:
        return Explained(explained.finding, Cost(undivided=dollars))
    scale = dollars / listed.total
    return Explained(
        explained.finding,
        Cost(*(part * scale for part in astuple(listed))),
        explained.extra * scale,
        explained.unused_tokens,
        explained.unused_premium * scale,
        explained.input_rate * scale,
    )
