"""Gemini CLI: a message is written again whenever it changes, and the last version holds."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct, field

from warmline.cache.model_names import resolve_model
from warmline.cache.waits import WaitKind
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread
from warmline.profiler.transcripts.content import (
    PROMPT,
    REASONING,
    TEXT,
    Additions,
)
from warmline.profiler.transcripts.source import Count, Source
from warmline.wire.messages import Json
from warmline.wire.usage import inclusive_usage

AGENT = "gemini-cli"


class _Tokens(Struct):
    input: Count = None
    cached: Count = None
    output: Count = None
    thoughts: Count = None
    tool: Count = None


class _ToolCall(Struct):
    name: Any = None
    args: Raw = Raw(b"")
    result: Raw = Raw(b"")


class _Record(Struct, rename="camel"):
    """A header, a message or an update. Up to 0.38 a session was one header with `messages`."""

    session_id: str | None = None
    kind: str | None = None
    id: str | None = None
    type: str | None = None
    timestamp: str | None = None
    model: str | None = None
    content: Any = None
    tokens: _Tokens | None = None
    tool_calls: list[_ToolCall] | None = None
    messages: "list[_Record] | None" = None
    update: "_Record | None" = field(name="$set", default=None)
    rewind: str | None = field(name="$rewindTo", default=None)


def recognises(record: Json) -> bool:
    return record.keys() >= {"sessionId", "projectHash"} or record.get("type") == "gemini"


def read(source: Source) -> Iterator[BilledCall]:
    path = source.shown
    records = source.document(_Record) if source.spans_lines else source.records(_Record)
    project = _project(source)
    thread = Thread(AGENT, project, path.stem)
    messages: dict[str, _Record] = {}
    rewound: set[int] = set()
    for record in records:
        if record.session_id:
            role = "subagent" if record.kind == "subagent" else "main"
            thread = Thread(AGENT, project, record.session_id, role)
        if record.rewind:
            rewound.add(len(messages))
        for message in (record, *((record.update or record).messages or ())):
            if message.id and (message.tokens or message.id not in messages):
                messages[message.id] = message
    awaited: WaitKind | None = None
    change, additions = None, Additions()
    for position, (key, message) in enumerate(messages.items()):
        if position in rewound:
            change = Cause("history_edit", "the session was rewound")
        if message.type == "user":
            awaited = "user"
            source.title(thread.session, _text(message.content))
            additions.given.append((PROMPT, len(str(_text(message.content) or ""))))
        elif message.type == "gemini" and (call := _call(source, key, thread, message)):
            call.awaited, call.change = awaited, change
            call.added, awaited, change = additions.take(), "tool", None
            _add_reply(additions, message)
            yield call


def _add_reply(additions: Additions, message: _Record) -> None:
    additions.written.append((TEXT, len(str(_text(message.content) or ""))))
    if message.tokens and message.tokens.thoughts:
        additions.written.append((REASONING, 0))
    for call in message.tool_calls or ():
        additions.call(None, call.name, call.args)
        additions.result(None, len(call.result))


def _project(source: Source) -> str:
    """Its path, where recent versions have noted it beside the chats; or else its short name."""
    folder = next((up.parent for up in source.shown.parents if up.name == "chats"), None)
    if folder is None:
        return ""
    note = folder / ".project_root"
    return (note.read_text(errors="replace").strip() if note.is_file() else "") or folder.name


def _call(source: Source, key: str, thread: Thread, message: _Record) -> BilledCall | None:
    tokens = message.tokens
    if tokens is None or not tokens.input:
        source.skip("nothing billed")
        return None
    usage = inclusive_usage(
        tokens.input + (tokens.tool or 0),
        (tokens.output or 0) + (tokens.thoughts or 0),
        read=tokens.cached,
        written=None,
    )
    at = source.time(message.timestamp)
    model = resolve_model(message.model)
    return BilledCall(f"{key}{message.timestamp}", at, thread, model, usage) if at else None


def _text(content: Any) -> object:
    first = content[0] if isinstance(content, list) and content else content
    return first.get("text") if isinstance(first, dict) else first
