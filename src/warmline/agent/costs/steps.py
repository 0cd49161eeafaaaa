"""The limit on model calls in one turn."""

from warmline.agent.costs.budget import LimitReachedError


class StepLimit:
    """Counts steps. An agent and its subagents share one when the user sets a total."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._taken = 0

    def restart(self) -> None:
        self._taken = 0

    def take(self) -> None:
        """Count a step before its request is sent, so that parallel agents cannot overdraw."""
        if self._taken >= self._limit:
            raise LimitReachedError(
                f"Stopped at the limit of {self._limit} steps. "
                "Go on with --continue, or raise --max-steps."
            )
        self._taken += 1
