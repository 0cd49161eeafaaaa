"""Makes a reply fit to be sent back, once, before it is logged."""

import msgspec
from msgspec.structs import replace

from warmline.wire.messages import Json, Reasoning, Reply, ReplyPart, Text, ToolCall

EMPTY_REPLY = "(The reply was empty.)"
_REFUSAL = "(The model declined to answer.)"


def settled_parts(reply: Reply, turn_index: int) -> tuple[ReplyPart, ...]:
    """An ordinary reply comes through untouched. A provider rejects each thing that is mended."""
    parts: list[ReplyPart] = []
    for part in reply.parts:
        if isinstance(part, ToolCall):
            if reply.stop != "refusal":
                parts.append(_settled_call(part, parts, turn_index))
        elif isinstance(part, Reasoning) or part.text:
            parts.append(part)
    # Reasoning that leads to nothing was cut short, and may lack its signature.
    while parts and _says_nothing(parts[-1]):
        parts.pop()
    return tuple(parts) or (Text(_REFUSAL if reply.stop == "refusal" else EMPTY_REPLY),)


def _says_nothing(part: ReplyPart) -> bool:
    return isinstance(part, Reasoning) or (isinstance(part, Text) and not part.text.strip())


def _settled_call(call: ToolCall, earlier: list[ReplyPart], turn_index: int) -> ToolCall:
    taken = {part.id for part in earlier if isinstance(part, ToolCall)}
    if not call.id or call.id in taken:
        call = replace(call, id=f"call_{turn_index}_{len(taken)}")
    if not call.name:
        call = replace(call, name="unnamed")
    try:
        msgspec.json.decode(call.arguments, type=Json)
    except (msgspec.DecodeError, RecursionError):
        return replace(call, arguments="{}", malformed=call.arguments.strip() or None)
    return call
