"""The `todo` built-in. The list is logged with each result, for front ends to show."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from warmline.session.events import TodoItem
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolOutcome, tool_spec
from warmline.wire.messages import Json
from warmline.wire.prompt import digest

_MOST_ITEMS = 100
_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}


class _Arguments(Struct, forbid_unknown_fields=True):
    items: Annotated[tuple[TodoItem, ...], Meta(max_length=_MOST_ITEMS)]


class Todo:
    spec = tool_spec(
        "todo",
        "Show the user your plan for long work: items of {text, status}. "
        "Each call replaces the whole list.",
        required=1,
        items={
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"text": {"type": "string"}, "status": {"enum": list(_MARKS)}},
                "required": ["text"],
            },
        },
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        items = parse_arguments(arguments, _Arguments).items
        done = sum(item.status == "completed" for item in items)
        progress = f"{done} of {len(items)} done"

        async def run() -> ToolOutcome:
            # The call itself holds the list, so the result need not repeat it.
            return ToolOutcome(f"Saved: {progress}.", todos=items, admitted=(todo_key(items),))

        return Action("todo", "read", progress, run)


def todo_text(items: Sequence[TodoItem]) -> str:
    return "\n".join(f"{_MARKS[item.status]} {item.text}" for item in items)


def todo_key(items: Sequence[TodoItem]) -> str:
    return f"list todo {digest(todo_text(items).encode())}"
