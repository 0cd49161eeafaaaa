"""The shared prefix: written once, forked by all, and kept warm. All as the lab billed it."""

from collections import Counter

import pytest

from tests.support.agents import CLAUDE, GPT, call, extends
from tests.support.fleets import BRIEFING, fifty_tasks, statuses, task
from warmline.lab.script import Answer

DEEPSEEK = "deepseek/deepseek-v4-pro"
OLDER_GPT = "openai/gpt-5.4"


def test_fifty_tasks_write_the_prefix_once_and_many_times_without_warming(fleet):
    assert fifty_tasks(fleet) == 1
    assert fifty_tasks(fleet, "--no-warm", "--name", "control") == 6


@pytest.mark.parametrize(("model", "writes"), [(GPT, 1), (OLDER_GPT, 1), (DEEPSEEK, 2)])
def test_other_routes_are_warmed_by_a_ping_or_by_the_first_tasks(fleet, model, writes):
    fleet.scripts["*"] = [Answer("Done.", seconds=0.7)]
    fleet.write(*"abcd")
    with fleet.on_lab(provider=model.partition("/")[0]):
        fleet.report("--workers", "3", model=model)
    assert fleet.prefix_writes(1024) == writes
    assert len(fleet.pings) == (model == GPT)


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_a_briefing_is_explored_once_and_every_task_reads_all_of_it(fleet, model):
    flags = fleet.brief(call("read", path="app.py"), call("write", path="no", content="no"))
    fleet.scripts["*"] = [call("edit", path="app.py", old="value_7 = 7", new="value_7 = 8")]
    fleet.write(*(task(name, accept="grep 'value_7 = 8' app.py && test ! -e no") for name in "abc"))

    report = fleet.report(*flags, "--workers", "2", model=model)

    assert set(statuses(report).values()) == {"accepted"}
    (ping,) = fleet.pings
    assert (len(fleet.requests(BRIEFING)), report["shared"]["calls"]) == (3, 4)
    assert b"Finished briefing." in ping.body
    for name in "abc":
        first = fleet.requests(name)[0]
        assert extends(ping, first)
        assert first.usage.cache_read == ping.usage.cache_read + ping.usage.cache_write

    fleet.write("a-later-one")
    fleet.report(*flags, model=model)
    assert len(fleet.requests(BRIEFING)) == 3


@pytest.mark.parametrize("keepalive", ["auto", "off"])
def test_the_briefing_is_kept_warm_while_a_task_is_queued(fleet, keepalive):
    name = CLAUDE.partition("/")[2]
    fleet.settings(
        f'[models."{name}"]\nttl_seconds = 4\n[roles.headless]\nkeepalive = "{keepalive}"'
    )
    flags = fleet.brief(call("read", path="app.py"))
    fleet.scripts["*"] = []
    fleet.write(task("slow", accept="sleep 5"), "queued")
    with fleet.on_lab(overrides={name: {"ttl_seconds": 4}}):
        fleet.report(*flags, "--workers", "1")
    (queued,) = fleet.requests("queued")
    briefing = fleet.pings[0].usage.cache_read + fleet.pings[0].usage.cache_write
    assert queued.usage.cache_read == (briefing if keepalive == "auto" else 0)
    assert (len(fleet.pings) > 1) == (keepalive == "auto")
    assert queued is fleet.exchanges[-1]


@pytest.mark.parametrize(("model", "keys"), [(GPT, 1), (OLDER_GPT, 2)])
def test_one_cache_key_or_a_few_where_the_rate_of_one_is_limited(fleet, model, keys):
    fleet.write(*"abcd")
    fleet.report("--workers", "4", model=model)
    used = [{each.json["prompt_cache_key"] for each in fleet.requests(name)} for name in "abcd"]
    assert list(Counter(key for (key,) in used).values()) == [4 // keys] * keys
    assert fleet.prefix_writes(1024) == keys
