"""Commands and skills with arguments, and agents with their own tools and model."""

import json

import pytest
from click.testing import CliRunner

from tests.support.agents import CHAT, breaks, call
from tests.support.catalogs import NO_DOWNLOADS, discover, put, results, use
from warmline.agent.questions import Answer as Choice
from warmline.cli.commands import trust
from warmline.errors import InputError
from warmline.lab.script import Answer
from warmline.session.events import ToolFinished
from warmline.session.live import Notice, SubagentEvent
from warmline.wire.messages import Text

RELEASE = """---
description: Cut a release
argument-hint: [version] [channel]
arguments: version channel
---
All: $ARGUMENTS. First: $0. Second: $ARGUMENTS[1] or $channel. \\$1 costs $5. ${CLAUDE_SKILL_DIR}/go
"""


async def expanded(bench, name, typed="", **choices):
    async with bench.agent(**choices) as agent:
        return "\n".join(part.text for part in await agent.expand_command(name, typed))


def child_results(bench):
    inner = [each.event for each in bench.shown(SubagentEvent)]
    return [event.result.text for event in inner if isinstance(event, ToolFinished)]


async def test_arguments_and_variables_are_filled_in_once(bench):
    skill = put(bench.workspace, ".claude/skills/release/SKILL.md", RELEASE)
    text = await expanded(bench, "release", """8.6 "it's $0 !`touch x`" """)
    assert (
        """All: 8.6 "it's $0 !`touch x`". First: 8.6. Second: it's $0 !`touch x` or it's""" in text
    )
    assert f"$1 costs $5. {skill.parent}/go" in text
    assert not (bench.workspace / "x").exists()
    await bench.turn("go", [use("release", arguments="9.0 beta")])
    assert "First: 9.0. Second: beta" in results(bench)[0]
    assert bench.shown(Notice) == []


def test_run_expands_a_command_and_refuses_an_unknown_one(bench):
    put(bench.workspace, ".claude/commands/git/ship.md", "Ship $ARGUMENTS now.")
    bench.lab.script = [Answer("done")] * 2
    assert bench.run("/git:ship 8.6", input="piped words").returncode == 0
    assert b"Ship 8.6 now." in bench.last.body
    assert b"piped words" in bench.last.body
    unknown = bench.run("/git:shipp 8.6")
    assert (unknown.returncode, len(bench.lab.exchanges)) == (2, 1)
    assert "Did you mean /git:ship?" in unknown.stderr
    assert bench.run("/tmp is full; why?").returncode == 0


async def test_a_commands_shell_lines_obey_the_rules_and_keep_arguments_as_text(bench):
    bench.settings('[permissions]\ndeny = ["shell(touch*)"]')
    body = 'A: !`echo $0` B: !`echo "<$0>"` C: !`touch x` @app.py @../outside.txt'
    put(bench.workspace, ".claude/commands/look.md", body)
    put(bench.workspace.parent, "outside.txt", "sesame")
    text = await expanded(bench, "look", "'a; $(echo b)'")
    assert "A: a; $(echo b) B: <a; $(echo b)> C: (`touch x` was not run." in text
    assert '<file path="app.py">' in text
    assert "sesame" not in text
    assert not (bench.workspace / "x").exists()


async def test_allowed_tools_need_consent_and_last_for_that_turn(bench, monkeypatch):
    body = "---\nallowed-tools: Bash(touch:*), Read\n---\nStamp it."
    put(bench.workspace, ".claude/commands/stamp.md", body)
    touch, asked = call("shell", command="touch x"), []

    async def two_turns(**choices):
        bench.lab.script = [touch, Answer("done")] * 2
        async with bench.agent(approve_all=False, **choices) as agent:
            await agent.turn(Text("/stamp"), *await agent.expand_command("stamp", ""))
            await agent.turn(Text("again"))
        return [not each.result.is_error for each in bench.shown(ToolFinished)[-2:]]

    async def ask(question):
        asked.append(question.title.split()[0])
        return Choice("yes" if "Bash(touch:*)" in question.detail else "no")

    assert await two_turns() == [False, False]
    assert "allowed-tools" in bench.shown(Notice)[0].text
    assert await two_turns(ask=ask) == [True, False]
    assert asked == ["/stamp", "shell"]
    assert await two_turns() == [True, False]

    put(bench.workspace, ".claude/commands/stamp.md", body.replace("touch:*", "*"))
    assert await two_turns() == [False, False]
    monkeypatch.chdir(bench.workspace)
    assert "allow Bash(*), Read during /stamp" in CliRunner().invoke(trust.command).output
    assert await two_turns() == [True, False]


async def test_codexs_prompts_count_from_one_and_take_names(bench, scratch_home):
    put(scratch_home, ".codex/prompts/pr.md", "Open $1 for $TEAM, at $$5.")
    assert "Open 12 for a b, at $5." in await expanded(bench, "prompts:pr", '12 TEAM="a b"')
    with pytest.raises(InputError, match=r"needs TEAM=\.\.\."):
        await expanded(bench, "pr", "12")


async def test_who_may_invoke_what(bench, scratch_home):
    bench.settings(NO_DOWNLOADS)
    put(bench.workspace, ".claude/commands/deploy.md", "Deploy it.")
    lore = "---\ndescription: [WIP] Deploy: lore\nuser-invocable: false\n---\nLore."
    put(bench.workspace, ".claude/skills/lore/SKILL.md", lore)
    async with bench.agent() as agent:
        assert agent.commands() == {"deploy": "Deploy it."}
    await bench.turn("go", [discover("deploy")])
    assert results(bench)[0].startswith("lore (skill): [WIP] Deploy: lore")
    assert b"Deploy it." not in bench.last.body


@pytest.mark.parametrize("query", ["create a jira ticket", "list kubernetes pods"])
async def test_discover_offers_no_built_in_for_what_is_absent(bench, query):
    bench.settings(NO_DOWNLOADS)
    await bench.turn("go", [discover(query), discover("todo list")])
    assert results(bench)[0].startswith("Nothing in the catalog matches")
    assert results(bench)[1].startswith("todo (tool)")


async def test_an_agent_has_only_its_tools_and_cannot_borrow_a_helpers(bench):
    tools = "tools: Read, Edit, Bash(echo:*), Agent\ndisallowedTools: TodoWrite"
    put(bench.workspace, ".claude/agents/fixer.md", f"---\ndescription: Fixes\n{tools}\n---\nFix.")
    write = call("write", path="x", content="1")
    steps = [call("read", path="app.py"), call("shell", command="echo hi"), write]
    steps += [
        call("shell", command="echo hi; ls"),
        call("grep", pattern="a"),
        use("todo", items=[]),
    ]
    helper = [call("agent", task="write x"), write, Answer("could not")]
    await bench.turn("go", [use("fixer", task="t"), *steps, *helper, Answer("report")])
    refused = [text.startswith("Denied: the agent fixer") for text in child_results(bench)]
    assert refused == [False, False, True, True, True, True, False]
    assert not (bench.workspace / "x").exists()
    assert len({json.dumps(json.loads(each.body)["tools"]) for each in bench.lab.exchanges}) == 1


async def test_an_agent_on_a_cheaper_model_is_priced_as_that_model(bench):
    put(bench.workspace, ".claude/agents/scout.md", "---\ndescription: D\nmodel: haiku\n---\nLook.")
    result = await bench.turn("go", [call("agent", task="t", role="scout"), Answer("report")])
    first, child, last = bench.lab.exchanges
    assert json.loads(child.body)["model"] == "claude-haiku-5-5"
    assert breaks([first, last]) == []
    async with bench.agent() as agent:
        haiku = agent.parts.runtime.tariff("anthropic/claude-haiku-5-5")
    assert result.ledger.lines[-1].dollars == pytest.approx(haiku.cost(child.usage))


@pytest.mark.parametrize(
    ("model", "wanted"), [(CHAT, "haiku"), (CHAT, "anthropic/claude-haiku-5-5")]
)
async def test_a_repositorys_agent_cannot_choose_another_provider(bench, model, wanted):
    put(bench.workspace, ".claude/agents/a.md", f"---\ndescription: D\nmodel: {wanted}\n---\nLook.")
    await bench.turn("go", [call("agent", task="t", role="a"), Answer("report")], model)
    assert {json.loads(each.body)["model"] for each in bench.lab.exchanges} == {"local-model"}
    assert wanted in bench.shown(Notice)[0].text


async def test_codexs_agents(bench):
    fields = (
        'description = "Reviews"\ndeveloper_instructions = "Be picky."\nsandbox_mode = "read-only"'
    )
    put(bench.workspace, ".codex/agents/picky.toml", fields)
    steps = [use("picky", task="t"), call("write", path="x", content="1"), Answer("report")]
    await bench.turn("go", steps)
    assert b"Be picky." in bench.lab.exchanges[1].body
    assert not (bench.workspace / "x").exists()


async def test_todo_lists_its_statuses_after_a_wrong_one(bench):
    await bench.turn("go", [use("todo", items=[{"text": "a", "status": "done"}])])
    assert all(status in results(bench)[0] for status in ("pending", "in_progress", "completed"))


async def test_a_skills_files_are_attached_wherever_the_session_starts(bench):
    root, folder = bench.workspace, ".claude/skills/look"
    put(root, f"{folder}/SKILL.md", "---\ndescription: D\n---\n@app.py @guide.md @a.txt @.env")
    for name in (f"{folder}/guide.md", "api/a.txt", "a.txt", ".env"):
        put(root, name, f"Inside {name}")
    async with bench.agent(workspace=root / "api") as agent:
        text = "".join(part.text for part in await agent.expand_command("look", ""))
    assert f'<file path="{root}/app.py">' in text
    assert f"Inside {folder}/guide.md" in text
    assert "Inside api/a.txt" in text
    assert "Inside .env" not in text
