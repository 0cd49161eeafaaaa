"""The agent's events as the protocol's updates, and the editor's prompts as messages."""

import base64
import binascii
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from acp import schema

from warmline.errors import InputError
from warmline.session import events
from warmline.session.live import AnyEvent, Notice, SubagentEvent
from warmline.session.transcript import user_text
from warmline.text import one_line
from warmline.tools.base import ToolError
from warmline.tools.images import as_image
from warmline.wire.messages import AssistantTurn, Delta, Image, Text, ToolCall

_KINDS: dict[str, Literal["read", "edit", "search", "execute"]] = {
    "read": "read",
    "edit": "edit",
    "write": "edit",
    "glob": "search",
    "grep": "search",
    "shell": "execute",
}


def said(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def updates_for(event: AnyEvent, *, replaying: bool = False) -> Iterator[Any]:
    """Live, text comes as it streams and the editor already shows the user's message."""
    match event:
        case Delta(kind="text"):
            yield said(event.text)
        case Delta(kind="reasoning"):
            yield schema.AgentThoughtChunk(content=schema.TextContentBlock(text=event.text))
        case Notice() | SubagentEvent(event=Notice(level="warning")):
            notice = event.event if isinstance(event, SubagentEvent) else event
            assert isinstance(notice, Notice)
            yield said(f"\n\n> {notice.text}\n\n")
        case events.UserMessage() if replaying:
            yield schema.UserMessageChunk(content=schema.TextContentBlock(text=user_text(event)))
        case events.Replied(purpose="step"):
            reply = AssistantTurn(event.parts)
            if replaying and reply.text:
                yield said(reply.text)
            yield from map(_announcement, reply.calls)
        case events.ToolStarted():
            title = one_line(f"{event.name} {event.subject}", 200)
            yield schema.ToolCallProgress(
                tool_call_id=event.call_id, title=title, status="in_progress"
            )
        case events.ToolFinished():
            result = event.result
            shown = (
                changes(event.view.path, event.diff)
                if event.view and event.diff
                else [plain(result.text)]
            )
            status: Literal["failed", "completed"] = "failed" if result.is_error else "completed"
            yield schema.ToolCallProgress(tool_call_id=result.call_id, status=status, content=shown)
            if event.todos is not None:
                entries = [
                    schema.PlanEntry(content=i.text, priority="medium", status=i.status)
                    for i in event.todos
                ]
                yield schema.AgentPlanUpdate(entries=entries)


def plain(text: str) -> Any:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))


def changes(path: str | Path, diff: str) -> list[Any]:
    """Each hunk of a unified diff, as the text before and after."""
    hunks = [hunk.split("\n")[1:] for hunk in diff.split("\n@@ ")[1:]]
    return [
        schema.FileEditToolCallContent(
            path=str(path),
            old_text="".join(f"{line[1:]}\n" for line in lines if line[:1] != "+") or None,
            new_text="".join(f"{line[1:]}\n" for line in lines if line[:1] != "-"),
        )
        for lines in hunks
    ]


def message_of(blocks: Sequence[Any]) -> list[Text | Image]:
    parts = [part for part in map(_part, blocks) if isinstance(part, Image) or part.text.strip()]
    if not parts:
        raise InputError("The prompt is empty.")
    return parts


def _announcement(call: ToolCall) -> schema.ToolCallStart:
    return schema.ToolCallStart(
        tool_call_id=call.id,
        title=call.name,
        kind=_KINDS.get(call.name, "other"),
        status="pending",
        raw_input=msgspec.json.decode(call.arguments),
    )


def _part(block: Any) -> Text | Image:
    match block:
        case schema.TextContentBlock():
            return Text(block.text)
        case schema.ResourceContentBlock():
            return Text(f"[{block.name}]({block.uri})")
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as file):
            return Text(f'<file path="{file.uri}">\n{file.text}\n</file>')
        case schema.ImageContentBlock():
            try:
                if image := as_image(base64.b64decode(block.data)):
                    return image
            except (binascii.Error, ToolError) as error:
                raise InputError(f"The image cannot be attached: {error}") from error
    raise InputError("Only text, and PNG, JPEG, GIF or WebP images, can be attached.")
