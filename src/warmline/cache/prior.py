"""How long waits are taken to last, until a role has recorded its own.

Fitted to 360 public Claude Code sessions: callanjfox/kv-cache-tester at 94f6046 (Apache-2.0,
recorded at WEKA). `make bench-prior` fits it again, and scores it out of sample.
"""

from msgspec import Struct

# The traces' keep-alive interval. A cache that expires sooner is treated as if time ran faster.
INTERVAL = 270


class Tail(Struct, frozen=True):
    """The waits that outlast one interval, each weighted by the size of its context."""

    gone: float
    """How many never come back, for each one that does."""
    exponent: float
    """The share of the others that is still away falls with this power of time."""

    def away(self, seconds: float) -> float:
        return float(max(seconds / INTERVAL, 1) ** -self.exponent)


AFTER_CALL = Tail(gone=0.33, exponent=1.36)
"""The model made a call. One that is this late is mostly waiting for approval."""
AFTER_ANSWER = Tail(gone=0.84, exponent=0.55)
"""The model ended its turn."""
