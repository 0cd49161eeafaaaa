"""Warmline's own session logs, which state every break and time every request."""

from collections.abc import Iterable, Iterator
from typing import Any

from warmline.cache.waits import WaitKind
from warmline.errors import InputError
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread, awaited_tool
from warmline.profiler.transcripts.content import (
    PROMPT,
    REASONING,
    TEXT,
    Additions,
)
from warmline.profiler.transcripts.source import Source, seconds
from warmline.session import events
from warmline.session.transcript import user_text
from warmline.wire.messages import Image, Json, Text, ToolCall
from warmline.wire.prompt import IMAGE_SIZE

AGENT = "warmline"

_RECORD: Any = events.Header | events.LoggedEvent


def recognises(record: Json) -> bool:
    return record.get("type") == "session" and record.keys() >= {"format", "workspace"}


def read(source: Source) -> Iterator[BilledCall]:
    logged: Iterator[events.Header | events.LoggedEvent] = source.records(_RECORD)
    header, start = next(logged, None), next(logged, None)
    if not isinstance(header, events.Header) or header.format > events.FORMAT:
        raise InputError("a newer version wrote it. Upgrade Warmline to read it")
    if not isinstance(start, events.Started):
        raise InputError("it lacks its `started` event")
    route = start.route
    source.created = header.created
    thread = Thread(AGENT, header.workspace, header.id, header.role)
    started: dict[events.Purpose, float] = {}
    change: Cause | None = None
    awaited: WaitKind | None = None
    additions = Additions()
    for position, event in enumerate(logged, start=1):
        match event:
            case events.RouteChanged():
                if event.route.base_url != route.base_url:
                    change = Cause("route", "the base URL changed")
                route = event.route
            case events.UserMessage():
                awaited = "user"
                additions.given.append((PROMPT, _size(event.content)))
                source.title(header.id, user_text(event))
            case events.ToolStarted():
                awaited = awaited_tool(event.name)
            case events.ToolFinished():
                additions.result(event.result.call_id, _size(event.result.parts))
            case events.Note():
                awaited = awaited or ("job" if event.topic == "job" else None)
                additions.given.append((PROMPT, len(event.text)))
            case events.Break():
                change = Cause(event.kind, event.reason)
            case events.RequestSent() if seconds(event.at) == event.at:
                started[event.purpose] = event.at
            case events.Searched() | events.Replied() | events.RequestFailed() if (
                event.usage and not source.is_possible(event.usage, event.at)
            ):
                pass
            case events.Searched() if event.usage:
                call = BilledCall(
                    f"{header.id}/{position}", event.at, thread, route.model, event.usage, "side"
                )
                call.inherited = position < header.inherited
                if event.fee and event.usage.dollars is None and not call.inherited:
                    source.skip("fee of a web search", event.searches)
                yield call
            case events.Replied(usage=None):
                source.skip("no usage reported")
            case events.Replied() | events.RequestFailed() if event.usage:
                failed = isinstance(event, events.RequestFailed)
                call = BilledCall(
                    id=f"{header.id}/{position}",
                    at=started.get(event.purpose, event.at),
                    thread=thread,
                    model=route.model,
                    usage=event.usage,
                    purpose=event.purpose,
                    awaited=awaited,
                    ttl=route.ttl,
                    partial=failed,
                    inherited=position < header.inherited,
                )
                if event.purpose == "step":
                    call.change, change, awaited = change, None, None
                    call.added = additions.take()
                    if isinstance(event, events.Replied):
                        _add_reply(additions, event)
                yield call


def _add_reply(additions: Additions, reply: events.Replied) -> None:
    for part in reply.parts:
        if isinstance(part, ToolCall):
            additions.call(part.id, part.name, part.arguments)
        else:
            additions.written.append(
                (TEXT, len(part.text)) if isinstance(part, Text) else (REASONING, 0)
            )


def _size(parts: Iterable[Text | Image]) -> int:
    return sum(len(part.text) if isinstance(part, Text) else IMAGE_SIZE for part in parts)
