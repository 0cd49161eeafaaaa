"""What is pinned here is released: it may grow, and never change."""

import inspect

import pytest

import warmline
from tests.support.agents import CLAUDE, breaks, call
from tests.support.bench_fixtures import bench
from warmline.lab.script import Answer, Fault

__all__ = ["bench"]
FIELDS = {
    "Delta": {"kind", "text"},
    "Notice": {"text", "level"},
    "Result": {"session", "text", "usage", "ending", "ledger"},
    "ToolStarted": {"call_id", "name", "subject"},
    "ToolFinished": {"result", "diff"},
}


def test_the_public_names():
    assert set(warmline.__all__) == {*FIELDS, "Event", "Session", "WarmlineError", "open_session"}
    for name, fields in FIELDS.items():
        assert fields <= set(getattr(warmline, name).__struct_fields__)
    assert list(inspect.signature(warmline.open_session).parameters) == [
        "model",
        "base_url",
        "workspace",
        "resume",
        "mode",
        "tools",
        "approve_all",
        "accept_edits",
        "accept_sandboxed",
    ]


def opened(bench, **choices):
    return warmline.open_session(
        model=CLAUDE, base_url=bench.lab.url, workspace=bench.workspace, **choices
    )


async def test_a_session_survives_a_loop_left_early_and_a_failure(bench):
    bench.lab.script = [Fault(stream="hang"), Fault(400, "no"), Answer("done")]
    async with opened(bench) as session:
        async for event in session.run("first"):
            if isinstance(event, warmline.Delta):
                break
        with pytest.raises(warmline.WarmlineError, match="rejected"):
            [event async for event in session.run("second")]
        events = [event async for event in session.run("third")]
    assert (events[-1].text, events[-1].session) == ("done", session.id)
    assert breaks(bench.lab.exchanges) == []


async def test_a_function_added_on_resume_leaves_the_head_alone(bench):
    async def double(number: int) -> int:
        """Twice a number."""
        return number * 2

    bench.lab.script = [
        Answer("one"),
        call("use", name="double", arguments={"number": 617}),
        Answer("two"),
    ]
    async with opened(bench) as session:
        [event async for event in session.run("first")]
    async with opened(bench, resume=session.id, tools=[double]) as session:
        [event async for event in session.run("second")]
    assert "1234" in bench.added_last()
    assert breaks(bench.lab.exchanges) == []
