"""Reads files down to their rows, on several cores where there is enough to read."""

import os
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, msgpack

from warmline.cache.price_list import load_price_list
from warmline.cache.rules import providers
from warmline.errors import WarmlineError
from warmline.profiler.audit.calls import explain_all
from warmline.profiler.audit.index import Signature, Summary
from warmline.profiler.audit.pricing import DayPrices, Pricing
from warmline.profiler.audit.rows import group_calls, sum_row
from warmline.profiler.transcripts.copies import Claim, mark_copies
from warmline.profiler.transcripts.formats import read_transcript

# Below this, starting workers takes longer than it saves.
_BYTES_FOR_WORKERS = 30_000_000
# Each costs about 25 MB, and past this many the disk is the limit.
_MOST_WORKERS = 6
_FILES_AT_A_TIME = 8

_inherited_pricing: Pricing


class Job(Struct, frozen=True):
    path: Path
    signature: Signature
    copies: list[str] = []


def summarise_all(jobs: Sequence[Job], pricing: Pricing) -> Iterator[Summary]:
    """In the order of `jobs`."""
    workers = min(os.cpu_count() or 1, _MOST_WORKERS, len(jobs))
    if workers < 2 or sum(job.signature.size for job in jobs) < _BYTES_FOR_WORKERS:
        yield from (_summarise(job, pricing) for job in jobs)
        return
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
    return msgpack.encode((_summarise(job, _inherited_pricing), _inherited_pricing.learned))


def _summarise(job: Job, pricing: Pricing) -> Summary:
    transcript = read_transcript(job.path)
    claim = Claim.of(transcript)
    mark_copies(transcript, job.copies)
    rows = [
        sum_row(key, calls, pricing.rules(key.model).seconds(calls[-1].finding.ttl))
        for key, calls in group_calls(explain_all([transcript], pricing)).items()
    ]
    skipped = dict(transcript.skipped)
    if copied := sum(call.inherited for call in transcript.calls):
        skipped["copied from another session"] = copied
    return Summary(
        job.signature, claim, job.copies, rows, skipped, transcript.recognised, transcript.problem
    )
