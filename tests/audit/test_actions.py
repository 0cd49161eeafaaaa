"""The audit's advice: from recent calls, within the waste, and the same as `tune`'s."""

import json
import random

import pytest

from tests.support.transcripts import SONNET, audit, iso, reply, run, write


def sessions(folder, count, waits, *, ttl="5m", day=0):
    lifetime = {"5m": 300, "1h": 3600}[ttl]
    for number in range(count):
        name, at, held = f"{ttl}-{day}-{number}", day * 86_400, 50_000
        records = [reply(f"{name}-first", at, 0, held, ttl=ttl, sessionId=name)]
        for wait in waits():
            at, read, held = at + wait, held * (wait < lifetime), held + 2000
            records.append(reply(f"{name}-{at}", at, read, held - read, ttl=ttl, sessionId=name))
        write(folder / f"{name}.jsonl", records)


@pytest.mark.parametrize("days_ago", [5, 120])
def test_a_team_that_has_moved_to_the_long_lifetime_is_not_told_to(tmp_path, days_ago):
    sessions(tmp_path, 10, lambda: [900] * 4)
    assert "Use the 1h lifetime" in audit(tmp_path)["actions"][0]["fix"]
    sessions(tmp_path, 10, lambda: [900] * 4, ttl="1h", day=days_ago)
    report = audit(tmp_path)
    assert report["wasted"] > 1
    assert report["actions"] == []


def test_a_fault_that_ended_months_ago_is_no_action(tmp_path):
    write(tmp_path / "old.jsonl", [reply("a", 0, 0, 90_000), reply("b", 9, 0, 91_000)])
    sessions(tmp_path, 1, lambda: [7200], day=90)
    assert [action["kind"] for action in audit(tmp_path)["actions"]] == ["expired"]


@pytest.mark.parametrize("seed", range(12))
def test_actions_agree_with_tune_and_stay_within_the_waste(tmp_path, seed):
    pick = random.Random(seed)
    slow = pick.choice([0, 0.03, 0.1, 0.5])

    def waits():
        return pick.choices([20, 900, 9000], [1 - slow, slow, 0.03], k=12)

    sessions(tmp_path, pick.choice([4, 9, 14]), waits, ttl=pick.choice(["5m", "1h"]))
    report = audit(tmp_path)
    [role] = json.loads(run("tune", "--json", tmp_path).stdout)["roles"]
    advised = [-action["cheaper_by"] for action in report["actions"] if action["cheaper_by"]]
    assert advised == pytest.approx([role["difference"]] if role["verdict"] == "change" else [])
    assert sum(action["dollars"] or 0 for action in report["actions"]) <= report["wasted"] + 1e-9


def unrecorded(folder, lifetime, day=0):
    """An export without lifetimes, in which one step of each session misses for another reason."""
    rows = []
    for number in range(10):
        at, held = day * 86_400, 0
        for step, wait in enumerate([0, 900, 20, 900, 900, 900]):
            at, read, held = at + wait, held * (wait < lifetime and step != 4), held + 20_000
            counts = {"uncached": 0, "cache_read": read, "cache_write": held - read, "output": 9}
            rows.append(
                {"timestamp": iso(at), "model": SONNET, "session": f"{day}-{number}"} | counts
            )
    write(folder / f"{day}.jsonl", rows)


@pytest.mark.parametrize(("before", "now", "current"), [(300, 3600, "1h"), (3600, 300, "5m")])
def test_a_lifetime_that_is_not_recorded_is_told_from_the_latest_reads(
    tmp_path, before, now, current
):
    unrecorded(tmp_path, before)
    unrecorded(tmp_path, now, day=3)
    report = audit(tmp_path)
    [role] = json.loads(run("tune", "--json", tmp_path).stdout)["roles"]
    assert role["current"] == current
    assert any("Use the 1h" in each["fix"] for each in report["actions"]) == (current == "5m")
    assert any("1h lifetime that is not" in each for each in report["caveats"]) == (current == "1h")
