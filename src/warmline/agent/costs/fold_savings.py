"""What a run's folds saved, net of their rewrites and of the recalls that they caused."""

from collections.abc import Callable

from msgspec import Struct

from warmline.cache.prices import Rates
from warmline.cache.simulator import BYTES_PER_TOKEN
from warmline.session import events
from warmline.session.live import AnyEvent
from warmline.wire.usage import Usage


class FoldSavings(Struct, frozen=True):
    """Estimated: what the full history would have cost was never billed."""

    count: int = 0
    restores: int = 0
    tokens_removed: int = 0
    net_saving: float | None = 0
    """In dollars. None for an unpriced model."""

    def __add__(self, other: "FoldSavings") -> "FoldSavings":
        ours, theirs = self.net_saving, other.net_saving
        return FoldSavings(
            self.count + other.count,
            self.restores + other.restores,
            self.tokens_removed + other.tokens_removed,
            None if ours is None or theirs is None else ours + theirs,
        )


class FoldAccount:
    """Follows one session's events. `rates` gives its prices for a prompt of some size."""

    def __init__(self, rates: Callable[[events.Route, float, int], Rates | None]) -> None:
        self.savings = FoldSavings()
        self._rates = rates
        self._absent = 0.0
        """Tokens that the prompt would hold without the folds."""
        self._break: events.Break | None = None
        """The one that the next step pays for."""
        self._step: Usage | None = None
        """The last step, until a recall shows that it was an extra one."""

    def add(self, event: AnyEvent, route: events.Route) -> None:
        match event:
            case events.Break():
                self._break = event
            case events.Folded():
                self._absent += event.removed
                self.savings += FoldSavings(1, 0, event.removed, self._rewrite_saving())
            case events.Unfolded() if self._absent:
                self._absent = 0
                self.savings += FoldSavings(net_saving=self._rewrite_saving())
            case events.Compacted():
                self._absent = 0
            case events.Replied(usage=Usage() as usage) if self._absent:
                self._on_reply(event, usage, route)
            case events.ToolFinished(recalled=int()):
                self._on_recall(event, route)

    def _rewrite_saving(self) -> float | None:
        price = self._break.dollars if self._break else None
        return None if price is None else -price

    def _on_reply(self, reply: events.Replied, usage: Usage, route: events.Route) -> None:
        """The absent tokens would have been read or written along with the rest."""
        was_warm = bool(self._break.dollars) if self._break else 2 * usage.cache_read > usage.prompt
        saving = None
        if rates := self._rates(route, reply.at, usage.prompt):
            saving = self._absent * (rates.read if was_warm else rates.write_for(route.ttl))
        self.savings += FoldSavings(net_saving=saving)
        if reply.purpose == "step":
            self._break, self._step = None, usage

    def _on_recall(self, recall: events.ToolFinished, route: events.Route) -> None:
        """It costs the step that asked for it, and writing its text again."""
        tokens = len(recall.result.text) / BYTES_PER_TOKEN
        step, self._step = self._step or Usage(), None
        saving = None
        if rates := self._rates(route, recall.at, step.prompt):
            # What that step wrote, the next one would have written anyway.
            extra = step.prompt * rates.read + step.output * rates.output
            saving = -extra - tokens * (rates.write_for(route.ttl) - rates.read)
        self._absent -= tokens if self._absent else 0
        self.savings += FoldSavings(restores=1, net_saving=saving)
