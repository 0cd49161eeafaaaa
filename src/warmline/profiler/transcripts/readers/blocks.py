"""Content blocks, in the shape that most agents have borrowed from Anthropic's API."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from msgspec import Raw, Struct, json

from warmline.profiler.transcripts.content import PROMPT, REASONING, TEXT, Additions, size_of
from warmline.wire.prompt import IMAGE_SIZE

_EMPTY = Raw(b"")


class StoredBlock(Struct, gc=False):
    """Texts stay undecoded, since only their sizes are needed."""

    type: Any = None
    id: Any = None
    name: Any = None
    input: Raw = _EMPTY
    arguments: Raw = _EMPTY
    text: Raw = _EMPTY
    thinking: Raw = _EMPTY
    tool_use_id: Any = None
    content: Raw = _EMPTY


Content: TypeAlias = list[StoredBlock | str | None] | str | None


def blocks_of(content: Content) -> Iterable[StoredBlock]:
    return [each for each in content if type(each) is StoredBlock] if type(content) is list else ()


def add_reply(additions: Additions, content: Content) -> str | None:
    """Returns the name of the last tool that it calls."""
    tool = None
    for block in content or ():
        if type(block) is not StoredBlock:
            continue
        if block.type == "text":
            additions.written.append((TEXT, len(block.text)))
        elif block.type in ("tool_use", "toolCall", "tool-call"):
            tool = str(block.name)
            additions.call(str(block.id), tool, block.input or block.arguments)
        elif block.type in ("thinking", "redacted_thinking", "reasoning"):
            additions.written.append((REASONING, len(block.thinking or block.text)))
    return tool


def add_input(additions: Additions, content: Content) -> bool:
    """Returns whether it holds the result of a tool."""
    has_result, size = False, len(content) if isinstance(content, str) else 0
    for block in blocks_of(content):
        if block.type == "tool_result":
            additions.result(str(block.tool_use_id), size_of(block.content))
            has_result = True
        size += IMAGE_SIZE if block.type == "image" else len(block.text)
    if size:
        additions.given.append((PROMPT, size))
    return has_result


def text_size(content: Content) -> int:
    if isinstance(content, str):
        return len(content)
    return sum(
        IMAGE_SIZE if each.type == "image" else len(each.text) for each in blocks_of(content)
    )


def first_text(content: Content) -> str | None:
    if isinstance(content, str):
        return content
    text = next((block.text for block in blocks_of(content) if block.text), None)
    try:
        return json.decode(text, type=str) if text else None
    except ValueError:
        return None
