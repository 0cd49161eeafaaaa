"""Turns what an MCP server returns into text and images for the model."""

import base64
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from mcp import types

from warmline.tools.base import ToolError, ToolOutcome
from warmline.tools.images import as_image
from warmline.wire.messages import Image

_MOST_IMAGES = 4

_Contents = types.TextResourceContents | types.BlobResourceContents


def tool_result(result: types.CallToolResult) -> ToolOutcome:
    parts = [_part(block) for block in result.content]
    data = result.structured_content
    if data is not None and not _is_repeated(data, [p for p in parts if isinstance(p, str)]):
        parts.append(msgspec.json.encode(data).decode())
    return _outcome(parts, is_error=result.is_error)


def resource_result(result: types.ReadResourceResult) -> ToolOutcome:
    several = len(result.contents) > 1
    return _outcome(_contents(each, titled=several) for each in result.contents)


def prompt_result(result: types.GetPromptResult) -> ToolOutcome:
    """Join a prompt's messages into one, naming the speakers if the user is not the only one."""
    is_dialogue = any(message.role != "user" for message in result.messages)
    parts: list[str | Image] = []
    for message in result.messages:
        parts += [f"[{message.role}]"] if is_dialogue else []
        parts.append(_part(message.content))
    return _outcome(parts)


def _is_repeated(data: object, texts: list[str]) -> bool:
    """Whether the text already holds the structured data, as the protocol recommends."""
    values: list[object] = []
    for text in texts:
        values.append(text)
        with suppress(ValueError, RecursionError):
            values[-1] = msgspec.json.decode(text)
    forms = [*texts, *values, texts, values]
    # The Python SDK wraps any result that is not an object.
    return bool(texts) and any(data in (form, {"result": form}) for form in forms)


def _outcome(parts: Iterable[str | Image], *, is_error: bool = False) -> ToolOutcome:
    parts = list(parts)
    texts = [part for part in parts if isinstance(part, str)]
    images = [part for part in parts if isinstance(part, Image)]
    if len(images) > _MOST_IMAGES:
        texts.append(f"[Only the first {_MOST_IMAGES} of {len(images)} images are shown.]")
    return ToolOutcome("\n".join(texts), is_error, tuple(images[:_MOST_IMAGES]))


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return _image(block.data, otherwise="[An image of an unknown type.]")
        case types.EmbeddedResource():
            return _contents(block.resource, titled=True)
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}]"
        case _:
            return f"[Content of the type {block.type}, which cannot be shown.]"


def _contents(resource: _Contents, *, titled: bool) -> str | Image:
    if isinstance(resource, types.TextResourceContents):
        return f"{resource.uri}:\n{resource.text}" if titled else resource.text
    kind = resource.mime_type or "binary data"
    return _image(resource.blob, otherwise=f"[{resource.uri} is {kind}, which cannot be shown.]")


def _image(data: str, otherwise: str) -> str | Image:
    try:
        return as_image(base64.b64decode(data)) or otherwise
    except (ToolError, ValueError) as error:
        return f"[An image was left out: {error}]"
