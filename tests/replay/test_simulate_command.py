import json
import os
import subprocess

import pytest

from tests.support.agents import WARMLINE, call

ROWS = [
    {"trace": 1, "t": 0, "input": 50_000, "shared_prev": 0, "stop": "tool_use"},
    {"trace": 1, "t": 400, "input": 51_000, "shared_prev": 50_000, "stop": "end_turn"},
    {"trace": 1, "stream": "agent_001", "t": 5, "input": 9_000, "shared_prev": 0},
]
LINES = [json.dumps(row) for row in ROWS]


def simulate(*arguments):
    command = [WARMLINE, "simulate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def report(*arguments):
    done = simulate(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "requests.jsonl"
    path.write_text("\n".join(LINES))
    return path


def test_a_trace_is_reported_with_its_subagents_apart(trace):
    found = report(trace.parent, "--read-multiplier", 0.05)
    assert found["policies"]["5m"]["cost"] == 101_000 * 1.25
    assert found["policies"]["1h"]["cost"] == 51_000 * 2 + 50_000 * 0.05
    assert found["policies"]["lossless"]["handoffs"] == 0
    assert found["subagents"]["policies"]["5m"]["cost"] == 9_000 * 1.25
    assert (found["basis"], found["requests"]) == ("simulated", 2)


def test_the_tables_say_what_they_assume(trace):
    shown = simulate(trace).stdout
    for words in ("Simulated: 1 session, 2 requests", "126,250", "expired", "reads at 0.1x"):
        assert words in shown


def test_a_trace_saved_on_windows_in_another_order_gives_the_same(trace):
    clean = report(trace)
    lines = [*LINES[:0:-1], json.dumps(ROWS[0] | {"stream": "Main "})]
    trace.write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    assert report(trace) == clean


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "Found no model calls"),
        (LINES[0] + "\n{", [], "line 2"),
        (LINES[0].replace("50000", "-1"), [], "$.input"),
        (LINES[0], ["--read-multiplier", "nan"], "from 0 to 1"),
        ('{"type": "session", "format": 99, "workspace": "."}', [], "Upgrade Warmline"),
    ],
)
def test_unusable_input_is_explained(trace, content, options, message):
    trace.write_text(content)
    done = simulate(trace, *options)
    assert done.returncode == 2
    assert message in done.stderr


async def test_warmlines_own_sessions_are_replayed(timed_bench):
    await timed_bench.turn("Look", [call("read", path="app.py")])
    timed_bench.clock.advance(600)
    await timed_bench.turn("Again", continue_latest=True)
    first, second, third = (each.usage.prompt for each in timed_bench.lab.exchanges)

    causes = report(os.environ["WARMLINE_HOME"])["policies"]["5m"]["causes"]

    assert causes["read"] == pytest.approx(first * 0.1)
    assert causes["expired"] == second * 1.25
    assert causes["new"] == (third - first) * 1.25
    assert causes["history_edit"] == 0
