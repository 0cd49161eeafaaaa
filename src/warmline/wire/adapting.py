"""Adapts a request to what its route cannot take, before it is encoded.

Each turn is adapted by itself and by frozen capabilities alone, so the prefix stays stable. The log
keeps the original: an image that one model cannot see is there for the next.
"""

import re

from msgspec.structs import replace

from warmline.wire.messages import (
    AssistantTurn,
    Image,
    Json,
    Text,
    ToolCall,
    ToolSpec,
    Turn,
    UserTurn,
)
from warmline.wire.prompt import digest
from warmline.wire.request import Request

_NO_IMAGE = "[An image is left out here: this model cannot see images.]"


def adapted(request: Request) -> Request:
    capabilities, head, turns = request.capabilities, request.head, request.turns
    if not capabilities.vision:
        turns = [_without_images(turn) for turn in turns]
    if capabilities.text_only_errors:
        turns = [_with_text_only_errors(turn) for turn in turns]
    if capabilities.strict_turns:
        turns = [_with_short_ids(turn) for turn in turns]
    if capabilities.needs_properties:
        head = replace(head, tools=tuple(map(_without_open_objects, head.tools)))
    return replace(request, head=head, turns=turns)


def _without_images(turn: Turn) -> Turn:
    if isinstance(turn, AssistantTurn):
        return turn
    results = (
        replace(each, text=f"{each.text}\n{_NO_IMAGE}", images=()) if each.images else each
        for each in turn.results
    )
    content = (Text(_NO_IMAGE) if isinstance(part, Image) else part for part in turn.content)
    return replace(turn, results=tuple(results), content=tuple(content))


def _with_text_only_errors(turn: Turn) -> Turn:
    """The images of a failed result follow the results, as the user's."""
    if isinstance(turn, AssistantTurn):
        return turn
    moved = [image for each in turn.results if each.is_error for image in each.images]
    if not moved:
        return turn
    results = (replace(each, images=()) if each.is_error else each for each in turn.results)
    return replace(turn, results=tuple(results), content=(*moved, *turn.content))


def _with_short_ids(turn: Turn) -> Turn:
    if isinstance(turn, UserTurn):
        results = (replace(each, call_id=_short_id(each.call_id)) for each in turn.results)
        return replace(turn, results=tuple(results))
    parts = (replace(p, id=_short_id(p.id)) if isinstance(p, ToolCall) else p for p in turn.parts)
    return AssistantTurn(tuple(parts))


def _short_id(call_id: str) -> str:
    return call_id if re.fullmatch("[A-Za-z0-9]{9}", call_id) else digest(call_id.encode())[:9]


def _without_open_objects(tool: ToolSpec) -> ToolSpec:
    """An argument that may be any object is declared as JSON text, which `use` takes as well."""

    def closed(schema: Json) -> Json:
        is_open = schema.get("type") == "object" and not schema.get("properties")
        return {"type": "string", "description": "A JSON object, as text."} if is_open else schema

    if not (properties := tool.parameters.get("properties")):
        return tool
    closed_properties = {name: closed(schema) for name, schema in properties.items()}
    return replace(tool, parameters=tool.parameters | {"properties": closed_properties})
