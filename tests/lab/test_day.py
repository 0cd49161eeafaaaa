"""The headline benchmark's own machinery, on traces made up here."""

import asyncio
import json
import math

import pytest
from msgspec.structs import replace

from benchmarks.day import entrants
from benchmarks.day.costs import cost_by_cause, floor, rates_at
from benchmarks.day.hosted import Account, Recorded
from benchmarks.day.pings import Pings, with_pings
from benchmarks.day.run import work_through
from benchmarks.day.team import share_saved
from benchmarks.day.workload import read_day
from tests.support.peers import INSTALLED
from warmline.lab.clock import SkippingClock
from warmline.lab.peers.actions import Batch, Read
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer
from warmline.wire.usage import Usage

MODEL = "anthropic/claude-sonnet-4-6"
HEAD, GROWTH, SAID = 15_000, 1_000, 100


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Three turns a trace. The fourth request waits ten minutes for a command."""
    folder = tmp_path_factory.mktemp("traces")
    lengths = {1: 29, 2: 30, 3: 101, 4: 31, 5: 32}
    streams = [
        {"trace": trace, "stream": "main", "tool_tokens": HEAD, "system_tokens": 0}
        for trace in lengths
    ]
    requests = [
        {
            "trace": trace,
            "stream": "main",
            "t": 5 * number + 595 * (number > 3),
            "input": HEAD + GROWTH * number,
            "output": SAID,
            "stop": "end_turn" if number in (9, 19) else "tool_use",
        }
        for trace, length in lengths.items()
        for number in range(length)
    ]
    for name, rows in ("streams", streams), ("requests", requests):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return read_day(folder)


@pytest.fixture(scope="module")
def worked(day, tmp_path_factory):
    """The first turn, and the requests that it made."""
    short, requests = replace(day, sessions=[day.sessions[0][:1]]), []
    entrant = entrants.warmline(MODEL, multiple=0.1)
    folder = tmp_path_factory.mktemp("day") / "user"
    record = work_through(
        short, entrant, folder, INSTALLED, lambda e: requests.append(Recorded.of(e))
    )
    return short, record, requests


def test_the_workload_follows_the_traces(day):
    steps = [
        sum(1 + sum(isinstance(a, Batch) for a in message.turn.actions) for message in session)
        for session in day.sessions
    ]
    assert steps == [30, 31, 32]
    batches = [a for m in day.sessions[0] for a in m.turn.actions]
    assert [batch.seconds for batch in batches[:5]] == [5, 5, 5, 600, 5]
    reads = [a for batch in batches for a in batch.actions if isinstance(a, Read)]
    assert [number for number, read in enumerate(reads, 1) if not read.expect] == [10, 20]
    assert max(map(len, day.files.values())) <= 9_000
    assert len(day.files[reads[1].path]) == pytest.approx((GROWTH - SAID) * 4, abs=40)


def test_warmline_keeps_its_cache_through_a_wait_on_the_days_clock(worked):
    day, record, _ = worked
    assert [sent.at for sent in record.requests if sent.purpose == "keepalive"] == [285, 555]
    costs = cost_by_cause(record, 0.1)
    assert costs["expiry"] == costs["breaks"] == 0 < costs["keeping"]
    billed = sum(rates_at(MODEL, 0.1).cost(sent.usage) for sent in record.requests)
    assert costs.total() == pytest.approx(billed)
    assert floor(day, MODEL, 0.1) < costs["new"] + costs["history"] < 1.15 * floor(day, MODEL, 0.1)


def test_without_keep_alives_the_same_requests_pay_for_expiry(worked):
    record = worked[1]
    bare = replace(record, sessions=[[s for s in record.requests if s.purpose == "step"]])
    assert cost_by_cause(with_pings(bare, Pings(every=285, most=1)), 0.1)["expiry"] > 0
    assert cost_by_cause(with_pings(bare, Pings(every=285, most=2)), 0.1)["expiry"] == 0


def test_a_miss_within_the_lifetime_is_a_break_and_not_expiry(worked):
    first, second = worked[1].requests[1:3]
    missed = replace(second, usage=Usage(cache_write=second.usage.prompt))
    costs = cost_by_cause(replace(worked[1], sessions=[[first, missed]]), 0.1)
    assert costs["expiry"] == 0 < costs["breaks"]


def test_a_shared_head_saves_more_in_a_larger_team(worked):
    alone, ten, hundred = (share_saved(worked[1], people, 0.1) for people in (1, 10, 100))
    assert 0 == alone <= ten < hundred < 1


class HurriedClock(SkippingClock):
    async def sleep(self, seconds):
        self.skip(max(seconds, 0))


@pytest.mark.parametrize("cap", [10, 0.2])
def test_the_hosted_run_gets_the_same_bill_from_the_same_rules_and_keeps_its_cap(worked, cap):
    _, record, requests = worked
    clock = HurriedClock()
    with LabProvider(lambda _: Answer("."), clock=clock, key="a-key") as provider:
        account = Account(MODEL, provider.url, "a-key", cap, clock)
        bill = asyncio.run(account.replay_all({"Warmline": requests}))["Warmline"]
    assert 0 < bill.dollars <= cap
    assert (account.stopped is None) == (bill.requests == len(requests)) == (cap == 10)
    expected = record.requests[: bill.requests]
    assert bill.usage.cache_read == sum(sent.usage.cache_read for sent in expected)


def test_a_cap_that_is_no_number_lets_nothing_out(worked):
    with LabProvider(lambda _: Answer(".")) as provider:
        account = Account(MODEL, provider.url, "a-key", math.nan, HurriedClock())
        asyncio.run(account.replay_all({"Warmline": worked[2], "Another": worked[2]}))
    assert "spending cap" in account.stopped
    assert provider.exchanges == []
