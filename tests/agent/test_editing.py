"""`edit` as the agent runs it: with rules, hooks, admission and a command to follow."""

import json

import pytest

from tests.support.agents import KEY, call
from warmline.lab.script import Answer
from warmline.session.events import ToolFinished
from warmline.wire.messages import Text

EDITS = [
    {"path": "app.py", "old": "value_1 = 1\n", "new": "value_1 = 'one'\n"},
    {"path": "AGENTS.md", "old": "tabs", "new": "spaces"},
]


def results(bench):
    return [event.result for event in bench.shown(ToolFinished)]


def hook(on, command):
    return f"[[hooks]]\non = '{on}'\ncommand = '''{command}'''\n"


async def test_hooks_see_each_file_and_then_the_command(bench):
    bench.settings(hook("before_tool", "cat >> ../calls; echo >> ../calls"))
    then = r"grep -c one app.py; printf '\033[31mred\033[0m'; exit 3"
    await bench.turn("go", [call("edit", edits=EDITS, then=then)])
    [result] = results(bench)
    assert result.text == f"Edited app.py.\nEdited AGENTS.md.\n$ {then}\n1\nred\n[exit code 3]"
    lines = (bench.workspace.parent / "calls").read_text().splitlines()
    assert [json.loads(line)["arguments"] for line in lines] == [*EDITS, {"command": then}]


async def test_then_needs_the_shells_permission_and_edits_that_succeeded(bench):
    bench.settings("[permissions]\nallow = ['edit']\n")
    await bench.turn("go", [call("edit", **EDITS[0], then="touch ran")], approve_all=False)
    await bench.turn("go", [call("edit", edits=EDITS[::-1], then="touch ran")])
    denied, failed = results(bench)
    assert denied.text.startswith("Edited app.py.\n$ touch ran\nDenied")
    assert failed.text.startswith("No edit was made")
    assert not (bench.workspace / "ran").exists()
    assert "tabs" in (bench.workspace / "AGENTS.md").read_text()


async def test_one_denied_file_stops_all_the_edits(bench):
    bench.settings("[permissions]\ndeny = ['edit(AGENTS.md)']\n")
    await bench.turn("go", [call("edit", edits=EDITS)])
    assert "Denied" in results(bench)[0].text
    assert "one" not in (bench.workspace / "app.py").read_text()


async def test_a_denial_does_not_tell_what_the_file_holds(bench):
    bench.settings("[permissions]\ndeny = ['edit(AGENTS.md)']\n")
    missing = {"path": "app.py", "old": "absent", "new": "x"}
    guesses = [{"path": "AGENTS.md", "old": old, "new": "x"} for old in ("tabs", "Use taps.")]
    await bench.turn("go", [call("edit", edits=[guess, missing]) for guess in guesses])
    denial = "Denied: the rule edit(AGENTS.md) forbids `AGENTS.md`."
    assert [result.text for result in results(bench)] == [denial] * 2


async def test_a_read_in_the_same_reply_does_not_count_as_seen(bench):
    read, write = call("read", path="app.py"), call("write", path="app.py", content="new\n")
    await bench.turn("go", [Answer(calls=[*read.calls, *write.calls]), write])
    assert [result.is_error for result in results(bench)] == [False, True, False]


async def test_a_file_can_be_written_twice_in_one_reply(bench):
    writes = [call("write", path="new", content=text).calls[0] for text in ("a\n", "b\n")]
    await bench.turn("go", [Answer(calls=writes)])
    assert (bench.workspace / "new").read_text() == "b\n"


@pytest.mark.parametrize(
    ("typed", "added", "is_written"),
    [("@app.py", "", True), ("@app.py:1-59", "", False), ("@app.py", "mine = 1\n", False)],
)
async def test_an_attached_file_counts_as_read(bench, typed, added, is_written):
    file = bench.workspace / "app.py"
    bench.lab.script = [Answer("Seen.")]
    async with bench.agent() as agent:
        [mention] = agent.mentions(typed)
        file.write_text(file.read_text() + added)
        await agent.turn(Text(typed), mention.part)
    await bench.turn("go", [call("write", path="app.py", content="new")], continue_latest=True)
    assert (file.read_text() == "new") == is_written


async def test_every_edited_file_stays_known_after_a_restart(bench):
    reads = [call("read", path=edit["path"]) for edit in EDITS]
    await bench.turn("go", [*reads, call("edit", edits=EDITS)])
    await bench.turn("go", [call("write", path="AGENTS.md", content="")], continue_latest=True)
    assert (bench.workspace / "AGENTS.md").read_text() == ""


async def test_the_providers_key_is_not_replaced_by_its_mask(bench):
    (bench.workspace / ".env").write_text(f"KEY={KEY}\nDEBUG=0\n")
    await bench.turn("go", [call("read", path=".env")])
    changed = results(bench)[0].text.replace("DEBUG=0", "DEBUG=1")
    steps = [call("write", path=name, content=changed) for name in (".env", ".env.copy")]
    await bench.turn("go", steps, continue_latest=True)
    assert all("mask for a secret" in result.text for result in results(bench)[1:])
    assert KEY in (bench.workspace / ".env").read_text()


async def test_a_placeholder_that_looks_like_a_mask_can_be_written_and_copied(bench):
    text = 'curl -H "x-api-key: [ANTHROPIC_API_KEY]"\n'
    steps = [call("write", path="a.md", content=text), call("read", path="a.md")]
    await bench.turn("go", [*steps, call("write", path="b.md", content=text)])
    assert (bench.workspace / "b.md").read_text() == text


async def test_a_wrong_value_deep_in_the_arguments_is_answered_with_the_right_ones(bench):
    items = [{"text": "a", "status": "done"}]
    await bench.turn("go", [call("use", name="todo", arguments={"items": items})])
    assert '"completed" | "in_progress" | "pending"' in results(bench)[0].text
