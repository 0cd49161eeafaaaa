"""The content blocks of Claude Code and pi, which both follow Anthropic's API."""

from typing import Any, TypeAlias

from msgspec import Struct

from warmline.profiler.replay.content.readers.tools import recorded_call
from warmline.profiler.replay.content.readers.tree import StepTree
from warmline.profiler.replay.content.recording import RecordedStep


class Block(Struct):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    arguments: Any = None
    tool_use_id: str | None = None
    is_error: bool | None = None
    content: "Content" = None


Content: TypeAlias = list[Block | str | None] | str | dict[str, Any] | None


def blocks_in(content: Content) -> list[Block]:
    items = content if isinstance(content, list) else [content]
    return [
        Block("text", each) if isinstance(each, str) else each
        for each in items
        if isinstance(each, str | Block)
    ]


def text_in(content: Content) -> str:
    return "\n".join(block.text for block in blocks_in(content) if block.text)


def images_in(content: Content) -> int:
    return sum(block.type in ("image", "input_image") for block in blocks_in(content))


def add_reply(tree: StepTree, step: RecordedStep, content: Content) -> None:
    for block in blocks_in(content):
        match block.type:
            case "text":
                step.text = joined(step.text, block.text)
            case "thinking" | "redacted_thinking":
                step.reasoning = joined(step.reasoning, block.thinking)
                step.hides_reasoning |= not block.thinking
            case "tool_use" | "toolCall":
                call = recorded_call(block.name, block.input or block.arguments or {})
                tree.add_call(step, block.id, call)


def joined(earlier: str, later: str | None) -> str:
    return "\n".join(filter(None, (earlier, later)))
