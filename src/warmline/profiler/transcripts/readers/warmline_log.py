"""Warmline's own session logs, which state every break and time every request."""

from collections.abc import Iterator

from warmline.cache.waits import WaitKind
from warmline.profiler.transcripts.calls import Call, Cause, Thread, awaited_tool
from warmline.profiler.transcripts.source import Source
from warmline.session import events
from warmline.session.log import read_log
from warmline.session.transcript import user_text

AGENT = "warmline"


def read(source: Source) -> Iterator[Call]:
    header, logged = read_log(source.path)
    source.created = header.created
    thread = Thread(AGENT, header.workspace, header.id, header.role)
    started: dict[events.Purpose, float] = {}
    change: Cause | None = None
    awaited: WaitKind | None = None
    for position, event in enumerate(logged):
        match event:
            case events.Started():
                route = event.route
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
                call = Call(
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
