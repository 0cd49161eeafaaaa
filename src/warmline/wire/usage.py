"""What a call was billed for, in one convention whatever the provider's."""

import math
from typing import Any, Self

from msgspec import Struct


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """Disjoint token counts, with reasoning inside `output`."""

    uncached: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    cache_reported: bool = True
    """False where the server gave no cache counts: the split of the prompt is then unknown."""
    writes_by_ttl: dict[str, int] = {}
    """The part of `cache_write` whose lifetime the server stated."""
    dollars: float | None = None
    """The billed amount, where the server states one."""
    joules: float | None = None

    @property
    def prompt(self) -> int:
        return self.uncached + self.cache_write + self.cache_read

    def counts(self) -> dict[str, int]:
        """The USAGE object of the JSON reports."""
        return {
            "uncached": self.uncached,
            "cache_write": self.cache_write,
            "cache_read": self.cache_read,
            "output": self.output,
        }

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            self.uncached + other.uncached,
            self.cache_write + other.cache_write,
            self.cache_read + other.cache_read,
            self.output + other.output,
            self.cache_reported and other.cache_reported,
            {
                ttl: self.writes_by_ttl.get(ttl, 0) + other.writes_by_ttl.get(ttl, 0)
                for ttl in self.writes_by_ttl | other.writes_by_ttl
            },
            _sum_known(self.dollars, other.dollars),
            _sum_known(self.joules, other.joules),
        )


def inclusive_usage(
    prompt: int,
    output: int,
    *,
    read: int | None,
    written: int | None,
    writes_by_ttl: dict[str, int] | None = None,
    dollars: float | None = None,
) -> Usage:
    """From an API whose prompt count includes the cached tokens."""
    cache_read, cache_write = max(read or 0, 0), max(written or 0, 0)
    # A count that is too small to include them is a gateway's, and leaves out the writes or both.
    remainders = (prompt - cache_read - cache_write, prompt - cache_read, prompt, 0)
    return Usage(
        uncached=next(count for count in remainders if count >= 0),
        cache_write=cache_write,
        cache_read=cache_read,
        output=max(output, 0),
        cache_reported=read is not None or cache_write > 0,
        writes_by_ttl={ttl: count for ttl, count in (writes_by_ttl or {}).items() if count},
        dollars=dollars,
    )


def billed_dollars(raw: dict[str, Any]) -> float | None:
    """The whole cost that a gateway's usage object states, or None to have it estimated."""
    amounts = [raw.get("cost")]
    # With the user's own key, `cost` is only OpenRouter's fee: the provider bills the rest.
    if raw.get("is_byok"):
        upstream = (raw.get("cost_details") or {}).get("upstream_inference_cost")
        amounts = [raw.get("cost") or 0, upstream]
    # Some gateways put an object of their own under the same name.
    known = [each for each in amounts if isinstance(each, int | float) and 0 <= each < math.inf]
    return sum(known) if len(known) == len(amounts) else None


def _sum_known(first: float | None, second: float | None) -> float | None:
    return None if first is None and second is None else (first or 0) + (second or 0)
