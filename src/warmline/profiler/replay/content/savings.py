"""What each setting would have saved on a user's sessions, replayed one at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate
from typing import TypeVar

from msgspec import Struct

from warmline.cache.waits import Wait
from warmline.errors import InputError
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.replay.compare import reference_model
from warmline.profiler.replay.content.compare import (
    ContentOutcome,
    bill_session,
    histories_for,
    outcomes,
    waits_of,
)
from warmline.profiler.replay.content.pricing import Billed, billed_for, input_price, own_cache
from warmline.profiler.replay.content.recording import Recording
from warmline.profiler.replay.content.sessions import SessionFile
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.workers import in_workers, worker_count

_Result = TypeVar("_Result")

# Of the time. The second pass replays four policies, and looks for misses.
_FIRST_PASS = 0.15
# Below this, starting workers takes longer than it saves.
_CALLS_FOR_WORKERS = 500
_LEAST_ALIKE = 10
_SHORTEST_FILLER = 40


class Unpriced(Struct, frozen=True):
    session: str
    models: list[str]


class Coverage(Struct, frozen=True):
    """Which sessions the figures are for, and what those were really billed."""

    sessions: int
    steps: int
    read_multiplier: float | None
    """None where each session has its own model's cache."""
    billed: Billed | None
    """For the sessions that have a price."""
    unpriced: list[Unpriced]
    scrubbed: list[str]
    """Sessions whose text was blanked out, so that their savings are false."""
    calls_left_out: int
    """Those of subagents, and of sources whose text cannot be read."""
    billed_left_out: Billed | None


class Savings(Struct, frozen=True):
    outcomes: dict[str, ContentOutcome]
    coverage: Coverage


class _Survey(Struct, frozen=True):
    """What the first pass learns of a session."""

    waits: list[Wait]
    has_results: bool
    is_scrubbed: bool


def replay_sessions(
    sessions: Sequence[SessionFile],
    other_calls: Sequence[BilledCall],
    pricing: Pricing,
    read_multiplier: float | None,
    warn: Callable[[str], None],
    progress: Callable[[float], None],
) -> Savings | None:
    """None where no session holds a tool's result.

    Each session's policy learns from the others' waits, so every file is read twice.
    """
    warn = cache(warn)  # Both passes find the same faults.
    surveys = _for_each(sessions, _survey, warn, lambda share: progress(share * _FIRST_PASS))
    if not any(survey.has_results for survey in surveys.values()):
        return None
    learned = histories_for([survey.waits for survey in surveys.values()])
    histories = dict(zip(surveys, learned, strict=True))
    caches = {
        session: own_cache(session.own_calls, pricing)
        if read_multiplier is None
        else reference_model(read_multiplier)
        for session in surveys
    }
    bills = _for_each(
        list(surveys),
        lambda session, branches: bill_session(branches, *caches[session], histories[session]),
        warn,
        lambda share: progress(_FIRST_PASS + share * (1 - _FIRST_PASS)),
    )
    if not bills:
        return None
    prices = {session: input_price(session.own_calls, pricing) for session in bills}
    unpriced = [session for session in bills if prices[session] is None]
    left_out = [*other_calls, *_own_calls(each for each in sessions if each not in bills)]
    coverage = Coverage(
        sessions=len(bills),
        steps=sum(each["baseline"].steps for each in bills.values()),
        read_multiplier=read_multiplier,
        billed=billed_for(_own_calls(each for each in bills if prices[each] is not None), pricing),
        unpriced=[Unpriced(each.name, _unpriced_models(each, pricing)) for each in unpriced],
        scrubbed=[session.name for session in bills if surveys[session].is_scrubbed],
        calls_left_out=len(left_out),
        billed_left_out=billed_for(left_out, pricing),
    )
    return Savings(outcomes(list(bills.values()), list(prices.values())), coverage)


def _for_each(
    sessions: Sequence[SessionFile],
    work: Callable[[SessionFile, list[Recording]], _Result],
    warn: Callable[[str], None],
    progress: Callable[[float], None],
) -> dict[SessionFile, _Result]:
    """A process holds one session's text at a time. One that cannot be read is left out."""

    def attempt(session: SessionFile) -> tuple[_Result | None, list[str]]:
        warnings: list[str] = []
        try:
            branches = session.recordings(warnings.append)
            return work(session, branches) if branches else None, warnings
        except InputError as error:
            return None, [str(error)]
        except RecursionError:
            return None, [f"Cannot replay {session.path}: a call is nested too deeply."]

    total = sum(len(session.calls) for session in sessions)
    done = accumulate(len(session.calls) for session in sessions)
    is_shared = total >= _CALLS_FOR_WORKERS and worker_count(len(sessions)) > 1
    attempts = in_workers(attempt, sessions) if is_shared else map(attempt, sessions)
    results: dict[SessionFile, _Result] = {}
    for session, calls, (result, warnings) in zip(sessions, done, attempts, strict=True):
        for warning in warnings:
            warn(warning)
        if result is not None:
            results[session] = result
        progress(calls / total)
    return results


def _survey(_: SessionFile, branches: list[Recording]) -> _Survey:
    results = [call.result for each in branches for step in each.steps for call in step.calls]
    return _Survey(waits_of(branches), any(results), _are_scrubbed(results))


def _own_calls(sessions: Iterable[SessionFile]) -> list[BilledCall]:
    return [call for session in sessions for call in session.own_calls]


def _unpriced_models(session: SessionFile, pricing: Pricing) -> list[str]:
    calls = (call for call in session.own_calls if pricing.rates(call) is None)
    return sorted({f"{call.model} ({call.tier})" if call.tier else call.model for call in calls})


def _are_scrubbed(results: Sequence[str]) -> bool:
    """Filler such as `xxx`, or one placeholder throughout, repeats itself and is never missed."""
    texts = [text for text in results if text]
    if len(texts) >= _LEAST_ALIKE and len(set(texts)) == 1:
        return True
    return 2 * sum(map(len, filter(_is_filler, texts))) > sum(map(len, texts))


def _is_filler(text: str) -> bool:
    """Scrubbers keep at most the kind of each character, as with `x`, `X` and `0`."""
    return len(text) >= _SHORTEST_FILLER and sum(map(str.isalnum, set(text))) <= 3
