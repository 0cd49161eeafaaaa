"""Reads files down to their rows, on several cores where there is enough to read."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path

from msgspec import Struct, msgpack

from warmline.cache.price_list import load_price_list
from warmline.cache.rules import providers
from warmline.errors import WarmlineError
from warmline.profiler.audit.index import Signature, Summary
from warmline.profiler.audit.pricing import DayPrices, Pricing
from warmline.profiler.audit.summing import rows_of
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.copies import CallList, Copies, mark_copies
from warmline.profiler.transcripts.formats import read_in_parts
from warmline.profiler.transcripts.source import Source

# Below this, starting workers takes longer than it saves.
_BYTES_FOR_WORKERS = 30_000_000
# A file this large takes seconds, and a worker cannot show its progress.
_BYTES_TO_READ_HERE = 50_000_000
# Each costs about 25 MB, and past this many the disk is the limit.
_MOST_WORKERS = 6
_FILES_AT_A_TIME = 8

_inherited_pricing: Pricing


class Job(Struct, frozen=True):
    path: Path
    signature: Signature
    columns: dict[str, str]
    copies: Copies


def summarise_all(
    jobs: Sequence[Job], pricing: Pricing, progress: Callable[[float], None]
) -> dict[Path, Summary]:
    """`progress` is told the share that is done."""
    summaries: dict[Path, Summary] = {}
    done, total = 0, sum(job.signature.size for job in jobs) or 1
    shared = [job for job in jobs if job.signature.size < _BYTES_TO_READ_HERE]
    workers = min(os.cpu_count() or 1, _MOST_WORKERS, len(shared))
    if workers > 1 and sum(job.signature.size for job in shared) >= _BYTES_FOR_WORKERS:
        for job, summary in zip(shared, _in_workers(shared, pricing, workers), strict=True):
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


def _in_workers(jobs: Sequence[Job], pricing: Pricing, workers: int) -> Iterator[Summary]:
    """In the order of `jobs`."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    # Loaded before forking, so that workers share one copy.
    providers()
    load_price_list()
    unpack = msgpack.Decoder(tuple[Summary, DayPrices]).decode
    pool = ProcessPoolExecutor(workers, get_context("fork"), _start_worker, (pricing,))
    try:
        for packed in pool.map(_work, jobs, chunksize=_FILES_AT_A_TIME):
            summary, learned = unpack(packed)
            pricing.remember(learned)
            yield summary
    except BrokenProcessPool as error:
        raise WarmlineError("A process that was reading transcripts was killed.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(pricing: Pricing) -> None:
    global _inherited_pricing
    _inherited_pricing = pricing
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _work(job: Job) -> bytes:
    """Packed here, since pickling structs takes several times as long."""
    _inherited_pricing.learned = {}
    return msgpack.encode((_summarise(job, _inherited_pricing, None), _inherited_pricing.learned))


def _summarise(job: Job, pricing: Pricing, progress: Callable[[float], None] | None) -> Summary:
    source = Source(job.path, columns=job.columns, progress=progress)
    listed, rows, position = CallList(), [], 0

    def take(calls: list[BilledCall]) -> None:
        nonlocal position
        listed.origin = source.origin
        listed.add(calls)
        mark_copies(calls, job.copies, position)
        position += len(calls)
        rows.extend(rows_of(calls, pricing))
        source.skip("copied from another session", sum(map(attrgetter("inherited"), calls)))

    outcome = read_in_parts(source, take)
    if outcome.problem:
        return Summary(job.signature, job.columns, CallList(), Copies(), [], outcome)
    listed.seniority = source.created or listed.seniority
    return Summary(job.signature, job.columns, listed, job.copies, rows, outcome)
