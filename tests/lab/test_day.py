"""The headline benchmark's own machinery, on sessions made up here."""

import asyncio
import json
import lzma
import math

import pytest
import zstandard
from msgspec.structs import replace

from benchmarks.day import entrants, report
from benchmarks.day.costs import cost_by_cause, rates_at
from benchmarks.day.hosted import Account, Recorded
from benchmarks.day.pings import Pings, with_pings
from benchmarks.day.run import work_through
from benchmarks.day.team import share_saved
from benchmarks.day.workload import LEFT_OPEN, messages_of, read_day
from tests.support.peers import INSTALLED
from warmline.errors import WarmlineError
from warmline.lab.clock import SkippingClock
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer, Exchange
from warmline.profiler.replay.content.recording import Input, RecordedCall, RecordedStep, Recording
from warmline.wire.usage import Usage

MODEL = "anthropic/claude-sonnet-4-6"
HOME = "/home/user/shop"
QUOTED = "def fee_0_150(parcel): return 150"


def read(number):
    text = "".join(f"def fee_{number}_{n}(parcel): return {n}\n" for n in range(200))
    return RecordedCall("read", {"path": f"{HOME}/fees{number}.py"}, text)


def session():
    """Waits ten minutes for a command. After a night, edits a line that it read at the start."""
    check = RecordedCall("shell", {"command": "touch ran\nmake check"}, "FAIL test_fees", True)
    edit = RecordedCall("edit", {"path": f"{HOME}/fees0.py", "old": QUOTED, "new": "pass"})
    steps = [RecordedStep(at=5 * n, calls=[read(n)]) for n in range(8)]
    steps[0].inputs = [Input("Look at the fees.")]
    steps += [
        RecordedStep(at=40, calls=[check]),
        RecordedStep(at=640, text="A test fails."),
        RecordedStep(at=50_000, inputs=[Input("Mend it.")], calls=[edit]),
        RecordedStep(at=50_005, text="Mended."),
    ]
    return Recording("shop", HOME, steps)


def work(folder, recording, settings, witness=lambda _: None):
    entrant = entrants.warmline(MODEL, settings, multiple=0.1)
    return work_through([recording], entrant, folder / "user", INSTALLED, witness)


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    """The folder, the record and the requests of a day that folds."""
    folder, requests = tmp_path_factory.mktemp("day"), []
    record = work(folder, session(), "auto", lambda each: requests.append(Recorded.of(each)))
    return folder, record, requests


def test_the_day_is_the_lowest_ids_of_the_right_length_that_never_compacted(tmp_path):
    lengths = {"z-01": 100, "a-02": 99, "b-03": 201, "c-04": 150, "a-05": 200}
    for name, length in lengths.items():
        rows = [{"type": "compaction"}] * (name == "c-04") + [{"type": "assistant"}] * length
        packed = lzma.compress("\n".join(map(json.dumps, rows)).encode(), preset=0)
        (tmp_path / f"{name}.jsonl.xz").write_bytes(packed)
    assert [recording.name for recording in read_day(tmp_path)] == ["z-01", "a-05"]


def test_words_in_mid_turn_end_the_turn_and_steps_keep_their_gaps(tmp_path):
    recording = session()
    recording.steps[2].inputs = [Input("/stop", unknown_characters=100)]

    first, second, third = messages_of(recording, tmp_path)

    assert [len(step.calls) for step in first.steps] == [1, 1, 0]
    assert first.steps[0].calls[0].arguments == {"path": f"{tmp_path}/fees0.py"}
    assert (second.prompt[:7], len(second.prompt)) == ("> /stop", 107)
    assert [step.seconds for step in second.steps[-3:]] == [5, 600, 49_360]
    assert f"={QUOTED}" in third.steps[0].uses
    assert third.steps[-1].seconds == LEFT_OPEN


def test_a_step_that_uses_folded_text_pays_for_a_real_recall(worked):
    _, record, requests = worked
    purposes = [sent.purpose for sent in record.requests]
    at = purposes.index("recall")
    missed, restored = (zstandard.decompress(each.packed) for each in requests[at - 1 : at + 1])
    assert (QUOTED.encode() in missed, QUOTED.encode() in restored) == (False, True)
    assert (purposes.count("step"), purposes.count("recall")) == (len(session().steps), 1)

    outcome = report.Outcome.of(record, "warmline", "auto", 0.1)
    rates = rates_at(MODEL, 0.1)
    assert outcome.shortenings == 1
    assert outcome.sessions[0]["recalls"] > rates.cost(record.requests[at].usage)
    billed = sum(rates.cost(sent.usage) for sent in record.requests)
    assert billed < outcome.dollars < 1.01 * billed


def test_a_recorded_command_is_never_run(worked):
    assert not list(worked[0].rglob("ran"))


def test_a_harness_that_cuts_a_result_fails_the_day(tmp_path):
    line = RecordedCall("read", {"path": "wide.txt"}, "x " * 2_000 + "last_name")
    recording = Recording("wide", "", [RecordedStep(at=0, calls=[line])])
    with pytest.raises(WarmlineError, match=r"last_name .* never arrived"):
        work(tmp_path, recording, "lossless")


def test_warmline_keeps_its_cache_through_a_command_on_the_days_clock(worked):
    record = before_the_night(worked[1])
    assert [sent.at for sent in record.requests if sent.purpose == "keepalive"] == [310, 580]
    costs = cost_by_cause(record, 0.1)
    assert costs["expiry"] == costs["breaks"] == 0 < costs["keeping"]


def before_the_night(record):
    return replace(record, sessions=[[sent for sent in record.requests if sent.at <= 640]])


def test_without_keep_alives_the_same_requests_pay_for_expiry(worked):
    record = before_the_night(worked[1])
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


@pytest.mark.parametrize("cap", [10, 0.3])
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


@pytest.mark.parametrize("dialect", ["anthropic", "responses"])
def test_the_hosted_run_sends_no_reasoning_that_the_lab_signed(dialect):
    said = {"role": "assistant", "content": [{"type": "text", "text": "Hello."}]}
    thought = said | {"content": [{"type": "thinking", "thinking": "Hm."}, *said["content"]]}
    bodies = {
        "anthropic": {"messages": [thought]},
        "responses": {"input": [{"type": "reasoning"}, said]},
    }
    exchange = Exchange(dialect, {}, b"", bodies[dialect], None, 0, keepalive=False)
    sent = json.loads(zstandard.decompress(Recorded.of(exchange).packed))
    assert sent.get("messages", sent.get("input")) == [said]


def test_a_cap_that_is_no_number_lets_nothing_out(worked):
    with LabProvider(lambda _: Answer(".")) as provider:
        account = Account(MODEL, provider.url, "a-key", math.nan, HurriedClock())
        asyncio.run(account.replay_all({"Warmline": worked[2], "Another": worked[2]}))
    assert "spending cap" in account.stopped
    assert provider.exchanges == []
