"""What it costs to swap a history for a checkpoint, and when that pays."""

from warmline.cache.prices import Rates

CHECKPOINT_TOKENS = 3_000
"""What the model is expected to write."""
REREAD_TOKENS = 20_000
"""An allowance for the files that it then has to read again."""

# A handoff loses detail, which no bill shows. These two keep handoffs under 1.5 in 100 requests on
# the public traces; `make bench-handoffs` chooses them again out of sample.
LOST_DETAIL_TOKENS = 10_000
"""The loss is counted as this much input."""
LEAST_DROPPED_TOKENS = 90_000
"""A warm context is not handed off to be rid of less."""

# It must also pay for itself in this many requests: the median session in the public traces.
_PAYBACK_REQUESTS = 40


def writing_cost(tokens: int, rates: Rates) -> float:
    """Of a checkpoint of a warm context."""
    return tokens * rates.read + CHECKPOINT_TOKENS * rates.output


def restart_cost(tokens_after: int, rates: Rates, ttl: str | None) -> float:
    return (tokens_after + REREAD_TOKENS) * rates.write_for(ttl)


def handoff_cost(tokens_after: int, rates: Rates, ttl: str | None) -> float:
    """For deciding, not for showing: the restart and the detail lost."""
    return restart_cost(tokens_after, rates, ttl) + LOST_DETAIL_TOKENS * rates.input


def should_hand_off(tokens: int, tokens_after: int, rates: Rates, ttl: str | None = None) -> bool:
    """Whether a warm context has grown dearer to carry than to hand off."""
    dropped = tokens - tokens_after - REREAD_TOKENS
    cost = writing_cost(tokens, rates) + handoff_cost(tokens_after, rates, ttl)
    return dropped >= LEAST_DROPPED_TOKENS and dropped * rates.read * _PAYBACK_REQUESTS > cost


def cold_return_prices(
    tokens: int, tokens_after: int, rates: Rates, ttl: str | None = None
) -> tuple[float, float]:
    """The next request's input with the full history, and with the checkpoint in its place."""
    write = rates.write_for(ttl)
    return tokens * write, tokens_after * write
