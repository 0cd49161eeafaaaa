"""Limits that hold for the whole fleet: tasks at once, dollars, and the provider's rate."""

import asyncio

from tests.support.agents import call
from tests.support.fleets import statuses, step_of
from warmline.fleet.coordinator.gate import Gate, Ticket
from warmline.fleet.messages import Settle
from warmline.lab.script import Answer, Fault


def test_no_more_tasks_run_at_once_than_there_are_workers(fleet):
    fleet.scripts["*"] = [call("shell", command="sleep 1")]
    fleet.write(*"abcde")
    fleet.report("--workers", "2")
    spans = [(first.at, last.at) for first, last in map(fleet.requests, "abcde")]
    assert max(sum(start <= at < end for start, end in spans) for at, _ in spans) == 2


def test_the_limit_on_dollars_holds_across_tasks_and_runs(fleet):
    fleet.scripts["*"] = [call("read", path="app.py"), call("glob", pattern="*")]
    fleet.write(*"abcdefgh")
    flags = ("--workers", "2", "--max-dollars")

    report = fleet.report(*flags, "0.015", code=1)

    assert 0.01 < report["total"]["cost"]["dollars"] <= 0.015
    assert "Stopped at the limit of $0.0150" in report["stopped"]
    assert set(statuses(report).values()) == {"done", "unfinished"}
    sent = len(fleet.exchanges)
    fleet.report(*flags, "0.01", code=1)
    assert len(fleet.exchanges) == sent
    assert fleet.report(*flags, "1")["total"]["accepted"] == 8
    assert all([step_of(each) for each in fleet.requests(name)] == [0, 1, 2] for name in "abcdefgh")


def test_a_429_for_one_task_holds_back_the_others(fleet):
    refused = []

    def steady(exchange):
        return Answer("Done.") if refused else call("shell", command="sleep 0.3")

    def unlucky(exchange):
        if refused:
            return Answer("Done.")
        # Just after the other's request, which is then in its command and not on the wire.
        if fleet.requests("steady") and exchange.at - fleet.requests("steady")[-1].at < 0.1:
            refused.append(exchange.at)
            return Fault(429, "slow down", {"retry-after": "3"})
        return call("glob", pattern="*")

    fleet.scripts = {"steady": steady, "unlucky": unlucky}
    fleet.write("steady", "unlucky")
    fleet.report("--workers", "2", "--max-steps", "5000")
    assert fleet.requests("steady")[-1].at >= refused[0] + 3


async def test_a_burst_of_429s_halves_the_requests_at_once_and_answers_let_them_grow():
    gate = Gate(None, 0)

    async def admitted():
        tickets = [Ticket() for _ in range(8)]
        asks = [asyncio.create_task(gate.admit(ticket)) for ticket in tickets]
        await asyncio.sleep(0.01)
        for ask in asks:
            ask.cancel()
        return [ticket for ticket, ask in zip(tickets, asks, strict=True) if ask.done()]

    for ticket in await admitted():
        gate.settle(ticket, Settle(0, answered=False, rate_limited=True, retry_after=0))
    rounds = []
    for _ in range(7):
        rounds.append(len(tickets := await admitted()))
        for ticket in tickets:
            gate.settle(ticket, Settle(0, answered=True))
    assert (rounds[0], rounds[-1]) == (4, 8)
    assert rounds == sorted(rounds)
