"""Decides when a session folds, and declares each fold as a priced break."""

from pathlib import Path

from warmline.admission.fold import FoldWriter
from warmline.agent.model.client import ModelClient
from warmline.cache.folding import FoldEstimate, FoldSetting, folds_when_expired, folds_while_warm
from warmline.cache.policy import assumed_rates
from warmline.clock import Clock
from warmline.errors import InputError
from warmline.session.events import FoldChosen, Folded, Unfolded
from warmline.session.recorder import Recorder
from warmline.text import dollars, plural

# A fold that frees less of the window would only put compaction off by a few steps.
_WORTH_FOLDING = 0.1


class Folds:
    def __init__(
        self,
        recorder: Recorder,
        client: ModelClient,
        clock: Clock,
        workspace: Path,
        role_setting: FoldSetting,
    ) -> None:
        self._recorder = recorder
        self._conversation = conversation = recorder.conversation
        self._client = client
        self._clock = clock
        self._role_setting = role_setting
        self._writer = FoldWriter(conversation, str(workspace), client.tokens_in)
        self._can_recall = any(tool.name == "use" for tool in conversation.head.tools)

    @property
    def setting(self) -> FoldSetting:
        """A session of the first release folds only once its user has asked."""
        conversation = self._conversation
        if not (self._can_recall and conversation.shortens):
            return "off"
        return conversation.chosen_fold or self._role_setting

    def choose(self, setting: FoldSetting) -> None:
        if setting != "off":
            self._require_recall()
        if setting != self._conversation.chosen_fold:
            self._recorder.record(FoldChosen(setting))

    def tokens_if_expired(self) -> int | None:
        """The size of the prompt after the fold that an expired cache would bring, if any."""
        estimate = self._estimate()
        folds = folds_when_expired(self.setting, estimate)
        return self._client.head_tokens + estimate.rewritten if folds else None

    def consider(self) -> None:
        """Called before each step."""
        estimate, setting, client = self._estimate(), self.setting, self._client
        if not estimate.removed:
            return
        if self._has_expired or (setting == "auto" and not client.is_warm):
            folded = self._writer.write() if folds_when_expired(setting, estimate) else None
            if folded and folds_when_expired(setting, FoldEstimate(folded.removed)):
                self._apply(folded, "as the cache was cold")
        elif setting == "auto":
            rates = client.rates(estimate.rewritten) or assumed_rates(client.rules)
            if folds_while_warm(setting, estimate, rates, self._conversation.route.ttl):
                self._apply(self._writer.write(), "as they had grown dear to carry")

    def make_room(self) -> bool:
        """Fold in place of a compaction, if that frees enough. True if the history changed."""
        least = self._client.context_window * _WORTH_FOLDING
        if self.setting != "auto" or self._estimate().removed < least:
            return False
        return self._apply(self._writer.write(), "as the window was nearly full")

    def fold_now(self) -> bool:
        """False where no step is old enough."""
        self._require_recall()
        return self._apply(self._writer.write(), "as you asked")

    def rewritten_now(self) -> int:
        """An estimate of what `fold_now` would have the next request write again."""
        self._require_recall()
        estimate = self._writer.estimate()
        return estimate.rewritten if estimate.removed else 0

    def unfolded_tokens(self) -> int:
        """An estimate of the prompt with every fold undone."""
        if not self._conversation.history.is_folded:
            raise InputError("Nothing is folded. A compaction cannot be undone, but /rewind can.")
        events = (each.event for each in self._conversation.history.additions)
        removed = sum(event.removed for event in events if isinstance(event, Folded))
        return self._client.prepare().tokens + removed

    def unfold(self) -> None:
        """Folding is turned off too, or the next step could fold it all again."""
        tokens = self.unfolded_tokens() - self._client.head_tokens
        self._client.declare_break("fold", "the folded steps are back", tokens)
        self._recorder.record(Unfolded())
        self.choose("off")

    @property
    def _has_expired(self) -> bool:
        """A request that was never answered may have touched the cache too."""
        lifetime = self._client.rules.seconds(self._conversation.route.ttl)
        idle = self._clock.now() - self._conversation.requested_at
        return lifetime is not None and idle >= lifetime

    def _estimate(self) -> FoldEstimate:
        if self.setting == "off" or self._conversation.just_forked:
            return FoldEstimate()
        return self._writer.estimate()

    def _require_recall(self) -> None:
        if not self._can_recall:
            raise InputError("A session with --context shell cannot fold, as it has no `recall`.")

    def _apply(self, folded: Folded | None, why: str) -> bool:
        if folded is None:
            return False
        client = self._client
        rewritten = max(client.prepare().tokens - client.head_tokens - folded.removed, 0)
        saving = self._saving(folded.removed, rewritten)
        reason = f"folded {plural(folded.calls, 'call')}, {why}: {saving}"
        client.declare_break("fold", reason, rewritten)
        self._recorder.record(folded)
        return True

    def _saving(self, removed: int, rewritten: int) -> str:
        fewer = f"about {removed:,} fewer tokens"
        if not (rates := self._client.rates(removed)):
            return fewer
        each = f"{dollars(removed * rates.read)} a step"
        if self._client.is_warm:
            return f"{fewer}, saving {each} for {dollars(self._client.break_price(rewritten))} once"
        now = dollars(removed * rates.write_for(self._conversation.route.ttl))
        return f"{fewer}, saving {now} now and {each}"
