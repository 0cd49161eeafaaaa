import json
import random

import pytest

from tests.support.transcripts import START, Corpus, reply, run, write
from warmline.errors import InputError
from warmline.profiler.audit.calls import explain_paths
from warmline.profiler.audit.comparison import compare

AT = "2026-06-06"


def sessions(folder, count, *, before, after, steps=50):
    corpus = Corpus(folder)
    for _ in range(count):
        corpus.add_session(steps, day=0, idle_share=before)
        corpus.add_session(steps, day=10, idle_share=after)
    return folder


def groups(*arguments):
    report = json.loads(run("compare", "--at", AT, "--json", *arguments).stdout)
    return {(group["by"], group["name"]): group for group in report["groups"]}


def test_a_real_improvement_is_measured_by_role_project_and_wait(tmp_path):
    found = groups(sessions(tmp_path, 15, before=0.2, after=0.01))
    for group in (("all", "all"), ("role", "main"), ("project", "/code/app0")):
        assert found[group]["input_cost"]["verdict"] == "lower"
        assert found[group]["rewritten"]["interval"][1] < 0
    # The waits became rarer; each one cost what it did before.
    assert found["wait", "under 5 min"]["rewritten"]["verdict"] == "no clear change"
    assert run("compare", "--at", AT, tmp_path).stdout.startswith("Input cost was lower")


def test_an_empty_side_gets_no_table(tmp_path):
    write(tmp_path / "s.jsonl", [reply("a", 0, 0, 20_000)])
    assert len(run("compare", "--at", "2020-01-01", tmp_path).stdout.splitlines()) == 2


def test_too_little_data_gets_no_verdict(tmp_path):
    overall = groups(sessions(tmp_path, 2, before=0.3, after=0))["all", "all"]
    assert overall["input_cost"]["interval"] is None
    for day in (AT, "2030-01-01"):
        assert "too little data to tell" in run("compare", "--at", day, tmp_path).stdout


def test_a_longer_lifetime_that_nobody_needed_is_higher_cost(tmp_path):
    for number in range(12):
        at, ttl = ((0, "5m"), (10 * 86_400, "1h"))[number % 2]
        records = [
            reply(f"{number}/{n}", at + n, n * 5000, 5000, ttl=ttl, sessionId=str(number))
            for n in range(10)
        ]
        write(tmp_path / f"{number}.jsonl", records)
    overall = groups(tmp_path)["all", "all"]
    assert overall["input_cost"]["verdict"] == "higher"
    assert overall["rewritten"]["verdict"] == "no clear change"


def test_with_no_real_change_about_one_comparison_in_twenty_finds_one(tmp_path):
    """Sessions differ a great deal from each other, and are dealt to the two sides at random."""
    corpus, deal = Corpus(tmp_path), random.Random(1)
    for _ in range(24):
        corpus.add_session(deal.randrange(5, 40), idle_share=deal.choice([0.01, 0.1, 0.4]))
    calls = explain_paths([tmp_path])
    names = sorted({each.finding.call.thread.session for each in calls})
    alarms = 0
    for _ in range(200):
        later = set(deal.sample(names, 12))
        for each in calls:
            each.finding.call.at = START + (each.finding.call.thread.session in later)
        alarms += compare(calls, START + 1)[0].input_cost.verdict != "no clear change"
    assert alarms <= 16


def test_an_ambiguous_date_is_refused(tmp_path):
    with pytest.raises(InputError, match="Write it as 2026-12-01"):
        run("compare", "--at", "01/02/2026", tmp_path)
