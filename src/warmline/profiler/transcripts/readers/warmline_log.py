"""Warmline's own session logs, which state every break and time every request."""

from collections.abc import Iterator
from typing import Any

from warmline.cache.waits import WaitKind
from warmline.errors import InputError
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread, awaited_tool
from warmline.profiler.transcripts.source import Source
from warmline.session import events
from warmline.session.transcript import user_text

AGENT = "warmline"

_RECORD: Any = events.Header | events.LoggedEvent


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
    for position, event in enumerate(logged, start=1):
        match event:
            case events.RouteChanged():
                if event.route.base_url != route.base_url:
                    change = Cause("route", "the base URL changed")
                route = event.route
            case events.UserMessage():
                awaited = "user"
                source.title(header.id, user_text(event))
            case events.ToolStarted():
                awaited = awaited_tool(event.name)
            case events.Note(topic="job") if awaited is None:
                awaited = "job"
            case events.Break():
                change = Cause(event.kind, event.reason)
            case events.RequestSent():
                started[event.purpose] = event.at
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
                yield call
