"""The proxy's captures. It saw whole requests, so its verdict on each one stands."""

from collections.abc import Iterator

from warmline.profiler.calls import Verdict
from warmline.profiler.capture import read_calls
from warmline.profiler.transcripts.calls import BilledCall, Cause, Thread
from warmline.profiler.transcripts.source import Source

AGENT = "proxy"


def read(source: Source) -> Iterator[BilledCall]:
    steps: dict[int | None, BilledCall] = {}
    """By request number: its call or, where it has none, that of its nearest ancestor."""
    for seen in sorted(read_calls(source.path), key=lambda seen: seen.number):
        verdict = seen.verdict
        previous = steps.get(verdict.predecessor)
        if previous:
            steps[seen.number] = previous
        if seen.usage is None:
            source.skip("no usage reported")
            continue
        started = Thread(AGENT, "", source.shown.stem, branch=str(seen.number))
        call = BilledCall(
            id=f"{seen.number}@{seen.at}",
            at=seen.at,
            thread=previous.thread if previous and verdict.outcome != "branches" else started,
            model=seen.model,
            usage=seen.usage,
            purpose="keepalive" if seen.keepalive else "step",
            change=_cause(verdict),
            lost=verdict.lost_tokens,
            follows=previous.id if previous and verdict.kind != "cold_start" else "",
        )
        if not seen.keepalive:
            steps[seen.number] = call
        yield call


def _cause(verdict: Verdict) -> Cause | None:
    if verdict.kind is None:
        return None
    if verdict.broke:
        return Cause(verdict.kind, f"{verdict.broke.path} changed")
    if verdict.kind == "unexplained":
        return Cause(verdict.kind, verdict.detail, "unexplained")
    return Cause(verdict.kind, verdict.detail, "inferred")
