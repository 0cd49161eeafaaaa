"""deepseek-harness: an event log, in many zstd frames, that holds the tools and system prompt."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from warmline.cache.model_names import resolve_model
from warmline.cache.waits import WaitKind
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread, awaited_tool
from warmline.profiler.transcripts.content import PROMPT, REASONING, TEXT, Additions
from warmline.profiler.transcripts.shapes import Shape, digests, first_change, named_digests
from warmline.profiler.transcripts.source import Count, Source, seconds
from warmline.wire.messages import Json
from warmline.wire.usage import Usage

AGENT = "deepseek-harness"


class _Counts(Struct, rename="camel"):
    input_tokens: Count = None
    cache_write_tokens: Count = None
    cache_read_tokens: Count = None
    output_tokens: Count = None


class _Origin(Struct):
    provider: str | None = None
    model: str | None = None
    call_id: Any = field(name="callId", default=None)


class _Message(Struct):
    id: str | None = None
    call_id: Any = field(name="toolCallId", default=None)
    content: Any = None
    source: _Origin = field(default_factory=_Origin)


class _Header(Struct):
    config: Json = {}
    tools: list[Json] = []


class _Data(Struct):
    message: _Message | str | None = None
    usage: _Counts | None = None
    header: _Header | None = None
    name: Any = None
    title: Any = None
    call_id: Any = field(name="callId", default=None)
    arguments: Any = None
    content: Any = None


class _Event(Struct, rename="camel"):
    type: str | None = None
    time: float | None = None
    data: _Data = field(default_factory=_Data)
    surface_op: Any = None
    # Of the first line.
    id: str | None = None
    cwd: str | None = None
    origin: str | None = None
    created_at: float | None = None


def recognises(record: Json) -> bool:
    return record.get("type") == "session" and "createdAt" in record


def read(source: Source) -> Iterator[BilledCall]:
    thread = Thread(AGENT, "", source.shown.parent.name)
    model = resolve_model(None)
    shape = Shape()
    sent: Shape | None = None
    change: Cause | None = None
    awaited: WaitKind | None = None
    additions = Additions()
    for event in source.records(_Event):
        data = event.data
        message = data.message if isinstance(data.message, _Message) else _Message()
        match event.type:
            case "session":
                role = "subagent" if event.origin == "subagent" else "main"
                thread = Thread(AGENT, event.cwd or "", event.id or thread.session, role)
                source.created = seconds(event.created_at)
            case "session/title":
                source.title(thread.session, data.title)
            case "request/header" if data.header:
                effort = {"effort": data.header.config.get("reasoningEffort")}
                shape = replace(shape, tools=named_digests(data.header.tools), parameters=effort)
            case "system/message":
                shape = replace(shape, system=digests([message.content]))
            case "turn/start":
                awaited = "user"
            case "tool/call":
                awaited = awaited_tool(str(data.name))
                additions.call(str(data.call_id), data.name, str(data.arguments or ""))
            case "user/message":
                additions.given.append((PROMPT, len(str(data.content or ""))))
            case "tool/result" if event.surface_op not in (None, "append"):
                change = change or Cause("result_pruned", "an old tool result was replaced")
            case "tool/result":
                key = str(message.call_id or message.source.call_id)
                additions.result(key, len(str(message.content or "")))
            case "compaction/summary":
                change = Cause("compaction", "compacted")
                if call := _call(source, event, thread, model, None):
                    call.purpose = "summary"
                    yield call
            case "assistant/message":
                model = resolve_model(message.source.model, message.source.provider)
                if call := _call(source, event, thread, model, message.id):
                    call.awaited, call.change = awaited, change or first_change(sent, shape)
                    call.added, sent, change = additions.take(), shape, None
                    _add_words(additions, message.content)
                    yield call


def _add_words(additions: Additions, content: Any) -> None:
    """A reply's calls to tools have events of their own."""
    for block in content if isinstance(content, list) else ():
        if isinstance(block, dict) and block.get("type") in ("text", "reasoning"):
            label = TEXT if block["type"] == "text" else REASONING
            additions.written.append((label, len(str(block.get("text")))))


def _call(
    source: Source, event: _Event, thread: Thread, model: str, key: str | None
) -> BilledCall | None:
    counts = event.data.usage or _Counts()
    usage = Usage(
        counts.input_tokens or 0,
        counts.cache_write_tokens or 0,
        counts.cache_read_tokens or 0,
        counts.output_tokens or 0,
    )
    if not usage.prompt:
        source.skip("nothing billed")
        return None
    at = source.time(event.time)
    return BilledCall(key or f"{at}{usage.counts()}", at, thread, model, usage) if at else None
