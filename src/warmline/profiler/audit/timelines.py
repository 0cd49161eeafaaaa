"""Each step of the sessions that wasted most, for the page. Their files are read again."""

import time
from collections import defaultdict
from collections.abc import Container, Sequence
from heapq import nlargest
from pathlib import Path

from msgspec import Struct

from warmline.profiler.audit.calls import explain_all
from warmline.profiler.audit.costs import NOT_WASTE, Explained
from warmline.profiler.audit.index import Summary
from warmline.profiler.audit.rows import Filter, Key
from warmline.profiler.audit.scan import Scan
from warmline.profiler.audit.unexplained import where
from warmline.profiler.transcripts.calls import BilledCall, Thread
from warmline.profiler.transcripts.copies import mark_copies
from warmline.profiler.transcripts.formats import Transcript, read_in_parts
from warmline.profiler.transcripts.loading import name_projects
from warmline.profiler.transcripts.source import Source

_THREADS_A_SESSION = 6


class BreakMark(Struct, frozen=True):
    step: int
    kind: str
    evidence: str
    tokens: int
    dollars: float | None


class Timeline(Struct, frozen=True):
    session: str
    project: str
    role: str
    prompt: str | None
    times: list[int]
    """Local time, as if it were UTC, so that the page shows the same in every time zone."""
    read: list[int]
    new: list[int]
    rewritten: list[int]
    breaks: list[BreakMark]


def timelines(
    scan: Scan, sessions: Sequence[str], only: Filter, *, with_prompts: bool
) -> list[Timeline]:
    """In the order of `sessions`: each one's threads, those that wasted most first."""
    threads: dict[str, dict[Thread, list[Explained]]] = {
        name: defaultdict(list) for name in sessions
    }
    prompts: dict[str, str] = {}
    for path, summary in scan.files.items():
        if any(row.key.session in threads for row in summary.rows):
            transcript = _read_sessions(path, summary, threads.keys())
            name_projects([transcript], scan.projects)
            prompts |= transcript.titles if with_prompts else {}
            for explained in explain_all([transcript], scan.pricing):
                call = explained.finding.call
                shown = call.purpose == "step" and only.admits(Key.of(call))
                if shown and call.thread.session in threads:
                    threads[call.thread.session][call.thread].append(explained)
    return [
        _timeline(thread, own[thread], prompts.get(session))
        for session, own in threads.items()
        for thread in _most_wasteful(own)
    ]


def _read_sessions(path: Path, summary: Summary, sessions: Container[str]) -> Transcript:
    source, position = Source(path, columns=summary.columns), 0
    kept: list[BilledCall] = []

    def take(calls: list[BilledCall]) -> None:
        nonlocal position
        mark_copies(calls, summary.copies, position)
        position += len(calls)
        kept.extend(call for call in calls if call.thread.session in sessions)

    read_in_parts(source, take)
    return Transcript(path, kept, titles=source.titles)


def _most_wasteful(threads: dict[Thread, list[Explained]]) -> list[Thread]:
    def rank(thread: Thread) -> tuple[float, int, bool, int]:
        steps = threads[thread]
        causes = [(each, each.finding.cause) for each in steps]
        waste = [each for each, cause in causes if cause and cause.kind not in NOT_WASTE]
        tokens = sum(each.finding.rewritten for each in waste)
        return sum(each.wasted for each in waste), tokens, thread.role == "main", len(steps)

    return nlargest(_THREADS_A_SESSION, threads, key=rank)


def _timeline(thread: Thread, steps: Sequence[Explained], prompt: str | None) -> Timeline:
    timeline = Timeline(thread.session, thread.project, thread.role, prompt, [], [], [], [], [])
    for number, explained in enumerate(steps):
        finding, usage = explained.finding, explained.finding.call.usage
        rewritten = 0
        if finding.cause and finding.cause.kind != "cold_start":
            rewritten = finding.rewritten
            evidence = finding.cause.evidence
            if broke := where(finding.after_step):
                evidence += f"; it broke {broke} (inferred)"
            mark = BreakMark(number, finding.cause.kind, evidence, rewritten, explained.known_extra)
            timeline.breaks.append(mark)
        timeline.times.append(int(finding.call.at) + time.localtime(finding.call.at).tm_gmtoff)
        timeline.read.append(usage.cache_read)
        timeline.new.append(usage.prompt - usage.cache_read - rewritten)
        timeline.rewritten.append(rewritten)
    return timeline
