"""Translates the agent's events into the protocol's updates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from acp import schema

from warmline.admission.screen import rendered
from warmline.diffs import file_diffs
from warmline.session import events
from warmline.session.live import AnyEvent, Notice, SubagentEvent, ToolOutput
from warmline.session.transcript import fenced, user_text
from warmline.text import one_line
from warmline.tools.display import subject_of
from warmline.tools.traits import traits_of
from warmline.wire.messages import AssistantTurn, Delta, ToolCall

# Of a running command. Each update replaces the last, and the result has the whole output.
_LIVE_CHARACTERS = 4000


def updates_for(event: AnyEvent, workspace: Path, *, replaying: bool = False) -> Iterator[Any]:
    """The updates for one event. Messages and whole replies are sent only in a replay."""
    match event:
        case Delta(kind="text"):
            yield said(event.text)
        case Delta(kind="reasoning"):
            yield schema.AgentThoughtChunk(content=schema.TextContentBlock(text=event.text))
        case Notice():
            yield remark(event.text)
        case events.Break():
            yield remark(event.sentence)
        case events.UserMessage() if replaying:
            yield schema.UserMessageChunk(content=schema.TextContentBlock(text=user_text(event)))
        case events.Replied(purpose="step") if replaying:
            if text := AssistantTurn(event.parts).text:
                yield said(text)
        case events.ToolFinished(todos=tuple() as todos):
            entries = [
                schema.PlanEntry(content=item.text, priority="medium", status=item.status)
                for item in todos
            ]
            yield schema.AgentPlanUpdate(entries=entries)
    yield from _call_updates(event, workspace, None)


def said(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def remark(text: str) -> schema.AgentMessageChunk:
    """Warmline's own words, set apart from the model's."""
    return said(f"\n\n> {one_line(text, 2000)}\n\n")


def titled(subagent: str | None, title: str) -> str:
    return one_line(f"{subagent} subagent: {title}" if subagent else title, 200)


def verbatim(text: str) -> Any:
    """Text in a code fence, since Markdown would eat a command's stars and tags."""
    block = schema.TextContentBlock(text=fenced(text.rstrip()))
    return schema.ContentToolCallContent(content=block)


def changes(workspace: Path, diff: str) -> list[Any]:
    """Each hunk of a unified diff, as the text before and after."""
    hunks = [
        (name, hunk.split("\n")[1:])
        for name, file in file_diffs(diff)
        for hunk in file.split("\n@@ ")
    ]
    return [
        schema.FileEditToolCallContent(
            path=str(workspace / name),
            old_text="".join(f"{line[1:]}\n" for line in lines if line[:1] != "+") or None,
            new_text="".join(f"{line[1:]}\n" for line in lines if line[:1] != "-"),
        )
        for name, lines in hunks
    ]


def _call_updates(event: AnyEvent, workspace: Path, subagent: str | None) -> Iterator[Any]:
    """Updates on tool calls. A subagent's too: permission requests name them."""
    match event:
        case SubagentEvent(event=Notice(level="warning") as warning):
            yield remark(warning.text)
        case SubagentEvent():
            yield from _call_updates(event.event, workspace, event.role)
        case events.Replied(purpose="step"):
            for call in AssistantTurn(event.parts).calls:
                yield _announcement(call, workspace, subagent)
        case events.ToolStarted():
            title = titled(subagent, f"{event.name} {event.subject}")
            yield schema.ToolCallProgress(
                tool_call_id=event.call_id, title=title, status="in_progress"
            )
        case ToolOutput() if latest := rendered(event.text[-_LIVE_CHARACTERS:]).strip("\n"):
            yield schema.ToolCallProgress(tool_call_id=event.call_id, content=[verbatim(latest)])
        case events.ToolFinished(result=result):
            # After a diff, the text has what the edit reported and its `then` printed.
            yield schema.ToolCallProgress(
                tool_call_id=result.call_id,
                status="failed" if result.is_error else "completed",
                content=[*changes(workspace, event.diff or ""), verbatim(event.full_text)],
            )


def _announcement(call: ToolCall, workspace: Path, subagent: str | None) -> schema.ToolCallStart:
    kind, subject = traits_of(call.name).kind, subject_of(call)
    file = schema.ToolCallLocation(path=str(workspace / subject))
    return schema.ToolCallStart(
        tool_call_id=call.id,
        title=titled(subagent, f"{call.name} {subject}"),
        kind=kind,
        status="pending",
        locations=[file] if subject and kind in ("read", "edit") else None,
        raw_input=msgspec.json.decode(call.arguments),
    )
