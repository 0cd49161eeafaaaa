"""Megabytes of output must not keep Ctrl-C waiting."""

import asyncio
import threading

import pytest

from tests.support.agents import CLAUDE, call, split, until
from tests.support.catalogs import notes, results
from warmline.admission import pipeline
from warmline.admission.tidying import tidied
from warmline.agent.session_manager import SessionManager
from warmline.lab.script import Answer
from warmline.wire.messages import Text

HUGE = r"printf '0%%\r100%%\n'; seq 200000"


@pytest.fixture
def threads(monkeypatch):
    """Those in which a long text was tidied."""
    threads = []

    def watched(text, *arguments):
        threads.extend([threading.current_thread()] * (len(text) > 10_000))
        return tidied(text, *arguments)

    monkeypatch.setattr(pipeline, "tidied", watched)
    return threads


async def test_huge_output_is_tidied_once_and_off_the_event_loop(bench, threads):
    await bench.turn("go", [call("shell", command=HUGE)])
    [thread], [result] = threads, results(bench)
    assert thread is not threading.current_thread()
    assert result.startswith("100%\n1\n2\n")
    assert result.rstrip().endswith("199999\n200000")


async def test_so_is_that_of_the_users_own_command(bench, threads):
    options, services = split(
        model=CLAUDE, base_url=bench.base_url(CLAUDE), workspace=bench.workspace
    )
    async with SessionManager(options, bench.events.append, services) as sessions:
        assert (await sessions.run_command(HUGE, lambda _: None)).startswith("100%\n1\n2\n")
    [thread] = threads
    assert thread is not threading.current_thread()


async def test_a_jobs_news_can_be_interrupted_and_is_not_lost(bench, monkeypatch):
    began, released = threading.Event(), threading.Event()

    def held(*arguments):
        began.set()
        assert released.wait(30)
        return tidied(*arguments)

    job = call("shell", command=f"until [ -e go ]; do sleep 0.02; done; {HUGE}", background=True)
    bench.lab.script = [job, Answer("Started."), Answer("Seen.")]
    async with bench.agent() as agent:
        await agent.turn(Text("go"))
        (bench.workspace / "go").touch()
        await until(agent.ended_jobs)
        monkeypatch.setattr(pipeline, "tidied", held)
        turn = asyncio.create_task(agent.turn(Text("And?")))
        await until(began.is_set)
        turn.cancel()
        await asyncio.wait([turn])
        released.set()
        await agent.turn()
    [news] = notes(bench, "job")
    assert "199999\n200000" in news
