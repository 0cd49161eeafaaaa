"""Normalises a reply once, before it is logged, so that the server takes it back as history.

An ordinary reply comes through untouched. Some provider refuses each thing that is changed here.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from msgspec.structs import replace

from warmline.agent.model.turn_index import TurnIndex, item_id
from warmline.cache.rules import Rules
from warmline.wire.messages import (
    AssistantTurn,
    Json,
    Reasoning,
    Reply,
    ReplyPart,
    Text,
    ToolCall,
    is_json_object,
    legal_name,
)

EMPTY_REPLY = "(The reply was empty.)"
_FILLER = "(…)"
_REFUSAL = "(The model declined to answer.)"


def is_empty(reply: Reply) -> bool:
    """The model ended by itself, with neither a word nor a call."""
    return reply.stop == "end" and not AssistantTurn(reply.parts).text.strip()


def normalised_parts(reply: Reply, earlier: TurnIndex, rules: Rules) -> tuple[ReplyPart, ...]:
    call_ids: set[str] = set()
    new_ids = (f"call_{len(earlier.turns)}_{number}" for number in count())
    parts: list[ReplyPart] = []
    for part in _replayable(reply.parts, earlier.item_ids, rules):
        if isinstance(part, ToolCall) and reply.stop != "refusal":
            call_id = part.id
            while (
                call_id in call_ids
                or call_id in earlier.call_ids
                or not _is_legal_id(call_id, rules)
            ):
                call_id = next(new_ids)
            call_ids.add(call_id)
            parts.append(
                _with_legal_arguments(replace(part, id=call_id, name=legal_name(part.name)))
            )
        elif isinstance(part, Reasoning) or (isinstance(part, Text) and part.text.strip()):
            parts.append(part)
        elif isinstance(part, Text) and item_id(part) and parts and item_id(parts[-1]):
            # OpenAI refuses reasoning without the very item that followed it.
            parts.append(replace(part, text=_FILLER))
    # Reasoning that leads to nothing was cut short, and may lack its signature.
    while parts and _says_nothing(parts[-1]):
        parts.pop()
    return tuple(parts) or (Text(_REFUSAL if reply.stop == "refusal" else EMPTY_REPLY),)


def _replayable(parts: Sequence[ReplyPart], taken: set[str], rules: Rules) -> Iterator[ReplyPart]:
    """Without reasoning that cannot go back. Items' ids tie them to it, so those go with it."""
    ids = list(filter(None, map(item_id, parts)))
    repeats = len(set(ids) - taken) < len(ids)
    if not repeats and not any(_is_unverifiable(part, rules) for part in parts):
        yield from parts
        return
    for part in parts:
        if isinstance(part, Reasoning):
            if not (item_id(part) or _is_unverifiable(part, rules)):
                yield part
        else:
            native = {key: value for key, value in (part.native or {}).items() if key != "id"}
            yield replace(part, native=native or None)


def _is_unverifiable(part: ReplyPart, rules: Rules) -> bool:
    """A gateway has left out what the provider needs to take this reasoning back."""
    native: Json = part.native if isinstance(part, Reasoning) else {}
    if native.get("type") == "reasoning":
        return not (native.get("encrypted_content") or native.get("content"))
    return (
        native.get("type") == "thinking" and rules.signs_reasoning and not native.get("signature")
    )


def _is_legal_id(call_id: str, rules: Rules) -> bool:
    is_own = rules.call_id_pattern and re.fullmatch(rules.call_id_pattern, call_id)
    return bool(is_own) or call_id == legal_name(call_id)


def _with_legal_arguments(call: ToolCall) -> ToolCall:
    if is_json_object(call.arguments):
        return call
    return replace(call, arguments="{}", malformed=call.arguments.strip() or None)


def _says_nothing(part: ReplyPart) -> bool:
    return isinstance(part, Reasoning) or (isinstance(part, Text) and part.text == _FILLER)
