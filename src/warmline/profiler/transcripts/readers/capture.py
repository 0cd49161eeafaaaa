"""The proxy's captures. It saw whole requests, so its verdict on each one stands."""

from collections.abc import Iterator

from warmline.profiler.calls import Verdict
from warmline.profiler.capture import read_calls
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread
from warmline.profiler.transcripts.source import Source
from warmline.wire.messages import Json

AGENT = "proxy"


def recognises(record: Json) -> bool:
    return record.get("type") == "warmline_capture"


def read(source: Source) -> Iterator[BilledCall]:
    source.origin = "capture"
    steps: dict[int | None, BilledCall] = {}
    """By request number: its call or, where it has none, that of its nearest ancestor."""
    for proxied in sorted(read_calls(source.path), key=lambda proxied: proxied.number):
        verdict = proxied.verdict
        previous = steps.get(verdict.predecessor)
        if previous:
            steps[proxied.number] = previous
        if proxied.usage is None:
            source.skip("no usage reported")
            continue
        if not source.is_possible(proxied.usage, proxied.at):
            continue
        session = proxied.conversation or source.shown.stem
        started = Thread(AGENT, "", session, branch=str(proxied.number), user=proxied.person)
        goes_on = previous and verdict.outcome != "branches" and previous.thread.session == session
        call = BilledCall(
            id=f"{proxied.number}@{proxied.at}",
            at=proxied.at,
            thread=previous.thread if previous and goes_on else started,
            model=proxied.model,
            usage=proxied.usage,
            purpose="keepalive" if proxied.keepalive else "step",
            change=_cause(verdict),
            lost=verdict.lost_tokens,
            follows=previous.id if previous and verdict.kind != "cold_start" else "",
        )
        if not previous and verdict.kind != "cold_start" and verdict.predecessor:
            call.continues = True
        if not proxied.keepalive:
            steps[proxied.number] = call
        yield call


def _cause(verdict: Verdict) -> Cause | None:
    if verdict.kind is None:
        return None
    if verdict.broke:
        return Cause(verdict.kind, f"{verdict.broke.path} changed")
    if verdict.kind == "unexplained":
        return Cause(verdict.kind, verdict.detail, "unexplained")
    return Cause(verdict.kind, verdict.detail, "inferred")
