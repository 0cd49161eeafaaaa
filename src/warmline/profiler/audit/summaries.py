"""Reads and sums files into rows, on several cores where there is enough to read."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct, msgpack

from warmline.cache.price_list import load_price_list
from warmline.cache.rules import providers
from warmline.profiler.audit.index import Signature, Summary
from warmline.profiler.audit.pricing import DayPrices, Pricing
from warmline.profiler.audit.summing import rows_of
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.copies import CallList, Copies, mark_copies
from warmline.profiler.transcripts.formats import read_in_parts
from warmline.profiler.transcripts.source import Source
from warmline.profiler.workers import in_workers, worker_count

# Below this, starting workers takes longer than it saves.
_BYTES_FOR_WORKERS = 30_000_000
# A file this large takes seconds, and a worker cannot show its progress.
_BYTES_TO_READ_HERE = 50_000_000
_FILES_AT_A_TIME = 8


class ReadJob(Struct, frozen=True):
    path: Path
    signature: Signature
    columns: dict[str, str]
    copies: Copies


def summarise_all(
    jobs: Sequence[ReadJob], pricing: Pricing, progress: Callable[[float], None]
) -> dict[Path, Summary]:
    """`progress` is told the share that is done."""
    summaries: dict[Path, Summary] = {}
    done, total = 0, sum(job.signature.size for job in jobs) or 1
    shared = [job for job in jobs if job.signature.size < _BYTES_TO_READ_HERE]
    workers = worker_count(len(shared))
    if workers > 1 and sum(job.signature.size for job in shared) >= _BYTES_FOR_WORKERS:
        for job, summary in zip(shared, _in_workers(shared, pricing), strict=True):
            summaries[job.path] = summary
            done += job.signature.size
            progress(done / total)

    def within(before: int, size: int, share: float) -> None:
        progress((before + share * size) / total)

    for job in jobs:
        if job.path not in summaries:
            summaries[job.path] = _summarise(
                job, pricing, partial(within, done, job.signature.size)
            )
            done += job.signature.size
            progress(done / total)
    return summaries


def _in_workers(jobs: Sequence[ReadJob], pricing: Pricing) -> Iterator[Summary]:
    """In the order of `jobs`."""
    # Loaded before forking, so that workers share one copy.
    providers()
    load_price_list()
    unpack = msgpack.Decoder(tuple[Summary, DayPrices]).decode
    for packed in in_workers(partial(_work, pricing), jobs, _FILES_AT_A_TIME):
        summary, learned = unpack(packed)
        pricing.remember(learned)
        yield summary


def _work(pricing: Pricing, job: ReadJob) -> bytes:
    """Packed here, since pickling structs takes several times as long."""
    pricing.learned = {}
    return msgpack.encode((_summarise(job, pricing, None), pricing.learned))


def _summarise(job: ReadJob, pricing: Pricing, progress: Callable[[float], None] | None) -> Summary:
    source = Source(job.path, columns=job.columns, progress=progress)
    listed, rows, position = CallList(), [], 0

    def take(calls: list[BilledCall]) -> None:
        nonlocal position
        listed.origin = source.origin
        listed.add(calls)
        mark_copies(calls, job.copies, position)
        position += len(calls)
        rows.extend(rows_of(calls, pricing))
        source.skip("copied from another session", sum([call.inherited for call in calls]))

    outcome = read_in_parts(source, take)
    if outcome.problem:
        return Summary(job.signature, job.columns, CallList(), Copies(), [], outcome)
    listed.seniority = source.created or listed.seniority
    return Summary(job.signature, job.columns, listed, job.copies, rows, outcome)
