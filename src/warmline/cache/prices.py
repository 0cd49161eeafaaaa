"""Dollar arithmetic for one model at one time."""

from typing import Annotated

from msgspec import Meta, Struct

from warmline.wire.usage import Usage

_PerMillion = Annotated[float, Meta(ge=0)]


class Prices(Struct, frozen=True, forbid_unknown_fields=True):
    """As a user states them: dollars per million tokens.

    Unless given, a read costs as much as input, and a write its lifetime's multiple of that.
    """

    input: _PerMillion
    output: _PerMillion
    cache_read: _PerMillion | None = None
    cache_write: _PerMillion | None = None


class Rates(Struct, frozen=True):
    """Dollars per token."""

    input: float
    output: float
    read: float
    write: float
    writes_by_ttl: dict[str, float] = {}

    def write_for(self, ttl: str | None) -> float:
        return self.writes_by_ttl.get(ttl or "", self.write)

    def cost(self, usage: Usage) -> float:
        unstated = usage.cache_write - sum(usage.writes_by_ttl.values())
        return (
            usage.uncached * self.input
            + usage.cache_read * self.read
            + unstated * self.write
            + sum(count * self.write_for(ttl) for ttl, count in usage.writes_by_ttl.items())
            + usage.output * self.output
        )

    def miss(self, tokens: int, ttl: str | None = None) -> float:
        """What writing these tokens again costs over reading them."""
        return tokens * (self.write_for(ttl) - self.read)


class Tariff(Struct, frozen=True):
    """Rates by prompt size. Passing a threshold reprices the whole request."""

    tiers: tuple[tuple[int, Rates], ...]

    def rates(self, prompt_tokens: int) -> Rates:
        for threshold, rates in reversed(self.tiers):
            if prompt_tokens > threshold:
                return rates
        return self.tiers[0][1]

    def cost(self, usage: Usage) -> float:
        return self.rates(usage.prompt).cost(usage)
