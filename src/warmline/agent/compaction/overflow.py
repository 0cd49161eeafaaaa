"""Keeps requests within what the provider takes. Every remedy here is a declared break."""

from warmline.agent.compaction.checkpoints import Checkpoints, NoSummaryError
from warmline.agent.compaction.folds import Folds
from warmline.agent.model.client import ModelClient, Outgoing
from warmline.agent.model.concessions import Concessions
from warmline.session.events import Withdrawn
from warmline.session.history import images_in
from warmline.session.recorder import Recorder
from warmline.text import plural
from warmline.wire.failures import ProviderError

# Room for a reply and for the summary. Late, because compaction loses detail and the cache.
_RESERVED_SHARE = 0.15
_MOST_RESERVED = 40_000
# Below this share of the window, a summary would be as long as what it replaced.
_WORTH_SUMMARISING = 0.1
_MOST_COMPACTIONS = 4
# A message that is this much of a request is what overflowed it, and the history is not to blame.
_NEARLY_ALL = 0.8


class OverflowHandler:
    """One step's remedies. Each is tried a bounded number of times."""

    def __init__(
        self, recorder: Recorder, client: ModelClient, checkpoints: Checkpoints, folds: Folds
    ) -> None:
        self._recorder = recorder
        self._history = recorder.conversation.history
        self._client = client
        self._checkpoints = checkpoints
        self._folds = folds
        self._concessions = Concessions(recorder, client)
        self._compactions = 0
        self._withdrawn = False

    async def make_room(self, outgoing: Outgoing) -> bool:
        """Fold or compact if the request is near a limit. True if the history changed."""
        if self._checkpoints.possible:
            await self._client.served_windows.learn()
        reason = self._limit_near(outgoing)
        if reason and self._folds.make_room():
            return True
        if not reason or self._compactions or not self._checkpoints.possible:
            return False
        self._compactions += 1
        try:
            await self._checkpoints.compact(reason)
        except (ProviderError, NoSummaryError) as error:
            self._recorder.warn(f"Keeping the full history while it still fits. {error}")
            return False
        return True

    async def recover(self, error: ProviderError, outgoing: Outgoing) -> None:
        """Change what the provider objected to, or raise its error."""
        if self._concessions.make(error, outgoing):
            return
        if error.kind not in ("overflow", "too_large"):
            raise error
        if self._folds.make_room():
            return
        if self._compaction_may_help(error, outgoing):
            self._compactions += 1
            await self._checkpoints.compact("the provider's limit was passed", overflowed=True)
        else:
            self._withdraw(error)

    def _limit_near(self, outgoing: Outgoing) -> str | None:
        rules = self._client.rules
        if outgoing.images > rules.max_images:
            return f"the route takes at most {rules.max_images} images"
        if len(outgoing.body) > rules.max_request_bytes:
            return f"the route takes at most {rules.max_request_bytes:,} bytes"
        # The table's window is asked first, so that a short session never loads the price list.
        if _fits(outgoing.tokens, rules.context_window) and not rules.window_path:
            return None
        if _fits(outgoing.tokens, window := self._client.context_window):
            return None
        if self._checkpoints.tokens_from(self._history.accepted) > window:
            return None
        kept = self._client.head_tokens + self._checkpoints.tokens_from(self._history.accepted - 1)
        if outgoing.tokens - kept < window * _WORTH_SUMMARISING:
            return None
        return f"about {outgoing.tokens:,} of the window's {window:,} tokens are used"

    def _compaction_may_help(self, error: ProviderError, outgoing: Outgoing) -> bool:
        accepted = self._history.accepted
        if error.kind == "too_large" and images_in(self._history.turns[accepted:]):
            return False
        new = self._checkpoints.tokens_from(accepted)
        user_spoke = self._recorder.conversation.unanswered_messages > 0
        if new > self._client.context_window or (
            user_spoke and new > outgoing.tokens * _NEARLY_ALL
        ):
            return False
        all_summarised = (
            self._compactions > 0 and accepted <= 2 and self._recorder.conversation.cached is None
        )
        return accepted > 0 and not all_summarised and self._compactions < _MOST_COMPACTIONS

    def _withdraw(self, error: ProviderError) -> None:
        """What was just added can never be sent. Without this the session could not go on."""
        if self._withdrawn:
            raise error
        self._withdrawn = True
        messages = self._recorder.conversation.unanswered_messages
        why = "too long" if error.kind == "overflow" else "too large, or a bad image"
        self._client.declare_break("history_edit", f"the provider refused new input as {why}", 0)
        self._recorder.record(
            Withdrawn(f"Left out: the provider refused it as {why}. Ask for less.")
        )
        if messages or not self._history.accepted:
            gone = plural(messages, "unanswered message")
            fix = f"{gone} left the history, but not the log; send less."
            raise ProviderError(error.kind, f"{error} {fix}") from error


def _fits(tokens: int, window: int) -> bool:
    return tokens <= window - min(window * _RESERVED_SHARE, _MOST_RESERVED)
