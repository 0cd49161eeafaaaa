"""One proxy for many people: scale, attribution, access, metrics, rotation and shutdown."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from tests.profiler.test_field_reports import ASK, HISTORY, NEXT, SUMMARY
from tests.profiler.test_relay import REPLY, answering, client, post, proxied
from tests.profiler.test_warming import calling, pings
from tests.support.requests import assistant, prose, request, step, until, user, wired
from warmline.lab.script import Answer
from warmline.profiler.calls import REPAIRS
from warmline.profiler.capture import read_calls, read_request
from warmline.profiler.capture_file import Retention
from warmline.profiler.check import Tally
from warmline.profiler.proxy.callers import why_protected
from warmline.profiler.proxy.server import TeamOptions
from warmline.profiler.proxy.warming import Warming
from warmline.transport.serving import LoopbackServer

__all__ = ["client"]
TOKEN = "a-dummy-token-0123456789"


def get(url, **options):
    return httpx2.get(url, trust_env=False, verify=False, **options)


async def interleave(client, proxy, conversations):
    """Each has a clock in its system prompt, and differs from the rest in one number."""
    for turn in range(3):
        for number in range(conversations):
            messages = [user(f"Task {number}"), *[assistant("Ok."), user("Go on.")] * turn]
            await post(client, proxy, json.dumps(request(*messages, system=[f"It is 9:0{turn}."])))
    return proxy.calls()


async def test_every_break_of_many_interleaved_conversations_is_found(client):
    with proxied(answering()) as proxy:
        calls = await interleave(client, proxy, 270)
    later = [(call.verdict.kind, call.number - call.verdict.predecessor) for call in calls[270:]]
    assert later == [("system_text", 270)] * 540
    assert len({call.conversation for call in calls}) == 270


@pytest.mark.parametrize("limit", [("MOST_CONVERSATIONS", 5), ("MOST_HELD_BYTES", 9000)])
async def test_past_its_limit_the_proxy_says_what_it_could_not_check(client, monkeypatch, limit):
    monkeypatch.setattr(f"warmline.profiler.proxy.analysis.memory.{limit[0]}", limit[1])
    with proxied(answering()) as proxy:
        report = Tally.of(await interleave(client, proxy, 10)).as_text()
    assert "No breaks" not in report
    assert re.search(r"Could not check \d+ requests: its conversation may have been forgot", report)


def test_a_summary_that_is_matched_with_the_wrong_conversation_hides_none_of_its_breaks():
    with wired() as wire:
        for body in (request(user("One"), *step("x")), request(*HISTORY), request(SUMMARY)):
            wire.send(body)
        assert wire.send(request(*HISTORY, *NEXT, tools=["read"])).predecessor == 2


CLAUDE_CODE = '{{"device_id":"{0}","account_uuid":"","session_id":"s-{0}"}}'


@pytest.mark.parametrize(
    ("fields", "headers", "person", "conversation"),
    [
        ({"metadata": {"user_id": "{0}"}}, {}, "{0}", None),
        ({"metadata": {"user_id": CLAUDE_CODE}}, {}, "{0}", "s-{0}"),
        ({"metadata": {"user_id": "user_{0}_account__session_s-{0}"}}, {}, "user_{0}", "s-{0}"),
        ({"metadata": {"user_id": "shared"}}, {"x-person": "{0}"}, "{0}", None),
        ({}, {"x-api-key": "secret-{0}", "x-session-id": "s-{0}"}, None, "s-{0}"),
        ({}, {"authorization": "Bearer secret-{0}"}, None, None),
    ],
)
def test_people_who_send_the_same_prompts_are_told_apart(
    tmp_path, cli, fields, headers, person, conversation
):
    def filled(value, name):
        if isinstance(value, dict):
            return {key: filled(member, name) for key, member in value.items()}
        return value.format(name)

    names, capture = ["ann", "bob", "cy"], tmp_path / "team.jsonl"
    with wired(capture=capture, team=TeamOptions(person_header="X-Person")) as wire:
        for messages in ([ASK], HISTORY):
            for name in names:
                wire.send(request(*messages, **filled(fields, name)), headers=filled(headers, name))
    calls = list(read_calls(capture))
    assert [call.verdict.predecessor for call in calls[3:]] == [1, 2, 3]
    for stated, found in ((person, "person"), (conversation, "conversation")):
        values = [getattr(call, found) for call in calls]
        assert values[:3] == values[3:]
        assert len(set(values)) == 3
        assert stated is None or values[:3] == [stated.format(name) for name in names]
    assert b"secret" not in capture.read_bytes()
    assert len(json.loads(cli("audit", capture, "--by", "user", "--json")[1])["by"]["user"]) == 3


def test_tune_finds_who_would_gain_from_a_longer_lifetime(tmp_path, cli):
    capture, reply = tmp_path / "team.jsonl", [assistant("Ok."), user("Go on.")]
    with wired(capture=capture) as wire:
        for name, wait in (("ann", 600), ("bob", 20)):
            for turns in range(4):
                for number in range(8):
                    messages = [user(prose(f"{name} {number}")), *reply * turns]
                    wire.send(request(*messages, metadata={"user_id": f"{name}_session_{number}"}))
                wire.clock.advance(wait)
    slow, quick = (cli("tune", capture, "--user", name)[1] for name in ("ann", "bob"))
    assert "1h would be cheaper. Set it in the clients, or with the proxy's --ttl" in slow
    assert "Keep 5m: it is the cheapest." in quick


def test_a_key_has_one_name_for_each_salt_and_hashes_only_hides_names(tmp_path):
    def person(salt, **options):
        with wired(team=TeamOptions(salt=salt), **options) as wire:
            fields = {"metadata": {"user_id": "ann"}} if options else {}
            wire.send(request(ASK, **fields), headers={"x-api-key": "dummy"})
            return wire.proxy.calls()[0].person

    assert person(b"one") == person(b"one") != person(b"two")
    assert re.fullmatch(r"person-\w{12}", person(b"one", capture=tmp_path / "c", hashes_only=True))


def test_a_bearer_that_is_no_key_is_a_sign_in_only_at_openais_own_host():
    assert why_protected({"Authorization": "Bearer eyJ-dummy"}, "openai")
    assert not why_protected({"Authorization": "Bearer sk-dummy"}, "openai")
    assert not why_protected({"Authorization": "Bearer eyJ-dummy"}, None)


async def test_a_token_is_demanded_and_goes_no_further(client):
    received, header = [], {"X-Warmline-Token": TOKEN}
    with proxied(
        answering(received=received), team=TeamOptions(token=TOKEN, metrics_port=0)
    ) as proxy:
        refused = [
            await post(client, proxy),
            await post(client, proxy, headers={"X-Warmline-Token": TOKEN[:-1]}),
            await post(client, proxy, path="/token/wrong/v1/messages"),
            await post(client, proxy, path="/v1/models"),
        ]
        assert ([response.status for response, _ in refused], received) == ([401] * 4, [])
        await post(client, proxy, headers=header)
        await post(client, proxy, path=f"/token/{TOKEN}/v1/messages?beta=true")
        assert len(proxy.calls()) == 2
        assert get(f"{proxy.url}/warmline/health").status_code == 200
        assert get(proxy.metrics_url).status_code == 401
        assert get(proxy.metrics_url, headers={"Authorization": f"Bearer {TOKEN}"}).is_success
    assert [each.raw_path for each, _ in received] == ["/v1/messages", "/v1/messages?beta=true"]
    assert not any(TOKEN in str(each.headers) for each, _ in received)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--repair", "markers,everything"], "Unknown repair 'everything'"),
        (["--person-header", "Authorization"], "may hold a credential"),
        (["--keep-days", "3"], "Add --capture"),
    ],
)
def test_bad_options_exit_2(cli, options, words):
    code, said = cli("proxy", "--upstream", "http://127.0.0.1:1", *options)
    assert (code, words in said) == (2, True)


def test_metrics_count_tokens_misses_and_repairs():
    with wired(repairs=REPAIRS, team=TeamOptions(metrics_port=0)) as wire:
        wire.send(request(*HISTORY, marked=False, metadata={"user_id": "ann"}))
        wire.send(request(*HISTORY, *NEXT, tools=["read"], metadata={"user_id": "ann"}))
        page = get(wire.proxy.metrics_url).text
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }
    written = sum(each.usage.cache_write for each in wire.lab.exchanges)
    assert samples["warmline_tokens_total", "anthropic/claude-sonnet-4-6", "cache_write"] == written
    assert samples["warmline_misses_total", "tool_set"] == 1
    assert samples["warmline_repairs_total", "markers", "mended"] == 1
    assert samples[("warmline_conversations",)] == 1
    assert "ann" not in page


def growing(wire, steps, start=0):
    for count in range(start, steps):
        wire.send(request(ASK, *(each for n in range(count) for each in step(f"s{n}"))))


def assert_stands_alone(path, wire):
    numbers = [call.number for call in read_calls(path)]
    for number in numbers:
        assert read_request(path, number) == wire.lab.exchanges[number - 1].prompt
    return numbers


@pytest.mark.parametrize("way", ["copy and truncate", "rename"])
def test_a_capture_that_someone_else_rotates_stays_readable(tmp_path, way):
    capture, old = tmp_path / "run.jsonl", tmp_path / "run.1"
    with wired(capture=capture) as wire:
        growing(wire, 2)
        if way == "rename":
            capture.rename(old)
        else:
            old.write_bytes(capture.read_bytes())
            os.truncate(capture, 0)
        growing(wire, 4, start=2)
    assert [assert_stands_alone(path, wire) for path in (old, capture)] == [[1, 2], [3, 4]]


def test_captures_rotate_by_size_and_each_stands_alone(tmp_path):
    with wired(capture=tmp_path / "run.jsonl", retention=Retention(megabytes=0.015)) as wire:
        growing(wire, 6)
    files = [assert_stands_alone(path, wire) for path in sorted(tmp_path.glob("run*.jsonl"))]
    assert len(files) > 2
    assert [number for numbers in files for number in numbers] == [1, 2, 3, 4, 5, 6]


def test_old_captures_expire_and_other_files_never_do(tmp_path):
    capture, mine = tmp_path / "run.jsonl", tmp_path / "run.backup.jsonl"
    with wired(capture=capture, retention=Retention(days=7)) as wire:
        wire.send(request(user("An old prompt")))
        mine.touch()
        for path in (capture, mine):
            os.utime(path, (wire.clock.now(),) * 2)
        wire.clock.advance(86_400)
        wire.send(request(ASK))
        assert len(list(tmp_path.glob("run.2*Z.jsonl"))) == 1
        wire.clock.advance(6 * 86_400)
        wire.send(request(ASK))
    assert mine.exists()
    assert not any(b"An old prompt" in path.read_bytes() for path in tmp_path.glob("run*"))


def test_a_longer_lifetime_stays_within_the_cap_when_prompts_come_at_once():
    bodies = [request(user(prose(f"task {number}", 900))) for number in range(20)]
    slow, warming = lambda _: Answer("Ok.", seconds=5), Warming("1h", False, 0.2)
    with wired(slow, warming=warming, warn=lambda _: None) as wire, ThreadPoolExecutor(20) as pool:
        posted = [pool.submit(wire.post, body) for body in bodies]
        until(lambda: len(wire.clock.sleepers) == 20)
        wire.clock.advance(5)
        assert all(each.result().is_success for each in posted)
    hour = sum(each.usage.writes_by_ttl.get("1h", 0) for each in wire.lab.exchanges)
    assert 0.1 < hour * 3e-6 * (2 - 1.25) <= 0.2


def test_keepalives_stay_within_the_cap_when_all_of_them_miss():
    with wired(calling, warming=Warming(None, True, 0.04), warn=lambda _: None) as wire:
        for number in range(8):
            wire.send(
                request(user(f"Task {number}"), *step(f"s{number}"), system=[prose(f"r{number}")])
            )
        until(lambda: len(wire.clock.sleepers) == 8)
        wire.lab.simulator.forget()
        wire.clock.advance_to(wire.clock.sleepers[0])
        until(lambda: not wire.proxy._warmer._is_pinging())
        spent = sum(call.dollars for call in wire.proxy.calls() if call.keepalive)
    assert len(pings(wire)) > 1
    assert spent <= 0.04


def test_sigterm_lets_a_reply_finish_refuses_new_requests_and_reports(tmp_path):
    begun, may_finish = threading.Event(), threading.Event()

    async def slow(incoming):
        await incoming.read()
        response = web.StreamResponse()
        await response.prepare(incoming)
        await response.write(REPLY[:9])
        begun.set()
        await asyncio.to_thread(may_finish.wait, 60)
        await response.write(REPLY[9:])
        return response

    application = web.Application()
    application.router.add_post("/v1/messages", slow)
    upstream = LoopbackServer(application)
    upstream.start()
    command = [sys.executable, "-m", "warmline", "proxy", "--upstream", upstream.url]
    command += ["--repair", "all", "--capture", "run.jsonl"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        subprocess.Popen(command, text=True, cwd=tmp_path, **pipes) as proxy,
        ThreadPoolExecutor() as pool,
    ):
        try:
            url = re.search(r"http://127.0.0.1:\d+", proxy.stderr.readline())[0]
            options = {"json": request(ASK, marked=False), "trust_env": False, "timeout": 60}
            reply = pool.submit(httpx2.post, f"{url}/v1/messages", **options)
            assert begun.wait(60)
            proxy.send_signal(signal.SIGTERM)
            until(lambda: get(f"{url}/warmline/health").status_code == 503)
            assert httpx2.post(f"{url}/v1/messages", **options).status_code == 503
            may_finish.set()
            assert reply.result().content == REPLY
            assert "Repair markers: mended 1 request" in proxy.communicate(timeout=60)[0]
        finally:
            may_finish.set()
            proxy.kill()
            upstream.stop()
    assert proxy.returncode == 0
    assert [call.status for call in read_calls(tmp_path / "run.jsonl")] == [200]
