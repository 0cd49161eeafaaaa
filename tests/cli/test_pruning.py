import json
import os
import re
import time

import pytest
from click.testing import CliRunner

from tests.support.agents import CLAUDE, call
from warmline.agent import doctor
from warmline.agent.options import Options, Services
from warmline.agent.session_manager import SessionManager
from warmline.cli.commands.sessions import command
from warmline.config.places import Home
from warmline.lab.script import Answer
from warmline.session.events import UserMessage
from warmline.session.store import list_logs
from warmline.wire.messages import Text


@pytest.fixture
def sessions(bench, monkeypatch):
    """Runs the command in a thread, as it starts an event loop of its own."""
    from concurrent.futures import ThreadPoolExecutor

    monkeypatch.chdir(bench.workspace)
    with ThreadPoolExecutor(1) as pool:
        yield lambda *arguments: pool.submit(CliRunner().invoke, command, arguments).result()


def manager(bench, **choices):
    route = {"model": CLAUDE, "base_url": bench.lab.url, "approve_all": True}
    return SessionManager(
        Options(workspace=bench.workspace, **route, **choices), bench.events.append, Services()
    )


async def work(bench, name, days_ago=0):
    bench.lab.script = [call("write", path=name, content=os.urandom(20_000).hex()), Answer("done")]
    async with manager(bench) as opened:
        await opened.turn(Text(name))
        log = opened.agent.parts.recorder.log.path
    os.utime(log, (0, time.time() - days_ago * 86_400))
    (bench.workspace / name).unlink()
    return log


async def test_prune_removes_only_what_is_named_old_and_agreed_to(bench, sessions):
    old, new = await work(bench, "old", days_ago=40), await work(bench, "new")
    before = json.loads(sessions("prune", "--json").stdout)
    assert before["removed"] == {} and before["sizes"]["snapshots"] > 40_000
    assert "Nothing was removed" in sessions("prune", "--yes").stdout
    assert "--yes" in str(sessions("prune", "sessions").exception)
    assert json.loads(sessions("prune", "--json").stdout) == before

    removed = json.loads(sessions("prune", "snapshots", "--yes", "--json").stdout)["removed"]
    assert 20_000 < removed["snapshots"] < 40_000
    for log, can_rewind in ((new, True), (old, False)):
        async with manager(bench, resume=log.stem) as opened:
            assert bool(await opened.files_to_rewind(opened.rewind_points()[0])) == can_rewind

    async with manager(bench, resume=new.stem):
        result = sessions("prune", "sessions", "snapshots", "--older-than", "0", "--yes")
    assert "A session is open" in result.stderr
    assert list_logs(Home.find()) == [new]


def test_doctor_mentions_large_state(tmp_path):
    assert doctor._state(tmp_path).status == "ok"
    with (tmp_path / "large").open("wb") as file:
        file.truncate(3_000_000_000)
    assert "3 GB" in (detail := doctor._state(tmp_path).detail) and "sessions prune" in detail


async def test_a_limited_list_reads_only_the_logs_that_it_shows(bench, sessions):
    log = await work(bench, "first")
    (older := log.with_stem("older")).write_text("not a log\n")
    os.utime(older, (0, 0))
    limited = sessions("--limit", "1")
    assert "first" in limited.stdout
    assert limited.stderr == "1 older session not shown. --limit 0 lists all.\n"
    assert "is not a Warmline session log" in sessions("list", "--limit", "0").stderr


async def test_the_list_follows_logs_that_grow_are_rewritten_or_are_damaged(bench, sessions):
    def listed():
        [row] = json.loads(sessions("--json").stdout)["sessions"]
        return row["title"], row["model"], row["steps"]

    log = await work(bench, "first")
    assert listed() == listed() == ("first", CLAUDE, 2)
    other = "anthropic/claude-opus-4-8"
    await bench.turn('{"type":"reply","purpose":"step"', model=other, resume=log.stem)
    assert listed() == ("first", other, 3)
    lines = [json.dumps(json.loads(line)) for line in log.read_text().splitlines()]
    log.write_text("\r\n".join([*lines, '{"type":"us']))
    log.parent.with_suffix(".index").write_text("torn")
    assert listed() == ("first", other, 3)
    log.write_text("not a log\n")
    assert "is not a Warmline session log" in sessions().stderr


@pytest.mark.parametrize("padding", [0, 20_000, 200_000])
@pytest.mark.parametrize("numbered", [True, False])
async def test_a_row_is_the_same_from_a_logs_ends_as_from_all_of_it(
    bench, sessions, padding, numbered
):
    log = await work(bench, "first")
    other = "anthropic/claude-opus-4-8"
    async with bench.agent(other, resume=log.stem) as agent:
        agent.parts.recorder.record(UserMessage((Text("x" * padding),)))
    assert log.read_text().count(f',"step":2,"model":"{CLAUDE}"') == 1
    if not numbered:
        log.write_text(re.sub(r',"step":\d+,"model":"[^"]*"', "", log.read_text()))
    [row] = json.loads(sessions("--json").stdout)["sessions"]
    assert (row["title"], row["model"], row["steps"]) == ("first", other, 2)
