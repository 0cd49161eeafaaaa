"""Shares work on transcripts among forked processes, which inherit all that is already loaded."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from warmline.errors import WarmlineError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

# Each costs about 25 MB, and past this many the disk is the limit.
_MOST_WORKERS = 6

_inherited: tuple[Callable[[Any], Any], Sequence[Any]]


def worker_count(jobs: int) -> int:
    return min(os.cpu_count() or 1, _MOST_WORKERS, jobs)


def in_workers(
    work: Callable[[_Job], _Result], jobs: Sequence[_Job], at_a_time: int = 1
) -> Iterator[_Result]:
    """In the order of `jobs`. Only the results are pickled."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(worker_count(len(jobs)), get_context("fork"), _start, (work, jobs))
    try:
        yield from pool.map(_do, range(len(jobs)), chunksize=at_a_time)
    except BrokenProcessPool as error:
        raise WarmlineError("A process that was reading transcripts was killed.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[Any], Any], jobs: Sequence[Any]) -> None:
    global _inherited
    _inherited = work, jobs
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _do(number: int) -> Any:
    work, jobs = _inherited
    return work(jobs[number])
