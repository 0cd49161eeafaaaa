"""Each step of the sessions that wasted most, for the page. Their files are read again."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest

from msgspec import Struct

from warmline.profiler.audit.calls import explain_all
from warmline.profiler.audit.costs import Explained
from warmline.profiler.audit.rows import Filter, Key
from warmline.profiler.audit.scan import Scan
from warmline.profiler.transcripts.calls import Thread
from warmline.profiler.transcripts.copies import mark_copies
from warmline.profiler.transcripts.formats import read_transcript

_SUBAGENTS_A_SESSION = 3


class Mark(Struct, frozen=True):
    step: int
    kind: str
    evidence: str
    dollars: float | None


class Timeline(Struct, frozen=True):
    thread: Thread
    prompt: str | None
    times: list[int]
    read: list[int]
    new: list[int]
    rewritten: list[int]
    breaks: list[Mark]


def timelines(
    scan: Scan, sessions: Sequence[str], only: Filter, *, with_prompts: bool
) -> list[Timeline]:
    """In the order of `sessions`: each one's longest threads, its main one first."""
    threads: dict[str, dict[Thread, list[Explained]]] = {
        name: defaultdict(list) for name in sessions
    }
    prompts: dict[str, str] = {}
    for path, summary in scan.files.items():
        if any(row.key.session in threads for row in summary.rows):
            transcript = read_transcript(path)
            mark_copies(transcript, summary.copies)
            prompts |= transcript.titles if with_prompts else {}
            for explained in explain_all([transcript], scan.pricing):
                call = explained.finding.call
                shown = call.purpose == "step" and only.admits(Key.of(call))
                if shown and call.thread.session in threads:
                    threads[call.thread.session][call.thread].append(explained)
    return [
        _timeline(thread, own[thread], prompts.get(session))
        for session, own in threads.items()
        for thread in _longest(own)
    ]


def _longest(threads: dict[Thread, list[Explained]]) -> list[Thread]:
    return nlargest(
        1 + _SUBAGENTS_A_SESSION,
        threads,
        key=lambda thread: (thread.role == "main", len(threads[thread])),
    )


def _timeline(thread: Thread, steps: Sequence[Explained], prompt: str | None) -> Timeline:
    timeline = Timeline(thread, prompt, [], [], [], [], [])
    for number, explained in enumerate(steps):
        finding, usage = explained.finding, explained.finding.call.usage
        rewritten = 0
        if finding.cause and finding.cause.kind != "cold_start":
            rewritten = finding.rewritten
            extra = explained.extra if explained.cost else None
            timeline.breaks.append(Mark(number, finding.cause.kind, finding.cause.evidence, extra))
        timeline.times.append(int(finding.call.at))
        timeline.read.append(usage.cache_read)
        timeline.new.append(usage.prompt - usage.cache_read - rewritten)
        timeline.rewritten.append(rewritten)
    return timeline
