"""Brings the index up to date with the files under some paths."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from warmline.profiler.audit.index import Index, Signature, Summary
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.audit.rows import Row
from warmline.profiler.audit.summaries import Job, summarise_all
from warmline.profiler.transcripts.copies import find_copies
from warmline.profiler.transcripts.discovery import find_files, nothing_found
from warmline.profiler.transcripts.formats import complaint
from warmline.wire.messages import Json


class Scan(Struct, frozen=True):
    files: dict[Path, Summary]
    pricing: Pricing
    problems: list[str]
    """A sentence for each file or folder that could not be read."""

    @property
    def rows(self) -> list[Row]:
        return [row for summary in self.files.values() for row in summary.rows]

    @property
    def skipped(self) -> dict[str, int]:
        skipped: Counter[str] = Counter()
        for summary in self.files.values():
            skipped.update(summary.skipped)
        return dict(skipped.most_common())


def scan(
    paths: Sequence[Path],
    index_file: Path,
    overrides: Mapping[str, Json],
    *,
    warn: Callable[[str], None],
    progress: Callable[[int, int], None],
) -> Scan:
    """`progress` hears how many bytes have been read, and how many there are to read."""
    problems: list[str] = []
    index = Index.load(index_file, overrides)
    pricing = Pricing(overrides, index.prices)
    files: dict[Path, Summary] = {}
    jobs = []
    for path, signature in _signatures(find_files(paths, problems.append), problems).items():
        known = index.files.get(os.fsencode(path))
        if known and known.signature == signature and not known.problem:
            files[path] = known
        else:
            jobs.append(Job(path, signature, known.copies if known else []))
    files = dict(sorted((files | _run(jobs, pricing, progress)).items(), key=lambda f: str(f[0])))

    # Which calls are copies is known only once every file has been read. Few files have any.
    copies = find_copies([summary.claim for summary in files.values()])
    again = [
        Job(path, summary.signature, copied)
        for (path, summary), copied in zip(files.items(), copies, strict=True)
        if copied != summary.copies
    ]
    files |= _run(again, pricing, lambda *_: None)

    _update(index, index_file, files, pricing, warn)
    named = {path.resolve() for path in paths}
    for path, each in files.items():
        if said := complaint(path, each.problem, recognised=each.recognised, named=path in named):
            problems.append(said)
    for problem in problems:
        warn(problem)
    if not any(summary.rows for summary in files.values()):
        raise nothing_found(paths, (summary.skipped for summary in files.values()))
    return Scan(files, pricing, problems)


def _signatures(paths: Sequence[Path], problems: list[str]) -> dict[Path, Signature]:
    signatures = {}
    for path in paths:
        try:
            signatures[path] = Signature.of(path)
        except OSError as error:
            problems.append(f"Cannot read {path}: {error.strerror}")
    return signatures


def _run(
    jobs: Sequence[Job], pricing: Pricing, progress: Callable[[int, int], None]
) -> dict[Path, Summary]:
    summaries = {}
    done, total = 0, sum(job.signature.size for job in jobs)
    for job, summary in zip(jobs, summarise_all(jobs, pricing), strict=True):
        summaries[job.path] = summary
        done += job.signature.size
        progress(done, total)
    return summaries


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
            Index(index.format, index.edition, current, pricing.known).save(index_file)
        except OSError as error:
            warn(f"Cannot save {index_file} ({error.strerror}), so the next audit is no faster.")
