"""Cline: one JSON document a session or subagent, whose input counts include cached tokens."""

from collections.abc import Iterator

from msgspec import Struct, field

from warmline.cache.model_names import resolve_model
from warmline.cache.waits import WaitKind
from warmline.profiler.transcripts.calls import BilledCall, Thread
from warmline.profiler.transcripts.content import (
    Additions,
)
from warmline.profiler.transcripts.readers.blocks import (
    Content,
    add_input,
    add_reply,
)
from warmline.profiler.transcripts.source import Count, Source
from warmline.wire.messages import Json
from warmline.wire.usage import inclusive_usage

AGENT = "cline"


class _Metrics(Struct, rename="camel"):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_tokens: Count = None
    cache_write_tokens: Count = None


class _Model(Struct):
    id: str | None = None
    provider: str | None = None


class _Message(Struct, rename="camel"):
    id: str | None = None
    role: str | None = None
    ts: float | None = None
    content: Content = None
    model_info: _Model | None = None
    metrics: _Metrics | None = None


class _Origin(Struct, rename="camel"):
    parent_thread_id: str | None = None


class _Session(Struct):
    messages: list[_Message] = []
    origin: _Origin = field(default_factory=_Origin)
    cwd: str | None = None


def recognises(record: Json) -> bool:
    messages = record.get("messages")
    if "system_prompt" in record or "origin" in record:
        return isinstance(messages, list)
    return isinstance(messages, list) and any("ts" in m for m in messages if isinstance(m, dict))


def read(source: Source) -> Iterator[BilledCall]:
    folder = source.path.parent
    manifest = folder / f"{folder.name}.json"
    described = next(Source(manifest).document(_Session), None) if manifest.is_file() else None
    project = (described.cwd if described else None) or ""
    for session in source.document(_Session):
        role = "subagent" if session.origin.parent_thread_id else "main"
        thread = Thread(AGENT, project, source.shown.parent.name, role, source.shown.name)
        awaited: WaitKind | None = None
        additions = Additions()
        for message in session.messages:
            if message.role == "user":
                awaited = "tool" if add_input(additions, message.content) else "user"
                continue
            if message.metrics and (call := _call(source, thread, message, message.metrics)):
                call.awaited, call.added = awaited, additions.take()
                yield call
            add_reply(additions, message.content)


def _call(
    source: Source, thread: Thread, message: _Message, metrics: _Metrics
) -> BilledCall | None:
    usage = inclusive_usage(
        metrics.input_tokens or 0,
        metrics.output_tokens or 0,
        read=metrics.cache_read_tokens or 0,
        written=metrics.cache_write_tokens,
    )
    if not usage.prompt:
        source.skip("nothing billed")
        return None
    info = message.model_info or _Model()
    at = source.time(message.ts)
    model = resolve_model(info.id, info.provider)
    return BilledCall(f"{message.id}{at}", at, thread, model, usage) if at else None
