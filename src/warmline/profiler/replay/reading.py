"""Reads what there is to replay: a timing trace, or the transcripts of any agent."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from warmline.cache.waits import WaitKind
from warmline.errors import InputError
from warmline.profiler.replay.content import neutral
from warmline.profiler.replay.content.sessions import AGENTS, SessionFile
from warmline.profiler.replay.streams import Step, Stream
from warmline.profiler.transcripts.calls import BilledCall, Thread
from warmline.profiler.transcripts.discovery import find_files
from warmline.profiler.transcripts.formats import Transcript
from warmline.profiler.transcripts.loading import load_transcripts
from warmline.profiler.transcripts.problems import Problems
from warmline.profiler.transcripts.readers import warmline_log
from warmline.profiler.transcripts.source import AGENT_STORE
from warmline.text import without_bom

_Tokens = Annotated[int, Meta(ge=0, le=10**9)]
_WAIT_AFTER_STOP: dict[str | None, WaitKind] = {"tool_use": "tool", "end_turn": "user"}
# No hosted cache expires this soon, so a miss within this time was not the wait's doing.
_SURELY_WARM_SECONDS = 240


class _Row(Struct):
    trace: int
    t: Annotated[float, Meta(ge=-1e15, le=1e15)]
    input: _Tokens
    shared_prev: _Tokens
    stream: Annotated[str, Meta(min_length=1)] = "main"
    stop: str | None = None


class Corpus(Struct, frozen=True):
    streams: list[Stream]
    sessions: list[SessionFile] = []
    """Those whose text can be replayed too."""
    other_calls: list[BilledCall] = []


def read_corpus(
    paths: Sequence[Path],
    warn: Callable[[str], None],
    progress: Callable[[float], None] = lambda _: None,
) -> Corpus:
    """No paths means the folders where agents keep their sessions."""
    candidates = (each for path in paths for each in (path, path / "requests.jsonl"))
    if trace := next(filter(_is_trace, candidates), None):
        if len(paths) > 1:
            raise InputError(f"{trace} is a timing trace, which is replayed alone. Name only that.")
        return Corpus(_read_trace(trace))
    transcripts = _transcripts(paths, warn, progress)
    corpus = Corpus(streams_of(transcripts))
    if not corpus.streams:
        raise InputError("Found model calls, but no steps of a conversation to replay.")
    for transcript in transcripts:
        main = []
        for call in transcript.calls:
            if _has_text(call.thread, transcript):
                main.append(call)
            elif not call.inherited:
                corpus.other_calls.append(call)
        if not all(call.inherited for call in main):
            corpus.sessions.append(SessionFile(transcript.path, main, transcript.outcome.faults))
    return corpus


def read_streams(path: Path, warn: Callable[[str], None]) -> list[Stream]:
    return read_corpus([path], warn).streams


def _transcripts(
    paths: Sequence[Path], warn: Callable[[str], None], progress: Callable[[float], None]
) -> list[Transcript]:
    problems = Problems()
    found = find_files(paths, problems) if paths else []
    in_neutral = {p for p in (*found, *problems.passed_over) if p.name.endswith(neutral.SUFFIX)}
    if not in_neutral:
        return load_transcripts(paths, warn, progress=progress)
    transcripts, errors = [], []
    for number, path in enumerate(sorted(in_neutral), start=1):
        try:
            transcripts.append(Transcript(path, neutral.read_calls(path)))
        except InputError as error:
            errors.append(str(error))
        progress(number / len(in_neutral))
    if others := [path for path in found if path not in in_neutral]:
        try:
            transcripts += load_transcripts(others, warn, progress=progress)
        except InputError as error:
            errors.append(str(error))
    if not any(transcript.calls for transcript in transcripts):
        raise InputError("\n".join(errors) or "Found no model calls in those sessions.")
    for message in (*problems.unreadable, *errors):
        warn(message)
    return transcripts


def _has_text(thread: Thread, transcript: Transcript) -> bool:
    """A capture or an export may name the same agents, and holds none of their text."""
    is_store = transcript.origin == AGENT_STORE and thread.agent in AGENTS
    return is_store and not _is_subagent(thread, transcript.path)


def streams_of(transcripts: Iterable[Transcript]) -> list[Stream]:
    """Keep-alives and summaries are left out, because each policy sends its own."""
    threads: defaultdict[Thread, list[BilledCall]] = defaultdict(list)
    subagents: set[Thread] = set()
    for transcript in transcripts:
        for call in transcript.calls:
            if call.purpose == "step" and call.usage.prompt and not call.inherited:
                threads[call.thread].append(call)
                if _is_subagent(call.thread, transcript.path):
                    subagents.add(call.thread)
    traces: dict[str, int] = {}
    return [
        Stream(
            _thread_steps(sorted(calls, key=lambda call: call.at)),
            traces.setdefault(thread.session, len(traces)),
            thread.role,
            thread in subagents,
        )
        for thread, calls in threads.items()
    ]


def _is_subagent(thread: Thread, path: Path) -> bool:
    if thread.agent == warmline_log.AGENT:
        return path.parent.name == "subagents"
    return thread.role != "main"


def _thread_steps(calls: list[BilledCall]) -> tuple[Step, ...]:
    steps = []
    before = None
    for call, following in zip_longest(calls, calls[1:]):
        kind = (following.awaited or "reply") if following else "user"
        steps.append(Step(call.at, call.usage.prompt, _shared(before, call), kind))
        before = call
    return tuple(steps)


def _shared(before: BilledCall | None, call: BilledCall) -> int:
    """A transcript has no prompts. A call extends the last one unless something says otherwise."""
    if before is None:
        return 0
    usage = call.usage
    edited = (
        (call.change is not None and call.change.kind != "expired")
        or call.follows not in (None, before.id)
        or call.model != before.model
        or usage.prompt < before.usage.prompt
    )
    missed = usage.cache_reported and usage.cache_read * 2 < before.usage.prompt
    if edited or (missed and call.at - before.at < _SURELY_WARM_SECONDS):
        return min(usage.cache_read, before.usage.prompt)
    return before.usage.prompt


def _is_trace(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"shared_prev"' in file.read(4096)


def _read_trace(path: Path) -> list[Stream]:
    decode = msgspec.json.Decoder(_Row, strict=False).decode
    grouped: defaultdict[tuple[int, str], list[_Row]] = defaultdict(list)
    lines = without_bom(path.read_bytes()).splitlines()
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                row = decode(line)
                grouped[row.trace, row.stream.strip().lower()].append(row)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(
                f"{path}, line {number} is not a request of a timing trace ({error}). Each line "
                "must be UTF-8 JSON with `trace`, `t`, `input` and `shared_prev`."
            ) from error
    return [
        Stream(_trace_steps(rows), trace, "main" if name == "main" else "subagent", name != "main")
        for (trace, name), rows in sorted(grouped.items())
    ]


def _trace_steps(rows: list[_Row]) -> tuple[Step, ...]:
    steps = []
    before = 0
    for row in sorted(rows, key=lambda row: row.t):
        # With no stop reason, all that the agent is known to have waited for is the reply.
        kind = _WAIT_AFTER_STOP.get(row.stop, "reply")
        steps.append(Step(row.t, row.input, min(row.shared_prev, before, row.input), kind))
        before = row.input
    return tuple(steps)
