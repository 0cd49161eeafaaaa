"""What each setting would have saved on a user's sessions, replayed one at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

from msgspec import Struct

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

# Of the time. The second pass replays four policies, and looks for misses.
_FIRST_PASS = 0.15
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
    waits, readable, scrubbed, has_results = [], [], [], False
    for session, branches in _read(sessions, warn, lambda share: progress(share * _FIRST_PASS)):
        readable.append(session)
        waits.append(waits_of(branches))
        results = [call.result for each in branches for step in each.steps for call in step.calls]
        has_results |= any(results)
        if _are_scrubbed(results):
            scrubbed.append(session.name)
    if not has_results:
        return None

    def second_pass(share: float) -> None:
        progress(_FIRST_PASS + share * (1 - _FIRST_PASS))

    histories = dict(zip((each.path for each in readable), histories_for(waits), strict=True))
    reference = None if read_multiplier is None else reference_model(read_multiplier)
    replayed, bills = [], []
    for session, branches in _read(readable, warn, second_pass):
        rules, rates = reference or own_cache(session.own_calls, pricing)
        replayed.append(session)
        bills.append(bill_session(branches, rules, rates, histories[session.path]))
    if not bills:
        return None

    prices = [input_price(session.own_calls, pricing) for session in replayed]
    priced = [each for each, price in zip(replayed, prices, strict=True) if price is not None]
    unpriced = [each for each, price in zip(replayed, prices, strict=True) if price is None]
    paths = {session.path for session in replayed}
    left_out = [*other_calls, *_own_calls(each for each in sessions if each.path not in paths)]
    coverage = Coverage(
        sessions=len(replayed),
        steps=sum(each["baseline"].steps for each in bills),
        read_multiplier=read_multiplier,
        billed=billed_for(_own_calls(priced), pricing),
        unpriced=[Unpriced(each.name, _unpriced_models(each, pricing)) for each in unpriced],
        scrubbed=scrubbed,
        calls_left_out=len(left_out),
        billed_left_out=billed_for(left_out, pricing),
    )
    return Savings(outcomes(bills, prices), coverage)


def _read(
    sessions: Sequence[SessionFile], warn: Callable[[str], None], progress: Callable[[float], None]
) -> Iterator[tuple[SessionFile, list[Recording]]]:
    """A file may have been damaged or removed since its bills were read."""
    total = sum(len(session.calls) for session in sessions)
    done = accumulate(len(session.calls) for session in sessions)
    for session, calls in zip(sessions, done, strict=True):
        try:
            branches = session.recordings()
        except InputError as error:
            warn(str(error))
        else:
            if branches:
                yield session, branches
        progress(calls / total)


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
