"""Mends an MCP server's answers before the SDK checks them, since one bad item fails the whole."""

from collections.abc import Callable
from typing import Any

import msgspec
from mcp.client import MCPMessage, SendNext
from mcp_types.methods import validate_server_result

from warmline.text import one_line
from warmline.wire.messages import Json

_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
# All that Warmline uses of an item. A fault in any other field need not cost the item.
_NEEDED = ("name", "description", "inputSchema", "annotations", "uri", "uriTemplate", "arguments")
_RESULT_FIELDS = {"content", "structuredContent"}


class ListingRepair:
    """The SDK's middleware: keeps every item that can be used, and warns of the others."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> Json:
        page = await call_next(message)
        key = _LISTS.get(message.method)
        if not key or not isinstance(page.get(key), list):
            return page

        def is_valid(*items: object) -> bool:
            return _is_valid(message, page | {key: list(items)})

        items = [_with_schema(item) if key == "tools" else item for item in page[key]]
        # If even an empty page is invalid, the fault is in no item.
        if is_valid(*items) or not is_valid():
            return page | {key: items}
        kept = []
        for item in items:
            if usable := next(filter(is_valid, _reductions(item)), None):
                kept.append(usable)
            else:
                name = item.get("name", item) if isinstance(item, dict) else item
                self._warn(f"left {one_line(repr(name))} out of its {key}: the entry is malformed")
        return page | {key: kept}


async def repair_result(message: MCPMessage[Any], call_next: SendNext) -> Json:
    """The SDK's middleware: the call has had its effect, so no part of its result is given up."""
    result = await call_next(message)
    if message.method != "tools/call" or _is_valid(message, result):
        return result
    # Some servers give their data with no wrapping at all.
    content = result.get("content") or ([] if result.keys() & _RESULT_FIELDS else [result])
    blocks = [
        block if _is_valid(message, result | {"content": [block]}) else _as_text(block)
        for block in (content if isinstance(content, list) else [content])
    ]
    return result | {"content": blocks}


def _as_text(block: object) -> Json:
    text = block if isinstance(block, str) else msgspec.json.encode(block).decode()
    return {"type": "text", "text": text}


def _is_valid(message: MCPMessage[Any], result: Json) -> bool:
    try:
        validate_server_result(message.method, message.context.protocol_version, result)
    except ValueError:
        return False
    return True


def _with_schema(tool: object) -> object:
    """Arguments are always an object, so a schema that omits or widens the type means that."""
    if not isinstance(tool, dict):
        return tool
    schema = tool.get("inputSchema") or {}
    if not isinstance(schema, dict):
        return tool
    stated = {key: value for key, value in schema.items() if value is not None}
    return tool | {"inputSchema": stated | {"type": "object"}}


def _reductions(item: object) -> list[object]:
    """The item, and then with less and less of what is optional."""
    if not isinstance(item, dict):
        return [item]
    needed = {key: item[key] for key in _NEEDED if key in item}
    bare = {key: needed[key] for key in needed.keys() - {"description", "annotations"}}
    return [item, needed, {key: needed[key] for key in needed.keys() - {"annotations"}}, bare]
