"""What it costs to swap a history for a checkpoint, and when that pays."""

from warmline.cache.prices import Rates

CHECKPOINT_TOKENS = 3_000
"""What the model is expected to write."""
REREAD_TOKENS = 20_000
"""An allowance for the files that it then has to read again."""

# A handoff loses detail, which no bill shows. So it must pay for itself within this many requests,
# although most sessions go on for far longer.
_PAYBACK_REQUESTS = 8


def writing_cost(tokens: int, rates: Rates) -> float:
    """Of a checkpoint of a warm context."""
    return tokens * rates.read + CHECKPOINT_TOKENS * rates.output


def restart_cost(tokens_after: int, rates: Rates, ttl: str | None) -> float:
    return (tokens_after + REREAD_TOKENS) * rates.write_for(ttl)


def should_hand_off(tokens: int, tokens_after: int, rates: Rates, ttl: str | None = None) -> bool:
    """Whether a warm context has grown dearer to carry than to hand off."""
    saving_per_request = (tokens - tokens_after - REREAD_TOKENS) * rates.read
    cost = writing_cost(tokens, rates) + restart_cost(tokens_after, rates, ttl)
    return saving_per_request * _PAYBACK_REQUESTS > cost


def cold_return_prices(
    tokens: int, tokens_after: int, rates: Rates, ttl: str | None = None
) -> tuple[float, float]:
    """The next request's input with the full history, and with the checkpoint in its place."""
    write = rates.write_for(ttl)
    return tokens * write, tokens_after * write
