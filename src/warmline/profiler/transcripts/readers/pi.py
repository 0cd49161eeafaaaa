"""pi and omp: entries form a tree. Every branch was billed, and a call follows its ancestor."""

from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from warmline.cache.model_names import resolve_model
from warmline.cache.waits import WaitKind
from warmline.profiler.transcripts.calls import (
    BilledCall,
    Cause,
    Purpose,
    Thread,
    awaited_tool,
)
from warmline.profiler.transcripts.content import (
    PROMPT,
    Additions,
)
from warmline.profiler.transcripts.readers.blocks import (
    Content,
    add_reply,
    first_text,
    text_size,
)
from warmline.profiler.transcripts.source import Count, Source, seconds
from warmline.wire.messages import Json
from warmline.wire.usage import Usage

_CHANGES = {
    "compaction": Cause("compaction", "compacted"),
    "branch_summary": Cause("history_edit", "a branch was replaced by its summary"),
    "thinking_level_change": Cause("parameter", "the thinking level changed"),
}


class _Lifetimes(Struct):
    short: Count = field(name="ephemeral5m", default=None)
    long: Count = field(name="ephemeral1h", default=None)


class _Counts(Struct, rename="camel"):
    input: Count = None
    output: Count = None
    cache_read: Count = None
    cache_write: Count = None
    cttl: _Lifetimes | None = None
    """omp's record of lifetimes. The next is pi's."""
    long_write: Count = field(name="cacheWrite1h", default=None)

    def usage(self) -> Usage:
        split = {"5m": self.cttl.short, "1h": self.cttl.long} if self.cttl else {}
        if self.long_write:
            split = {"5m": max((self.cache_write or 0) - self.long_write, 0), "1h": self.long_write}
        return Usage(
            self.input or 0,
            self.cache_write or 0,
            self.cache_read or 0,
            self.output or 0,
            writes_by_ttl={ttl: count for ttl, count in split.items() if count},
        )


class _Message(Struct, rename="camel"):
    role: str | None = None
    provider: str | None = None
    model: str | None = None
    response_id: str | None = None
    timestamp: float | str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    pruned_at: float | str | None = None
    content: Content = None
    usage: _Counts | None = None


class _Entry(Struct, rename="camel"):
    type: str | None = None
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | None = None
    cwd: str | None = None
    message: _Message | None = None
    usage: _Counts | None = None
    """Of a keep-alive, or of the calls that wrote a summary, in the versions that keep it."""
    kind: str | None = None


class _Position(Struct, frozen=True):
    """What lies on the way from the last call down to an entry."""

    step: str = ""
    model: str = ""
    awaited: WaitKind | None = None
    change: Cause | None = None


def recognises(record: Json) -> bool:
    kind = record.get("type")
    return kind == "session" or (kind == "message" and "message" in record)


def read(source: Source) -> Iterator[BilledCall]:
    path = source.path
    agent = "omp" if ".omp" in path.parts else "pi"
    # omp keeps a session's subagents in a folder named after its file.
    nested = path.parent.parent.joinpath(f"{path.parent.name}.jsonl").is_file()
    role = "subagent" if nested else "main"
    thread = Thread(agent, "", source.shown.stem, role)
    positions: dict[str | None, _Position] = {}
    position = _Position()
    prunings: list[float] = []
    additions = Additions()
    for entry in source.records(_Entry):
        if entry.type == "title":
            agent = "omp"
        elif entry.type == "session":
            thread = Thread(agent, entry.cwd or "", entry.id or source.shown.stem, role)
            source.created = seconds(entry.timestamp)
            continue
        if entry.id:
            position = positions.get(entry.parent_id, position if entry.parent_id else _Position())
        message = entry.message or _Message(usage=entry.usage)
        if message.usage and (call := _call(source, entry, message, thread, position)):
            if not call.change and any(at <= call.at for at in prunings):
                call.change = Cause("result_pruned", "an old tool result was replaced by a stub")
            prunings = [at for at in prunings if at > call.at]
            if call.purpose == "step":
                position = _Position(call.id, call.model)
                call.added = additions.take()
                add_reply(additions, message.content)
            yield call
        elif message.role == "user":
            position = replace(position, awaited="user")
            source.title(thread.session, first_text(message.content))
            additions.given.append((PROMPT, text_size(message.content)))
        elif message.role == "toolResult":
            position = replace(position, awaited=awaited_tool(message.tool_name))
            additions.result(message.tool_call_id, text_size(message.content))
            prunings += filter(None, [seconds(message.pruned_at)])
        if entry.type in _CHANGES and position.change is not _CHANGES["compaction"]:
            position = replace(position, change=_CHANGES[entry.type])
        positions[entry.id] = position


def _call(
    source: Source, entry: _Entry, message: _Message, thread: Thread, position: _Position
) -> BilledCall | None:
    usage = message.usage.usage() if message.usage else Usage()
    if not usage.prompt:
        source.skip("nothing billed")
        return None
    if (at := source.time(message.timestamp or entry.timestamp)) is None:
        return None
    model = resolve_model(message.model, message.provider)
    return BilledCall(
        id=message.response_id or f"{at}{message.model}{usage.counts()}",
        at=at,
        thread=thread,
        model=model if message.model else position.model or model,
        usage=usage,
        purpose=_purpose(entry, message),
        awaited=position.awaited,
        change=position.change,
        follows=position.step,
    )


def _purpose(entry: _Entry, message: _Message) -> Purpose:
    if entry.type == "usage":
        return "keepalive" if entry.kind == "cache_warm" else "side"
    return "step" if message.role == "assistant" else "summary"
