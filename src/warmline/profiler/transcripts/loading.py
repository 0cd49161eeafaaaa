"""Reads every transcript under some paths, with the copies among their calls marked."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from warmline.profiler.transcripts.calls import Thread
from warmline.profiler.transcripts.copies import CallList, find_copies, mark_copies
from warmline.profiler.transcripts.discovery import find_files, nothing_found
from warmline.profiler.transcripts.formats import Transcript, read_transcript
from warmline.profiler.transcripts.problems import Problems
from warmline.profiler.transcripts.projects import project_names


def load_transcripts(
    paths: Sequence[Path],
    warn: Callable[[str], None],
    columns: Mapping[str, str] | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> list[Transcript]:
    """No paths means the default folders. Raises `InputError` where there is no call at all."""
    problems = Problems()
    files = find_files(paths, problems)
    transcripts: list[Transcript] = []
    for path in files:
        transcripts.append(
            read_transcript(
                path, columns, lambda share: progress((len(transcripts) + share) / len(files))
            )
        )
    progress(1)
    problems.add_files({each.path: each.outcome for each in transcripts}, paths)
    for warning in problems.warnings():
        warn(warning)
    if not any(transcript.calls for transcript in transcripts):
        raise nothing_found(paths, (transcript.outcome.skipped for transcript in transcripts))
    lists = [CallList(transcript.origin) for transcript in transcripts]
    for transcript, listed in zip(transcripts, lists, strict=True):
        listed.add(transcript.calls)
        listed.seniority = transcript.created or listed.seniority
    for transcript, copies in zip(transcripts, find_copies(lists), strict=True):
        mark_copies(transcript.calls, copies)
    name_projects(transcripts, project_names((t.project, t.remote) for t in _threads(transcripts)))
    return transcripts


def name_projects(transcripts: Sequence[Transcript], names: Mapping[str, str]) -> None:
    threads = {thread: thread.in_project(names) for thread in _threads(transcripts)}
    for transcript in transcripts:
        for call in transcript.calls:
            call.thread = threads[call.thread]


def _threads(transcripts: Sequence[Transcript]) -> set[Thread]:
    return {call.thread for transcript in transcripts for call in transcript.calls}
