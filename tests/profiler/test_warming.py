"""`--ttl` and `--keep-warm`, with the lab's provider and a clock that the test moves."""

import pytest

from tests.support.requests import prose, request, step, until, user, wired
from warmline.lab.script import Answer, ScriptedCall
from warmline.profiler.proxy.warming import Warming

OPENING = [user("Run the slow tests."), *step("a")]
LATER = [*OPENING, *step("b")]
KEY = {"x-api-key": "dummy"}


def calling(_):
    return Answer(calls=[ScriptedCall("read", {"path": "b"})])


def pass_keepalive(wire):
    until(lambda: wire.clock.sleepers)
    count = len(wire.lab.exchanges)
    wire.clock.advance_to(wire.clock.sleepers[0])
    until(lambda: len(wire.proxy.calls()) > count)


def pings(wire):
    return [exchange for exchange in wire.lab.exchanges if exchange.keepalive]


def test_keepalives_carry_a_cache_through_a_long_tool_call():
    with wired(calling, warming=Warming(None, True, 2)) as wire:
        wire.send(request(*OPENING, stream=True), headers=KEY)
        pass_keepalive(wire)
        pass_keepalive(wire)
        wire.clock.advance(60)
        verdict = wire.send(request(*LATER, stream=True), headers=KEY)
        calls = wire.proxy.calls()
    cached = wire.lab.exchanges[0].usage.prompt
    assert [(ping.usage.cache_read, ping.usage.output) for ping in pings(wire)] == [(cached, 0)] * 2
    assert pings(wire)[0].headers["x-api-key"] == "dummy"
    assert (verdict.predecessor, verdict.kind, calls[-1].usage.cache_read) == (1, None, cached)
    assert [call.keepalive for call in calls] == [False, True, True, False]


def test_responses_are_kept_warm_by_prewarming():
    tools = [{"type": "function", "name": "read", "parameters": {}}]
    body = {"model": "gpt-5.6-sol", "tools": tools, "input": prose("task")}
    with wired(calling, warming=Warming(None, True, 2)) as wire:
        wire.send(body, "responses")
        pass_keepalive(wire)
    assert pings(wire)[0].usage.cache_read == wire.lab.exchanges[0].usage.prompt


def test_the_next_request_ends_the_wait():
    with wired(calling, warming=Warming(None, True, 2)) as wire:
        wire.send(request(*OPENING))
        until(lambda: wire.clock.sleepers)
        [first] = wire.clock.sleepers
        wire.clock.advance(100)
        wire.send(request(*LATER))
        until(lambda: wire.clock.sleepers == [first + 100])


@pytest.mark.parametrize("trouble", ["cap", "miss"])
def test_keepalives_stop_at_the_cap_and_after_a_miss(trouble):
    # One keep-alive of this prompt costs about $0.0009, or $0.0109 if it misses.
    warming, said = Warming(None, True, 0.011 if trouble == "cap" else 2), []
    with wired(calling, warming=warming, warn=said.append) as wire:
        wire.send(request(*OPENING))
        if trouble == "miss":
            wire.lab.simulator.forget()
        pass_keepalive(wire)
        if trouble == "cap":
            until(lambda: wire.clock.sleepers)
            wire.clock.advance_to(wire.clock.sleepers[0])
        until(lambda: not wire.proxy._warmer._is_pinging())
    assert len(pings(wire)) == 1
    assert ("would pass the cap" in "".join(said)) == (trouble == "cap")


def test_no_keepalive_is_sent_after_a_suspend_that_outlasted_the_cache():
    with wired(calling, warming=Warming(None, True, 2)) as wire:
        wire.send(request(*OPENING))
        until(lambda: wire.clock.sleepers)
        wire.clock.advance(3600)
        until(lambda: not wire.proxy._warmer._is_pinging())
    assert pings(wire) == []


@pytest.mark.parametrize(
    ("fields", "headers", "warning"),
    [
        ({}, {"authorization": "Bearer sk-ant-oat01-dummy"}, "for API keys"),
        ({"model": "claude-never-priced"}, {}, "unpriced"),
        ({"thinking": {"type": "enabled", "budget_tokens": 50}}, {}, "no safe keep-alive"),
    ],
)
def test_what_cannot_be_kept_warm_says_why(fields, headers, warning):
    said = []
    with wired(calling, warming=Warming(None, True, 2), warn=said.append) as wire:
        wire.send(request(*OPENING, **fields), headers=headers)
        until(lambda: said)
        assert wire.clock.sleepers == []
    assert warning in said[0]


def test_a_longer_lifetime_outlasts_a_wait_and_leaves_the_prompt_alone():
    with wired(warming=Warming("1h", False, 2)) as wire:
        wire.send(request(*OPENING))
        wire.clock.advance(1800)
        assert wire.send(request(*LATER)).kind is None
    first = wire.lab.exchanges[0]
    assert first.usage.writes_by_ttl == {"1h": first.usage.prompt}
    for block in (first.json["system"][-1], first.json["messages"][-1]["content"][-1]):
        assert block["cache_control"].pop("ttl") == "1h"
    assert first.json == request(*OPENING)


def test_the_longer_lifetime_of_openai():
    with wired(warming=Warming("12h", False, 2)) as wire:
        wire.send({"model": "gpt-5.6-sol", "input": prose("task")}, "responses")
    assert list(wire.lab.exchanges[0].usage.writes_by_ttl) == ["12h"]


@pytest.mark.parametrize(("thinking", "ttl"), [("adaptive", "5m"), ("enabled", "1h")])
def test_auto_buys_the_hour_where_there_is_no_safe_keepalive(thinking, ttl):
    with wired(warming=Warming("auto", True, 2), warn=lambda _: None) as wire:
        wire.send(request(*OPENING, thinking={"type": thinking}))
    assert list(wire.lab.exchanges[0].usage.writes_by_ttl) == [ttl]


@pytest.mark.parametrize(
    ("ttl", "cap", "warning"), [("1h", 0.001, "now off"), ("7h", 2, "not sell")]
)
def test_markers_are_left_alone_past_the_cap_or_for_an_unsold_lifetime(ttl, cap, warning):
    said = []
    with wired(warming=Warming(ttl, False, cap), warn=said.append) as wire:
        wire.send(request(*OPENING))
    assert wire.lab.exchanges[0].json == request(*OPENING)
    assert warning in said[0]


def test_a_malformed_body_is_still_forwarded():
    with wired(warming=Warming("1h", False, 2)) as wire:
        assert "malformed request" in wire.post(b'{"model": ').text


def test_a_failure_while_keeping_warm_is_reported(monkeypatch):
    monkeypatch.setattr("warmline.profiler.proxy.warming.decide", None)
    said = []
    with wired(calling, warming=Warming(None, True, 2), warn=said.append) as wire:
        wire.send(request(*OPENING))
        until(lambda: said)
    assert said == ["Keep-alives stopped on a fault in Warmline (TypeError)."]
