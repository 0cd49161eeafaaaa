"""The fold: old steps become one line a call, and what the user and the model said stays."""

from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile

import msgspec

from warmline.admission.fold_text import fold_content, loaded_keys, staying_characters
from warmline.cache.folding import FoldEstimate
from warmline.session.conversation import Conversation
from warmline.session.events import Folded, ToolFinished
from warmline.session.history import Addition, images_in, points_before
from warmline.wire.messages import AssistantTurn, Reasoning, Turn, UserTurn
from warmline.wire.prompt import IMAGE_SIZE

KEPT_STEPS = 5


class FoldWriter:
    """Estimates and writes the folds of one conversation. It changes nothing itself."""

    def __init__(
        self, conversation: Conversation, workspace: str, tokens_in: Callable[[int], int]
    ) -> None:
        self._conversation = conversation
        self._history = conversation.history
        self._workspace = workspace
        self._tokens_in = tokens_in
        self._totals = _Totals(self._history.additions)

    def estimate(self) -> FoldEstimate:
        """Cheap enough for every step: each turn is measured once."""
        covers = self._covers()
        if covers <= 1:
            return FoldEstimate()
        totals = self._totals_before(covers)
        kept = self._history.turns[covers:]
        removed = max(totals.removable + self._lost_reasoning(kept) - self._regained(covers), 0)
        rewritten = totals.size + sum(map(_size, kept)) - removed
        return FoldEstimate(*map(self._tokens_in, (removed, rewritten, totals.carried)))

    def write(self) -> Folded | None:
        """None where no step is old enough, or the history would be no shorter."""
        covers, history = self._covers(), self._history
        if covers <= 1:
            return None
        folded = [each for each in history.additions if each.turn < covers]
        content = fold_content(history, folded, covers, self._workspace)
        standing = UserTurn(content=(*history.standing_text(), *content))
        removed = (
            sum(map(_size, history.turns[:covers]))
            + self._lost_reasoning(history.turns[covers:])
            - self._regained(covers)
            - _size(standing)
        )
        calls = sum(isinstance(each.event, ToolFinished) for each in folded)
        keys = tuple(key for each in folded for key in loaded_keys(each))
        return (
            Folded(content, covers, calls, self._tokens_in(removed), keys) if removed > 0 else None
        )

    def _covers(self) -> int:
        """The number of turns before the first reply that is kept."""
        return self._history.accepted + 1 - 2 * KEPT_STEPS

    def _lost_reasoning(self, kept: list[Turn]) -> int:
        if not self._conversation.route.capabilities.binds_reasoning:
            return 0
        parts = (part for turn in kept if isinstance(turn, AssistantTurn) for part in turn.parts)
        return sum(len(msgspec.json.encode(part)) for part in parts if isinstance(part, Reasoning))

    def _regained(self, covers: int) -> int:
        """Characters that kept results get back, as the text behind their pointers goes."""
        kept = takewhile(lambda each: each.turn >= covers, reversed(self._history.additions))
        encode = msgspec.json.encode
        return sum(
            len(encode(each.event.full_text)) - len(encode(each.event.result.text))
            for each in kept
            if isinstance(each.event, ToolFinished) and points_before(each.event, each.turn, covers)
        )

    def _totals_before(self, covers: int) -> "_Totals":
        history, totals = self._history, self._totals
        if totals.additions is not history.additions:
            totals = self._totals = _Totals(history.additions)
        staying: defaultdict[int, int] = defaultdict(int)
        for addition in reversed(history.additions):
            if addition.turn < totals.turns:
                break
            if addition.turn < covers:
                staying[addition.turn] += staying_characters(history, addition)
        for index in range(totals.turns, covers):
            turn = history.turns[index]
            size = _size(turn)
            stays = len(turn.text) if isinstance(turn, AssistantTurn) else staying[index]
            totals.size += size
            totals.removable += max(size - stays, 0) if index else 0
            # A step grows old with each request, so this is the sum over those requests.
            totals.carried += totals.removable if isinstance(turn, UserTurn) else 0
        totals.turns = max(totals.turns, covers)
        return totals


class _Totals:
    """Characters of the turns that are old enough to fold, summed as far as `turns`."""

    def __init__(self, additions: list[Addition]) -> None:
        self.additions = additions
        self.turns = self.size = self.removable = self.carried = 0


def _size(turn: Turn) -> int:
    images = images_in([turn])
    return len(msgspec.json.encode(turn)) + sum(IMAGE_SIZE - len(image.data) for image in images)
