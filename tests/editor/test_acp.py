"""The official SDK's client, talking to the real program over standard input and output."""

import asyncio
import base64
import os
import sys
from contextlib import asynccontextmanager

import acp
import pytest
from acp import schema

from tests.support import mcp_server
from tests.support.agents import CLAUDE, WARMLINE, breaks, call, extends, until
from tests.support.waits import hold, release
from warmline.lab.script import Answer, Fault


class Editor:
    def __init__(self):
        self.updates = []
        self.asked = []
        self.outcome = schema.AllowedOutcome(option_id="yes")

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        return schema.RequestPermissionResponse(outcome=self.outcome)

    def of(self, kind):
        return [update for update in self.updates if isinstance(update, kind)]

    def text(self, kind=schema.AgentMessageChunk):
        return "".join(update.content.text for update in self.of(kind))


@asynccontextmanager
async def connected(bench):
    editor = Editor()
    command = [WARMLINE, "acp", "--model", CLAUDE, "--base-url", bench.lab.url]
    async with acp.spawn_agent_process(editor, *command, env=dict(os.environ)) as (agent, process):
        editor.process = process
        assert (
            await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        ).agent_capabilities.load_session
        yield editor, agent


async def begin(agent, bench):
    return (await agent.new_session(cwd=str(bench.workspace), mcp_servers=[])).session_id


async def say(agent, session, text):
    return (
        await agent.prompt(session_id=session, prompt=[schema.TextContentBlock(text=text)])
    ).stop_reason


async def test_a_working_session(bench):
    lab, app = bench.lab, bench.workspace / "app.py"
    hold(bench.workspace)
    async with connected(bench) as (editor, agent):
        session = await begin(agent, bench)
        lab.script = [
            call("edit", path="app.py", old="value_1 = 1\n", new="value_1 = 100\n"),
            Answer("Edited it, as asked.", reasoning="Easy."),
        ]
        assert await say(agent, session, "Raise it") == "end_turn"
        [change] = editor.asked[0].content
        assert (change.path, change.new_text) == (
            str(app),
            change.old_text.replace("= 1\n", "= 100\n"),
        )
        await until(lambda: editor.text() == "Edited it, as asked.")
        assert editor.text(schema.AgentThoughtChunk) == "Easy."
        assert [u.status for u in editor.updates if hasattr(u, "tool_call_id")] == [
            "pending",
            "in_progress",
            "completed",
        ]

        lab.script = [call("shell", command="echo begun; . ./held"), Answer("Both.")]
        first = asyncio.create_task(say(agent, session, "Build"))
        await until(lambda: len(editor.asked) == 2)
        await until(lambda: "```\\nbegun\\n```" in repr(editor.of(schema.ToolCallProgress)))
        second = asyncio.create_task(say(agent, session, "and lint"))
        await asyncio.sleep(0)
        await agent.set_session_mode(session_id=session, mode_id="build")
        await release(bench.workspace)
        assert await asyncio.gather(first, second) == ["end_turn", "end_turn"]
        assert "and lint" in bench.added_last()

        lab.script = [Fault(stream="hang")]
        hanging = asyncio.create_task(say(agent, session, "Think"))
        await until(lambda: "will never" in editor.text())
        await agent.cancel(session_id=session)
        assert await hanging == "cancelled"

        await agent.set_session_mode(session_id=session, mode_id="plan")
        lab.script = [call("write", path="x", content="1"), Answer("No plan yet.")]
        await say(agent, session, "Plan")
        assert not (bench.workspace / "x").exists()
        lab.script = [
            Answer("## Plan\nWrite x."),
            call("write", path="x", content="1"),
            Answer("So."),
        ]
        await say(agent, session, "Go on")
        assert [each.title for each in editor.asked[2:]] == ["Carry out this plan?", "write x"]
        assert (bench.workspace / "x").exists()
        await until(lambda: editor.of(schema.CurrentModeUpdate))
        assert editor.of(schema.UsageUpdate)[0].cost.amount > 0
        assert breaks(lab.exchanges) == []

        lab.script = [call("write", path="AGENTS.md", content="Use tabs."), Answer("Wrote it.")]
        await say(agent, session, "/init")
        assert b"Write this repository's AGENTS.md" in bench.last.body
        await say(agent, session, "/rewind conversation")
        assert (bench.workspace / "AGENTS.md").exists()

        await say(agent, session, "/rewind 6")
        assert "value_1 = 1\n" in app.read_text()
        lab.script = [Answer("Afresh."), Answer("Loaded.")]
        await say(agent, session, "Start over")

    async with connected(bench) as (editor, agent):
        await agent.load_session(cwd=str(bench.workspace), session_id=session, mcp_servers=[])
        await until(lambda: editor.text() == "Afresh.")
        assert editor.text(schema.UserMessageChunk) == "Start over"
        await say(agent, session, "More")
    assert extends(*lab.exchanges[-2:])


async def test_the_editors_mcp_servers_are_reachable(bench):
    env = [schema.EnvVariable(name="STARTS", value=os.devnull)]
    server = schema.McpServerStdio(
        name="tools", command=sys.executable, args=[mcp_server.__file__], env=env
    )
    bench.lab.script = [
        call("use", name="tools__add", arguments={"a": 1200, "b": 34}),
        Answer("done"),
    ]
    async with connected(bench) as (_, agent):
        session = await agent.new_session(cwd=str(bench.workspace), mcp_servers=[server])
        await say(agent, session.session_id, "Add them")
    assert "1234" in bench.added_last()


async def test_a_failure_is_an_error_that_names_its_cause(bench):
    bench.lab.script = [Fault(401)]
    async with connected(bench) as (_, agent):
        with pytest.raises(acp.RequestError, match="No session"):
            await agent.load_session(cwd=str(bench.workspace), session_id="../none", mcp_servers=[])
        session = await agent.new_session(cwd=str(bench.workspace), mcp_servers=[])
        with pytest.raises(acp.RequestError, match="ANTHROPIC_API_KEY"):
            await say(agent, session.session_id, "task")


async def test_a_subagents_request_names_it_and_a_call_that_the_editor_knows(bench):
    command = "echo '*a*'\necho <(true)"
    bench.lab.script = [call("agent", task="Look"), call("shell", command=command)]
    async with connected(bench) as (editor, agent):
        editor.outcome = schema.DeniedOutcome(outcome="cancelled")
        assert await say(agent, await begin(agent, bench), "Go") == "cancelled"
        [asked] = editor.asked
        assert asked.title.startswith("worker subagent: shell")
        assert asked.content[0].content.text == f"```\n{command}\n```"
        await until(lambda: len(editor.of(schema.ToolCallStart)) == 2)
        assert editor.of(schema.ToolCallStart)[1].tool_call_id == asked.tool_call_id
    assert len(bench.lab.exchanges) == 2


async def test_a_session_loads_after_it_was_rewound_to_nothing_and_closed(bench):
    bench.lab.script = [Answer("One."), Answer("Two.")]
    async with connected(bench) as (editor, agent):
        session = await begin(agent, bench)
        await say(agent, session, "first")
        await say(agent, session, "/rewind")
        await agent.close_session(session_id=session)
        with pytest.raises(acp.RequestError, match="not open"):
            await say(agent, session, "anyone there?")
        await agent.load_session(cwd=str(bench.workspace), session_id=session, mcp_servers=[])
        await say(agent, session, "second")
        editor.process.terminate()
        assert await editor.process.wait() == 0
    async with connected(bench) as (editor, agent):
        await agent.load_session(cwd=str(bench.workspace), session_id=session, mcp_servers=[])
        await until(lambda: editor.text() == "Two.")


async def test_skills_are_commands_and_attachments_reach_the_model(bench):
    skill = bench.workspace / ".claude" / "skills" / "release"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: release\ndescription: Cut one\n---\nTag it twice.")
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(300_000)).decode()
    prompt = [
        schema.TextContentBlock(text="/release 2.0"),
        schema.ResourceContentBlock(name="notes", uri="file:///docs/my%20notes.md"),
        schema.ImageContentBlock(data=image, mime_type="image/png"),
    ]
    bench.lab.script = [Answer("Tagged."), Answer("## Goal\nRelease.")]
    async with connected(bench) as (editor, agent):
        session = await begin(agent, bench)
        await agent.prompt(session_id=session, prompt=prompt)
        for sent in ("Tag it twice.", "(/docs/my notes.md)", image):
            assert sent.encode() in bench.last.body
        [offer] = editor.of(schema.AvailableCommandsUpdate)
        names = {each.name for each in offer.available_commands}
        assert names == {"compact", "fold", "init", "recover", "release", "rewind", "unfold"}
        await say(agent, session, "/compact")
        await until(lambda: "Cache break" in editor.text())


async def test_folding_and_unfolding(bench):
    async with connected(bench) as (editor, agent):
        session = await begin(agent, bench)
        for name in range(8):
            (bench.workspace / f"f{name}").write_text(f"some line of file {name}\n" * 100)
        bench.lab.script = [*(call("read", path=f"f{name}") for name in range(8)), Answer("Read.")]
        await say(agent, session, "Read them")
        for command, said in (("/fold", "Folded"), ("/unfold", "Folding is now off")):
            await say(agent, session, command)
            await until(lambda said=said: said in editor.text())
            bench.lab.script = [Answer("Going on.")]
            await say(agent, session, "Go on")
            assert (b"steps are folded" in bench.last.body) == (command == "/fold")


async def test_a_mode_accepts_edits_and_always_covers_a_prefix(bench):
    async with connected(bench) as (editor, agent):
        session = await begin(agent, bench)
        await agent.set_session_mode(session_id=session, mode_id="accept-edits")
        editor.outcome = schema.AllowedOutcome(option_id="always")
        touches = [call("shell", command=f"touch {name}") for name in "bc"]
        bench.lab.script = [call("write", path="a", content="a"), *touches, Answer("Made.")]
        await say(agent, session, "Make them")
        assert [asked.title for asked in editor.asked] == ["shell touch b"]
    assert all((bench.workspace / name).exists() for name in "abc")


async def test_pickers_the_list_of_sessions_and_recovery(bench):
    async with connected(bench) as (_, agent):
        opened = await agent.new_session(cwd=str(bench.workspace), mcp_servers=[])
        session = opened.session_id
        assert [each.category for each in opened.config_options] == [
            "mode",
            "model",
            "thought_level",
        ]
        opus = "anthropic/claude-opus-5-5"
        for option, value in (("model", opus), ("effort", "low"), ("mode", "plan")):
            now = await agent.set_config_option(config_id=option, session_id=session, value=value)
        assert [each.current_value for each in now.config_options] == ["plan", opus, "low"]
        with pytest.raises(acp.RequestError, match="no effort"):
            await agent.set_config_option(config_id="effort", session_id=session, value="huge")
        bench.lab.script = lambda each: Fault(400) if b"Poison" in each.body else Answer("Hi")
        with pytest.raises(acp.RequestError, match="/recover"):
            await say(agent, session, "Poison")
        assert await say(agent, session, "/recover Hello") == "end_turn"
        assert bench.last.json["model"] == "claude-opus-5-5"
        assert bench.last.json["output_config"] == {"effort": "low"}
        [listed] = (await agent.list_sessions(cwd=str(bench.workspace))).sessions
        assert (listed.session_id, listed.title) == (session, "Poison")
        assert (await agent.list_sessions(cwd=str(bench.workspace.parent))).sessions == []


async def test_a_missing_key_asks_the_editor_to_authenticate(bench, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    async with connected(bench) as (_, agent):
        able = schema.ClientCapabilities(auth=schema.AuthCapabilities(terminal=True))
        hello = await agent.initialize(protocol_version=1, client_capabilities=able)
        login, key = hello.auth_methods
        assert (login.type, login.args) == ("terminal", ["login"])
        await agent.authenticate(method_id=key.id)
        with pytest.raises(acp.RequestError, match="ANTHROPIC_API_KEY") as raised:
            await begin(agent, bench)
    assert raised.value.code == -32000


async def test_a_job_that_ends_between_turns_is_shown_at_once(bench):
    hold(bench.workspace)
    job = call("shell", command="cat held; exit 3", background=True)
    bench.lab.script = [job, Answer("Started."), Answer("It failed.")]
    async with connected(bench) as (editor, agent):
        session = await begin(agent, bench)
        await say(agent, session, "Build")
        await release(bench.workspace)
        await until(lambda: "exited with code 3" in editor.text())
        assert len(bench.lab.exchanges) == 2
        await say(agent, session, "Well?")
    assert "exited with code 3" in bench.added_last()
