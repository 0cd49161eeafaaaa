import asyncio
import subprocess

import pytest

from tests.support.agents import CLAUDE, call, extends, split, until
from tests.support.waits import hold, release
from warmline.agent import questions
from warmline.agent.notes.plans import is_plan
from warmline.agent.rewind.points import rewind_points
from warmline.agent.session_manager import SessionManager
from warmline.errors import WarmlineError
from warmline.lab.script import Answer, Fault
from warmline.session.live import Notice
from warmline.tools.jobs import list_jobs
from warmline.wire.messages import Text


def manager(bench, **choices):
    route = {"model": CLAUDE, "base_url": bench.lab.url}
    choices = {"approve_all": True, "kind": "interactive"} | choices
    options, services = split(workspace=bench.workspace, **route, **choices)
    return SessionManager(options, bench.events.append, services)


def git_state(folder):
    files = (path for path in (folder / ".git").rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files}


async def test_rewind_undoes_the_agents_changes_alone_and_reads_the_old_prefix(bench):
    repo = bench.workspace
    (repo / ".gitattributes").write_text("* text=auto\n")
    (repo / "dos.txt").write_bytes(b"one\r\n")
    subprocess.run(["git", "add", "."], cwd=repo, check=True, capture_output=True)
    changes = "echo x >> app.py; echo y >> dos.txt; echo new > 'new [file]'; rm AGENTS.md"
    bench.lab.script = [
        Answer("one"),
        call("shell", command=changes),
        Answer("two"),
        Answer("three"),
    ]
    original, untouched = (repo / "app.py").read_text(), git_state(repo)
    async with manager(bench) as sessions:
        await sessions.turn(Text("first"))
        await sessions.turn(Text("second"), Text("<file>attached</file>"))
        assert "+new" in await sessions.diff()
        (repo / "app.py").write_text("the user's edit")
        (repo / "mine.txt").write_text("the user's file")
        _, point = rewind_points(sessions.agent.parts.recorder.log.events)
        files = await sessions.files_to_rewind(point)
        assert (point.prompt, list(files.at_risk)) == ("second", ["app.py"])
        await sessions.rewind(point, files)
        await sessions.turn(Text("instead"))
    assert {path.name for path in repo.iterdir()} == {
        ".git",
        ".gitattributes",
        "AGENTS.md",
        "app.py",
        "dos.txt",
        "mine.txt",
    }
    assert ((repo / "app.py").read_text(), (repo / "dos.txt").read_bytes()) == (
        original,
        b"one\r\n",
    )
    assert git_state(repo) == untouched
    assert b'"second"' not in bench.last.body
    assert bench.last.usage.cache_read == bench.lab.exchanges[0].usage.prompt


async def test_a_side_question_reads_the_cache_and_leaves_the_history_alone(bench):
    bench.lab.script = [Answer("one"), Answer("an aside"), Answer("two")]
    async with manager(bench) as sessions:
        await sessions.turn(Text("first"))
        assert (await sessions.agent.parts.subagents.ask_aside("why so?")).text == "an aside"
        await sessions.turn(Text("second"))
    first, aside, second = bench.lab.exchanges
    assert extends(first, aside)
    assert b"why so?" not in second.body


async def test_rewind_spares_ignored_files_and_names_those_it_cannot_restore(bench):
    repo = bench.workspace
    (repo / ".gitignore").write_text("local.env\n*.log\n")
    (repo / "local.env").write_text("precious")
    subprocess.run(["git", "init", "-q", "vendor"], cwd=repo, check=True)
    unignore = call("shell", command="echo '*.log' > .gitignore")
    bench.lab.script = [unignore, call("write", path="a.log", content="1"), Answer("done")]
    async with manager(bench) as sessions:
        await sessions.turn(Text("first"))
        [point] = rewind_points(sessions.agent.parts.recorder.log.events)
        files = await sessions.files_to_rewind(point)
        await sessions.rewind(point, files)
    assert list(files.not_restored) == ["a.log"]
    assert (repo / "local.env").read_text() == "precious"
    assert (repo / ".gitignore").read_text() == "local.env\n*.log\n"


async def test_an_answer_of_always_outlives_the_session(bench):
    asked = []

    async def ask(question):
        asked.append(question.title)
        return questions.Answer("always")

    bench.lab.script = [
        *(call("write", path="x", content="1"), Answer("one")),
        *(call("edit", path="app.py", old="value_1 = 1\n", new=""), Answer("two")),
    ]
    async with manager(bench, approve_all=False, ask=ask) as sessions:
        await sessions.turn(Text("first"))
        await sessions.clear()
        await sessions.turn(Text("second"))
    assert asked == ["write x"]
    assert "value_1 = 1\n" not in (bench.workspace / "app.py").read_text()


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("I looked.\n\n## Plan\n\n1. Edit it.", True),
        ("**Implementation plan**\n- Edit it.", True),
        ("Here is my plan:\n\n1. Edit it.", True),
        ("Plan: edit it.", True),
        ("It has three parts:\n\n1. A parser\n2. A planner\n3. A printer", False),
        ("Before I plan this, which database do you use?", False),
    ],
)
def test_only_a_plan_is_offered_for_approval(reply, expected):
    assert is_plan(reply) == expected


@pytest.mark.parametrize("cause", ["finished", "killed", "interrupted", "resumed"])
async def test_only_a_job_that_finishes_while_the_user_waits_is_worth_waking_for(bench, cause):
    hold(bench.workspace)
    start = call("shell", command="cat held", background=True)
    bench.lab.script = [start, Fault(stream="hang") if cause == "interrupted" else Answer("Begun.")]
    async with manager(bench) as sessions:
        turn = asyncio.create_task(sessions.turn(Text("Build")))
        await until(lambda: len(bench.lab.exchanges) == 2)
        if cause == "interrupted":
            turn.cancel()
        await asyncio.wait([turn])
        assert not sessions.should_wake
        [job] = list_jobs(sessions.agent.parts.recorder.project_folder / "jobs")
        await (job.kill() if cause == "killed" else release(bench.workspace))
        await job.wait()
        if cause == "resumed":
            await sessions.fork()
        assert sessions.should_wake == (cause == "finished")


async def test_a_rewind_keeps_the_spend(bench):
    bench.lab.script = [Answer("One."), Answer("Two.")]
    async with manager(bench) as sessions:
        await sessions.turn(Text("First"))
        spent = sessions.agent.statement().total
        await sessions.rewind(sessions.rewind_points()[0], None)
        assert sessions.agent.statement().total == spent
        await sessions.turn(Text("Again"))
        assert sessions.agent.statement().total.calls == 2


async def test_a_rewind_returns_to_the_mode_of_its_message_and_a_fork_keeps_the_mode(bench):
    bench.lab.script = [Answer("ok")] * 3
    async with manager(bench) as sessions:
        for mode in ("build", "plan", "build"):
            sessions.agent.set_mode(mode)
            await sessions.turn(Text(mode))
        sessions.agent.set_mode("plan")
        await sessions.fork()
        assert sessions.agent.status().mode == "plan"
        for point in reversed(sessions.rewind_points()):
            await sessions.rewind(point, None)
            assert sessions.agent.status().mode == point.prompt


async def test_a_warning_about_the_settings_is_not_repeated_by_each_new_session(bench):
    (bench.workspace / ".mcp.json").write_text('{"mcpServers": {}}')
    async with manager(bench) as sessions:
        await sessions.clear()
    assert sum(".mcp.json" in notice.text for notice in bench.shown(Notice)) == 1


async def test_max_steps_counts_the_turns_that_jobs_start(bench):
    job = call("shell", command="until rm go; do sleep 0.02; done", background=True)
    bench.lab.script = [job, Answer("Started."), job, Answer("Again."), Answer("One too many.")]
    async with manager(bench, max_steps=4) as sessions:

        async def wake():
            (bench.workspace / "go").touch()
            await until(lambda: sessions.should_wake)
            await sessions.turn()

        await sessions.turn(Text("go"))
        await wake()
        with pytest.raises(WarmlineError, match="limit of 4 steps"):
            await wake()
    assert len(bench.lab.exchanges) == 4
