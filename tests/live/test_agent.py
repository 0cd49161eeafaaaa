"""`warmline run` against a real model and a real KV cache. Every count is the server's own."""

import json
import os
import subprocess
from contextlib import contextmanager
from datetime import date
from itertools import pairwise

import httpx2
import pytest
from aiohttp import web

from tests.support.agents import WARMLINE, call
from tests.support.llama import llama_server
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer
from warmline.transport.serving import LoopbackServer

pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]

SLACK = 16
# 26 hours apart, so their dates differ at every moment.
WEST, EAST = "WEST+12", "EAST-14"
FILES = {
    "fruit.txt": "mango",
    "tree.txt": "birch",
    "colour.txt": "violet",
    "animal.txt": "otter",
    "city.txt": "Lisbon",
    "metal.txt": "copper",
}


@pytest.fixture
def run(tmp_path):
    """Runs one turn in a process of its own, and returns the events."""
    for name, word in FILES.items():
        (tmp_path / name).write_text(f"{word}\n")

    def turn(prompt, base_url, *flags, zone=WEST):
        route = ["--model", "llamacpp/smollm2", "--base-url", base_url]
        finished = subprocess.run(
            [WARMLINE, "run", prompt, "--json", "--max-steps", "4", *route, *flags],
            cwd=tmp_path,
            env=os.environ | {"TZ": zone},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return [json.loads(line) for line in finished.stdout.splitlines()]

    return turn


@pytest.fixture(autouse=True)
def worked_example(run):
    """Opens the session. A model this small makes a sound call only after it has seen two."""
    for name, flags in ("fruit.txt", []), ("tree.txt", ["--continue"]):
        with LabProvider([call("read", path=name), Answer(f"The word is {FILES[name]}.")]) as lab:
            run(question(name), lab.base_url("chat"), *flags)


def question(name):
    return f"Read {name} and tell me the word in it."


def of_type(kind, events):
    return [event for event in events if event["type"] == kind]


def notes(events):
    return {note["topic"]: note["value"] for note in of_type("note", events)}


def shortfalls(turns):
    """Prints the table. For each request but the first: how much of the last was not cached."""
    rows = []
    for label, events in turns.items():
        for reply in of_type("reply", events):
            cached = reply["usage"].get("cache_read", 0)
            rows.append((label, reply["usage"].get("uncached", 0) + cached, cached))
    print(f"{'turn':<16}{'prompt':>8}{'cached':>8}")
    for label, prompt, cached in rows:
        print(f"{label:<16}{prompt:>8}{cached:>8}")
    return [prompt - cached for (_, prompt, _), (_, _, cached) in pairwise(rows)]


def test_the_cache_outlives_a_restart_a_new_date_and_a_mode_switch(run):
    with llama_server() as url:
        turns = {
            "first": run(question("colour.txt"), url, "--continue"),
            "restart": run(question("animal.txt"), url, "--continue"),
            "new date": run(question("city.txt"), url, "--continue", zone=EAST),
            "plan mode": run(question("metal.txt"), url, "-c", "--mode", "plan", zone=EAST),
        }
    assert max(shortfalls(turns)) <= SLACK

    first = turns["first"]
    assert [started["name"] for started in of_type("tool_started", first)] == ["read"]
    assert "violet" in of_type("tool_finished", first)[0]["result"]["text"]
    assert "violet" in first[-1]["text"].lower()
    assert "date" in notes(turns["new date"])
    assert notes(turns["plan mode"])["mode"] == "plan"
    assert not [event for events in turns.values() for event in of_type("break", events)]


@contextmanager
def with_date_at_the_top(upstream, today):
    """A relay that does what many agents do: it opens the system prompt with the date."""

    async def relay(request):
        body = await request.json()
        system = body["messages"][0]
        system["content"] = f"Today is {today}.\n{system['content']}"
        async with httpx2.AsyncClient(timeout=None, trust_env=False) as client:
            reply = await client.post(f"{upstream}/chat/completions", json=body)
        return web.Response(body=reply.content, status=reply.status_code)

    application = web.Application()
    application.router.add_post("/v1/chat/completions", relay)
    server = LoopbackServer(application)
    server.start()
    try:
        yield f"{server.url}/v1"
    finally:
        server.stop()


def test_a_control_that_rewrites_the_date_at_the_top_loses_the_cache(run):
    with llama_server() as upstream:
        with with_date_at_the_top(upstream, date(2026, 12, 1)) as url:
            turns = {"first": run(question("colour.txt"), url, "--continue")}
        with with_date_at_the_top(upstream, date(2026, 12, 2)) as url:
            turns["new date"] = run(question("city.txt"), url, "--continue", zone=EAST)
    same_date, new_date, *_ = shortfalls(turns)
    assert same_date <= SLACK
    assert new_date > SLACK
    assert of_type("reply", turns["new date"])[0]["usage"].get("cache_read", 0) <= 2 * SLACK
