"""What fills the context window, by tier and by tool."""

from collections import Counter

import msgspec

from warmline.session.conversation import Conversation
from warmline.wire.messages import AssistantTurn, NoteText, Reasoning, Text
from warmline.wire.prompt import IMAGE_SIZE


def window_shares(conversation: Conversation) -> dict[str, float]:
    """Each part's share of the prompt, estimated from its characters."""
    head = conversation.head
    sizes: Counter[str] = Counter()
    tools: dict[str, str] = {}
    for turn in conversation.history.turns:
        if isinstance(turn, AssistantTurn):
            tools = {call.id: f"Tool: {call.name}" for call in turn.calls}
            sizes["Replies"] += len(turn.text)
            for call in turn.calls:
                sizes[tools[call.id]] += len(call.arguments)
            for part in turn.parts:
                sizes["Reasoning"] += len(str(part.native)) if isinstance(part, Reasoning) else 0
            continue
        for result in turn.results:
            sizes[tools[result.call_id]] += len(result.text) + IMAGE_SIZE * len(result.images)
        for piece in turn.content:
            name = "Notes" if _is_note(piece) else "Your messages"
            sizes[name] += len(piece.text) if isinstance(piece, Text | NoteText) else IMAGE_SIZE
    parts = {
        "Stable tier": len(msgspec.json.encode(head.tools)) + len(head.system),
        "Project tier": len(head.project),
        **{name: size for name, size in sizes.most_common() if size},
    }
    return {name: size / sum(parts.values()) for name, size in parts.items()}


def _is_note(piece: object) -> bool:
    return isinstance(piece, NoteText) or (
        isinstance(piece, Text) and piece.text.startswith("<note ")
    )
