"""The images and ids in a conversation's turns, found without going over old turns again."""

from collections.abc import Sequence

from warmline.session.history import images_in
from warmline.wire.messages import AssistantTurn, Image, ReplyPart, Turn


class TurnIndex:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.images: list[Image] = []
        self.call_ids: set[str] = set()
        self.item_ids: set[str] = set()
        """Those that the provider gave to the parts of its replies."""

    def of(self, turns: Sequence[Turn]) -> "TurnIndex":
        """Brings itself up to date, and starts again if an earlier turn has changed."""
        if list(turns[: len(self.turns)]) != self.turns:
            self.turns, self.images, self.call_ids, self.item_ids = [], [], set(), set()
        added = turns[len(self.turns) :]
        self.turns += added
        self.images += images_in(added)
        for turn in added:
            if isinstance(turn, AssistantTurn):
                self.call_ids.update(call.id for call in turn.calls)
                self.item_ids.update(map(item_id, turn.parts))
        return self


def item_id(part: ReplyPart) -> str:
    return str((part.native or {}).get("id") or "")
