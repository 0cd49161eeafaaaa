"""The limit on dollars, which a run shares with its subagents."""

from collections.abc import Iterator
from contextlib import contextmanager

from warmline.agent.costs.ledger import Ledger
from warmline.cache.prices import Rates
from warmline.errors import InputError, WarmlineError
from warmline.text import dollars


class LimitReachedError(WarmlineError):
    pass


class Budget:
    def __init__(self, limit: float | None, ledger: Ledger) -> None:
        self.limit = limit
        self._ledger = ledger
        self._in_flight = 0.0
        self._assumed = 0.0
        """The estimates of calls that reported no usage, which were not free for that."""

    @contextmanager
    def reserve(self, amount: float) -> Iterator[None]:
        """Holds a request's estimated cost while it runs, so that parallel ones cannot overdraw."""
        assert self.limit is not None
        spent = self._ledger.spent() + self._assumed
        unreported = self._ledger.calls_without_usage
        if spent + self._in_flight + amount > self.limit:
            raise LimitReachedError(
                f"Stopped at the limit of {dollars(self.limit)}: {dollars(spent)} is spent, and "
                f"the next request would add about {dollars(amount)}. Raise --max-dollars to go on."
            )
        self._in_flight += amount
        try:
            yield
        finally:
            self._in_flight -= amount
            if self._ledger.calls_without_usage > unreported:
                self._assumed += amount


def input_cost(model: str, rates: Rates | None, ttl: str | None, read: int, written: int) -> float:
    known = required_rates(model, rates)
    return read * known.read + written * known.write_for(ttl)


def required_rates(model: str, rates: Rates | None) -> Rates:
    if rates is None:
        raise InputError(
            f"{model} is unpriced, so a limit on dollars cannot be kept. "
            f'Set `prices` under [models."{model}"], or remove the limit.'
        )
    return rates
