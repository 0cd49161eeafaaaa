"""Warmline's own sessions and captures, against what the lab billed for them."""

import json
import re
from pathlib import Path

import msgspec
import pytest

from tests.agent.test_fold import folded_session
from tests.profiler.test_field_reports import BREAKS
from tests.support.agents import call
from tests.support.requests import wired
from tests.support.transcripts import SONNET, START, Corpus, audit, causes, kinds, run
from warmline.config.places import Home
from warmline.lab.script import Answer
from warmline.profiler.calls import ProxiedCall, Verdict
from warmline.profiler.capture import CaptureWriter
from warmline.session.events import Searched
from warmline.session.store import list_logs
from warmline.wire.usage import Usage


@pytest.fixture
def bench(timed_bench):
    timed_bench.settings('[roles.headless]\nkeepalive = "off"\nttl = "5m"')
    return timed_bench


def billed(lab):
    usages = [exchange.usage for exchange in lab.exchanges if exchange.usage]
    return {"calls": len(usages), **sum(usages, Usage()).counts()}


async def test_resumes_subagents_and_forks_add_up_to_the_bill(bench):
    subagents = [
        *(call("agent", task="Look around"), Answer("seen")),
        *(call("agent", task="Carry on", fork=True), Answer("carried on")),
    ]
    first = await bench.turn("Start", [call("read", path="app.py"), *subagents])
    run("sessions", "fork", first.session)
    bench.clock.advance(600)
    await bench.turn("Back again", resume=first.session)
    await bench.turn("Try another", resume=first.session, model="anthropic/claude-opus-5-5")
    report = audit()
    assert report["totals"] == billed(bench.lab)
    events = {kind: loss["events"] for kind, loss in report["causes"].items()}
    assert events == {"cold_start": 2, "expired": 1, "model": 1}
    assert report["rewrites_by_awaited"]["user"]["events"] == 2


async def test_an_untidy_log_is_read_and_a_newer_one_refused(bench, tmp_path):
    await bench.turn("Start", [call("read", path="app.py")])
    content = list_logs(Home.find())[0].read_bytes()
    (tmp_path / "a.jsonl").write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"", 5) + b'{"ty')
    (tmp_path / "b.jsonl").write_bytes(content.replace(b'"format":1', b'"format":99'))
    report = audit(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    assert report["totals"] == billed(bench.lab)
    assert "Upgrade Warmline" in report["unreadable"][0]


async def test_a_search_s_tokens_are_counted_and_its_fee_is_named(bench, tmp_path):
    await bench.turn("Start", [])
    searched = Searched(Usage(uncached=9000), 2, 0.02, at=START)
    content = list_logs(Home.find())[0].read_bytes() + msgspec.json.encode(searched) + b"\n"
    (tmp_path / "a.jsonl").write_bytes(content)
    report = audit(tmp_path / "a.jsonl")
    assert report["totals"]["uncached"] == billed(bench.lab)["uncached"] + 9000
    assert report["skipped"] == {"fee of a web search": 2}


def test_a_capture_keeps_the_proxy_s_verdicts(tmp_path):
    capture = tmp_path / "capture.jsonl"
    with wired(capture=capture) as wire:
        for body in BREAKS["a pruned result"][:2]:
            wire.send(body)
    report = audit(capture)
    verdict = wire.proxy.calls()[1].verdict
    assert report["totals"] == billed(wire.lab)
    assert kinds(capture) == ["cold_start", "result_pruned"]
    assert causes(capture)[1].evidence == f"{verdict.broke.path} changed"
    assert report["causes"]["result_pruned"]["tokens"] == verdict.lost_tokens
    assert report["wasted"] == pytest.approx(verdict.lost_dollars)


def test_captures_are_split_by_person_and_conversation_across_rotations(tmp_path):
    def captured(number, person, verdict):
        usage = Usage(cache_write=9000)
        names = {"conversation": f"of-{person}", "person": person}
        return ProxiedCall(
            number, START + number, "anthropic", f"anthropic/{SONNET}", verdict, 200, usage, **names
        )

    people = [f"person-{number}" for number in range(8)]
    first = [captured(n, p, Verdict("first", kind="cold_start")) for n, p in enumerate(people, 1)]
    lost = {"kind": "system_text", "lost_tokens": 8000}
    later = [captured(n + 8, p, Verdict("breaks", n, **lost)) for n, p in enumerate(people, 1)]
    for name, calls in {"run.1.jsonl": first, "run.jsonl": later}.items():
        writer = CaptureWriter(tmp_path / name, hashes_only=True)
        for each in calls:
            writer.write(each, None, None)
        writer.close()
    report = audit(tmp_path)
    assert [(line["name"], line["calls"]) for line in report["by"]["user"]] == [
        (p, 2) for p in people
    ]
    assert {kind: loss["events"] for kind, loss in report["causes"].items()} == {
        "cold_start": 8,
        "system_text": 8,
    }
    [role] = json.loads(run("tune", "--json", tmp_path).stdout)["roles"]
    assert (role["sessions"], role["verdict"]) == (8, "cheapest")


def test_simulate_replays_another_agent_s_transcripts(tmp_path):
    corpus = Corpus(tmp_path)
    for day in range(6):
        corpus.add_session(40, day=day, idle_share=0.2)
    policies = json.loads(run("simulate", tmp_path, "--json").stdout)["policies"]
    assert policies["5m"]["causes"]["expired"] > policies["1h"]["causes"]["expired"] > 0


@pytest.mark.parametrize("fixture", ["session-v1.jsonl", "capture-1.jsonl"])
@pytest.mark.parametrize(("field", "value"), [("output", 10**30), ("output", -5), ("at", 1e30)])
def test_an_impossible_number_costs_only_its_own_call(tmp_path, fixture, field, value):
    lines = (Path(__file__).parents[1] / "fixtures" / fixture).read_text().split("\n")
    path = tmp_path / "log.jsonl"
    path.write_text("\n".join(lines))
    calls = audit(path)["totals"]["calls"]
    last = max(number for number, line in enumerate(lines) if '"output":' in line)
    lines[last] = re.sub(rf'"{field}":[\d.]+', f'"{field}":{value}', lines[last])
    path.write_text("\n".join(lines))
    report = audit(path)
    assert (report["totals"]["calls"], report["skipped"]["unexpected shape"]) == (calls - 1, 1)


async def test_a_fold_is_named_as_a_cause_and_is_no_waste(bench):
    await folded_session(bench)
    report = audit()
    assert report["totals"] == billed(bench.lab)
    assert report["causes"].keys() == {"cold_start", "fold"} and not report["wasted"]
