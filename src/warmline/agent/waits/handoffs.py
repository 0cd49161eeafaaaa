"""Decides, before a step, whether to go on from a checkpoint in place of the full history."""

from warmline.agent.compaction.checkpoints import Checkpoints
from warmline.agent.compaction.folds import Folds
from warmline.agent.execution.background import Background
from warmline.agent.model.client import ModelClient
from warmline.agent.questions import WORTH_ASKING, Ask, Question
from warmline.agent.waits.keeper import Keeper
from warmline.cache.handoff import (
    REREAD_TOKENS,
    cold_return_prices,
    restart_cost,
    should_hand_off,
    writing_cost,
)
from warmline.cache.policy import assumed_rates
from warmline.session.events import Summarised
from warmline.session.live import Notice
from warmline.session.recorder import Recorder
from warmline.text import dollars

# After a refusal or a failure, the context must grow this much before the question comes again.
_GROWTH_BEFORE_RETRY = 1.5


class Handoffs:
    def __init__(
        self,
        recorder: Recorder,
        client: ModelClient,
        checkpoints: Checkpoints,
        folds: Folds,
        keeper: Keeper,
        background: Background,
        setting: str,
        ask: Ask | None,
    ) -> None:
        self._recorder = recorder
        self._conversation = recorder.conversation
        self._client = client
        self._checkpoints = checkpoints
        self._folds = folds
        self._keeper = keeper
        self._background = background
        self._setting = setting
        self._ask = ask
        self._quiet_until = 0.0

    async def consider(self) -> None:
        if self._setting == "off":
            return
        checkpoint = self._conversation.checkpoint
        if checkpoint and not self._client.is_warm:
            await self._on_cold_return(checkpoint)
        elif self._client.is_warm and not checkpoint:
            await self._on_growth()

    async def _on_cold_return(self, checkpoint: Summarised) -> None:
        if lost := [job for job in checkpoint.jobs if self._background.is_lost(job)]:
            self._keep_history(f"the checkpoint counts on job {lost[0]}, whose process is gone")
            return
        # Where a fold is due, that is what a refusal leads to, so there is still only one choice.
        folded = self._folds.tokens_if_expired()
        tokens, after = folded or self._client.prepare().tokens, self._checkpoints.tokens_after()
        if after >= tokens:
            return
        rates = self._client.rates(tokens)
        ttl = self._conversation.route.ttl
        prices = cold_return_prices(tokens, after, rates, ttl) if rates else (None, None)
        saving = rates.write_for(ttl) * (tokens - after) if rates else WORTH_ASKING
        if self._setting == "ask" and saving < WORTH_ASKING:
            return
        other, recall = ("Folded", "; its text can be recalled") if folded else ("Full", "")
        detail = (
            f"{other} history: about {tokens:,} tokens, {dollars(prices[0])}{recall}.\n"
            f"Checkpoint: about {after:,} tokens, {dollars(prices[1])}; it loses detail."
        )
        if await self._agreed("The cache is cold. Go on from the checkpoint?", detail):
            await self._keeper.stop()
            self._checkpoints.swap_in("went on from a checkpoint, as the cache had expired")

    async def _on_growth(self) -> None:
        cached = self._conversation.cached
        tokens = cached.usage.prompt if cached and cached.usage else 0
        if self._folds.setting == "auto":
            # Only what a fold cannot remove is worth a summary.
            tokens = min(tokens, self._folds.tokens_if_expired() or tokens)
        if tokens < max(self._quiet_until, REREAD_TOKENS):
            return
        after, ttl = self._checkpoints.tokens_after(), self._conversation.route.ttl
        listed = self._client.rates(tokens)
        rates = listed or assumed_rates(self._client.rules)
        if not should_hand_off(tokens, after, rates, ttl):
            return
        self._quiet_until = tokens * _GROWTH_BEFORE_RETRY
        once = writing_cost(tokens, rates) + restart_cost(after, rates, ttl) if listed else None
        kept = "Folded" if self._folds.setting == "auto" else "Full"
        each = [dollars(size * rates.read if listed else None) for size in (tokens, after)]
        detail = (
            f"{kept} history: about {tokens:,} tokens, {each[0]} a step.\n"
            f"Checkpoint: about {after:,} tokens, {each[1]} a step and {dollars(once)} once; "
            "it loses detail."
        )
        if await self._agreed("The history is now dear to carry. Go on from a checkpoint?", detail):
            await self._keeper.stop()
            if await self._checkpoints.write():
                self._checkpoints.swap_in(
                    "went on from a checkpoint, as the history had grown dear"
                )
                self._quiet_until = 0

    async def _agreed(self, title: str, detail: str) -> bool:
        """`--yes` is no answer here: it approves actions, and this gives up detail."""
        if self._setting == "auto":
            return True
        if self._ask is None:
            self._keep_history("there is nobody to ask about the checkpoint")
            return False
        self._keeper.awaiting("approval")
        return (await self._ask(Question("checkpoint", title, detail))).choice != "no"

    def _keep_history(self, reason: str) -> None:
        self._recorder.show(Notice(f"Keeping the full history: {reason}.", "info"))
