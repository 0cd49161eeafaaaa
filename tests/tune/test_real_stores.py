"""The audit of the store that a real client wrote, against what the lab's provider billed it."""

import json
import sqlite3

import pytest

from tests.support.peers import INSTALLED
from tests.support.transcripts import SONNET, audit, iso, millis, totals, write
from warmline.lab.peers.driver import driver_named
from warmline.lab.peers.run import obstacle, run_scenario
from warmline.lab.peers.scenarios import SCENARIOS, Scenario, Turn
from warmline.lab.verify import verify
from warmline.profiler.audit.calls import explain_paths
from warmline.profiler.tune.settings import parse_change
from warmline.wire.usage import Usage

# For each client, words from the requests that leave no usage anywhere in its store.
UNRECORDED = {
    "claude-code": (),
    "cline": (),
    "codex": (),
    "deepseek-harness": ("Generate the session title",),
    "gemini-cli": ("Generate a new <state_snapshot>", "evaluate the <state_snapshot>"),
    "kilo": (),
    "omp": (),
    "opencode-1": ("title generator",),
    "opencode-2": (),
    "pi": (),
    "warmline": (),
}


def installed(peer):
    if not INSTALLED.has(driver := driver_named(peer)):
        pytest.skip(f"{peer} is not installed: run `make peers`")
    return driver


def all_that_it_can_do(driver):
    """A subagent, a resumed turn and a compaction."""
    can = {name for name, scenario in SCENARIOS.items() if not obstacle(driver, scenario)}
    turns = [SCENARIOS["subagent" if "subagent" in can else "restart"].turns[0]]
    turns += [Turn("Is that all?")] if "restart" in can else []
    turns += [SCENARIOS["compaction"].turns[-1]] if "compaction" in can else []
    return Scenario("whole", tuple(turns)), "subagent" in can


@pytest.mark.peers
@pytest.mark.timeout(900)
@pytest.mark.parametrize("peer", UNRECORDED)
def test_the_audit_equals_the_bill(peer, tmp_path, monkeypatch):
    driver = installed(peer)
    scenario, delegates = all_that_it_can_do(driver)
    run = run_scenario(driver, scenario, tmp_path, INSTALLED)
    assert run.faults == []
    billed = [
        each.usage
        for each in run.exchanges
        if not any(words.encode() in each.body for words in UNRECORDED[peer])
    ]
    assert (len(billed) < len(run.exchanges)) == bool(UNRECORDED[peer])
    monkeypatch.setenv("HOME", str(run.users["first"].home))
    monkeypatch.setenv("WARMLINE_HOME", str(run.users["first"].home / ".warmline"))
    found = audit()
    # pi asks for a summary in two calls, and records their sum.
    calls = len(billed) - (peer == "pi")
    assert found["totals"] == sum(billed, Usage()).counts() | {"calls": calls}
    assert len(found["by"]["role"]) == 1 + delegates
    assert [line["name"] for line in found["by"]["project"]] == [str(run.users["first"].workspace)]


@pytest.mark.peers
@pytest.mark.timeout(600)
@pytest.mark.parametrize("change", ["PI_CACHE_RETENTION=long", "providers.cacheRetention=long"])
def test_the_audit_sees_the_lifetime_that_a_client_was_given(change, tmp_path):
    change = parse_change(change)
    installed(change.setting.agent)
    assert verify(change, tmp_path, INSTALLED).verified
    audited, billed = (
        sum((each.finding.call.usage for each in explain_paths([tmp_path / path])), Usage())
        for path in ("setting/first/home", "setting/capture.jsonl")
    )
    assert audited.writes_by_ttl == {"1h": billed.cache_write}


def test_pi_s_keep_alive_is_not_taken_for_a_summary(tmp_path):
    usage = {"cacheWrite": 9000, "cacheWrite1h": 9000}
    step = {"role": "assistant", "model": SONNET, "usage": usage}
    ping = {"type": "usage", "kind": "cache_warm", "usage": {"cacheRead": 9000, "output": 1}}
    entries = [
        {"type": "message", "id": "a", "timestamp": iso(0), "message": step},
        ping | {"id": "b", "parentId": "a", "timestamp": iso(3240)},
    ]
    first, second = (each.finding for each in explain_paths([write(tmp_path / "1.jsonl", entries)]))
    assert (first.ttl, second.call.purpose) == ("1h", "keepalive")


@pytest.mark.parametrize(
    ("fork_of", "uncached", "expected"),
    [
        (None, 500, (2, 500, 0, 0, 13)),
        (None, 0, (1, 100, 0, 0, 10)),
        ("p", 500, (1, 100, 0, 0, 10)),
    ],
)
def test_opencode_2_s_title_is_counted_from_the_totals(tmp_path, fork_of, uncached, expected):
    message = {"model": {"id": SONNET}, "tokens": {"input": 100, "output": 10}}
    database = sqlite3.connect(tmp_path / "opencode.db", isolation_level=None)
    database.executescript("""
        CREATE TABLE session_v2 (id, fork_session_id, time_created, tokens_input, tokens_output);
        CREATE TABLE session_message (session_id, type, time_created, data);
    """)
    database.execute(
        "INSERT INTO session_v2 VALUES ('s', ?, ?, ?, 13)", (fork_of, millis(0), uncached)
    )
    row = (millis(1), json.dumps(message))
    database.execute("INSERT INTO session_message VALUES ('s', 'assistant', ?, ?)", row)
    database.close()
    assert totals(tmp_path) == expected
