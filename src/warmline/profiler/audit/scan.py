"""Brings the index up to date with the files under some paths."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from warmline.profiler.audit.index import Index, Signature, Summary
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.audit.rows import Filter, Row
from warmline.profiler.audit.summaries import ReadJob, summarise_all
from warmline.profiler.transcripts.copies import Copies, find_copies
from warmline.profiler.transcripts.discovery import find_files, nothing_found
from warmline.profiler.transcripts.problems import Problems
from warmline.profiler.transcripts.projects import project_names
from warmline.profiler.transcripts.source import AGENT_STORE
from warmline.wire.messages import Json


class Scan(Struct, frozen=True):
    files: dict[Path, Summary]
    pricing: Pricing
    problems: Problems
    projects: dict[str, str]
    """By folder, for clones and worktrees."""

    def rows(self, only: Filter) -> list[Row]:
        rows = (row for summary in self.files.values() for row in summary.rows)
        named = (
            replace(row, key=row.key.in_project(self.projects))
            if row.key.project in self.projects
            else row
            for row in rows
        )
        return list(named) if only == Filter() else [row for row in named if only.admits(row.key)]

    @property
    def skipped(self) -> dict[str, int]:
        skipped: Counter[str] = Counter()
        for summary in self.files.values():
            skipped.update(summary.outcome.skipped)
        return dict(skipped.most_common())


def scan(
    paths: Sequence[Path],
    index_file: Path,
    overrides: Mapping[str, Json],
    columns: dict[str, str],
    *,
    warn: Callable[[str], None],
    progress: Callable[[float], None],
) -> Scan:
    """`progress` is told the share that has been read."""
    problems = Problems()
    index = Index.load(index_file, overrides)
    pricing = Pricing(overrides, index.prices)
    files: dict[Path, Summary] = {}
    jobs = []
    for path, signature in _signatures(find_files(paths, problems), problems.unreadable).items():
        known = index.files.get(os.fsencode(path))
        if known and _still_holds(known, signature, columns):
            files[path] = known
        else:
            jobs.append(ReadJob(path, signature, columns, known.copies if known else Copies()))
    files |= summarise_all(jobs, pricing, progress)
    files = dict(sorted(files.items(), key=lambda item: str(item[0])))

    # Which calls are copies is known only once every file has been read. Few files have any.
    copies = find_copies([summary.calls for summary in files.values()])
    again = [
        ReadJob(path, summary.signature, columns, copied)
        for (path, summary), copied in zip(files.items(), copies, strict=True)
        if copied != summary.copies
    ]
    files |= summarise_all(again, pricing, progress)
    progress(1)

    _update(index, index_file, files, pricing, warn)
    problems.add_files({path: summary.outcome for path, summary in files.items()}, paths)
    for warning in problems.warnings():
        warn(warning)
    if not any(summary.rows for summary in files.values()):
        raise nothing_found(paths, (summary.outcome.skipped for summary in files.values()))
    keys = (row.key for summary in files.values() for row in summary.rows)
    return Scan(files, pricing, problems, project_names((key.project, key.remote) for key in keys))


def _still_holds(known: Summary, signature: Signature, columns: dict[str, str]) -> bool:
    is_store = known.outcome.recognised and known.calls.origin == AGENT_STORE
    is_unchanged = known.signature == signature and (is_store or known.columns == columns)
    return is_unchanged and not known.outcome.problem


def _signatures(paths: Sequence[Path], problems: list[str]) -> dict[Path, Signature]:
    signatures = {}
    for path in paths:
        try:
            signatures[path] = Signature.of(path)
        except OSError as error:
            problems.append(f"Cannot read {path}: {error.strerror}")
    return signatures


def _update(
    index: Index,
    index_file: Path,
    files: Mapping[Path, Summary],
    pricing: Pricing,
    warn: Callable[[str], None],
) -> None:
    """What was learned of other folders is kept for as long as their files exist."""
    current = {os.fsencode(path): summary for path, summary in files.items()}
    for name, summary in index.files.items():
        if name not in current and os.access(name, os.F_OK):
            current[name] = summary
    if current != index.files:
        try:
            Index(index.format, index.fingerprint, current, pricing.known).save(index_file)
        except OSError as error:
            warn(f"Cannot save {index_file} ({error.strerror}), so the next audit is no faster.")
