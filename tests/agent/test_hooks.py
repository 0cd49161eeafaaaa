import json
import subprocess

from tests.support.agents import breaks, call
from warmline.lab.script import Answer
from warmline.session.live import Notice

WRITE = call("write", path="x", content="1")


def hook(on, command, extra=""):
    return f"[[hooks]]\non = '{on}'\ncommand = '''{command}'''\n{extra}\n"


async def test_a_hook_gets_json_and_can_deny(bench):
    bench.settings(
        hook("before_tool", "cat > given; echo Not on Fridays.; exit 2", "tools = ['write']")
    )
    await bench.turn("task", [call("read", path="app.py"), WRITE])
    given = json.loads((bench.workspace / "given").read_text())
    assert (given["on"], given["tool"], given["arguments"]["path"]) == ("before_tool", "write", "x")
    assert not (bench.workspace / "x").exists()
    assert "Not on Fridays." in bench.added_last()


async def test_what_a_hook_prints_is_appended_as_user_text(bench):
    bench.settings(hook("after_tool", "echo Lint: one warning.") + hook("turn_end", "echo Noted."))
    await bench.turn("task", [WRITE])
    assert [b.role for b in bench.last.prompt.blocks if b"Lint: one" in b.content] == ["user"]
    await bench.turn("again", continue_latest=True)
    assert "Noted." in bench.added_last()
    assert breaks(bench.lab.exchanges) == []


async def test_a_hook_sends_the_model_back_to_work_at_most_three_times(bench):
    bench.settings(hook("turn_end", "echo Tests fail.; exit 2"))
    await bench.turn("task", [Answer("finished")] * 5)
    assert len(bench.lab.exchanges) == 4
    assert "Tests fail." in bench.added_last()


async def test_a_failing_or_slow_hook_is_reported_and_the_work_goes_on(bench):
    bench.settings(
        hook("before_tool", "exit 7") + hook("before_tool", "sleep 600", "timeout = 0.2")
    )
    await bench.turn("task", [WRITE])
    assert (bench.workspace / "x").exists()
    failed, slow = bench.shown(Notice)
    assert "exited with 7" in failed.text
    assert "took over 0.2s" in slow.text


async def test_auto_commit_takes_each_edit_and_none_of_the_users_changes(bench):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=bench.workspace, text=True)

    bench.settings("auto_commit = true")
    (bench.workspace / "AGENTS.md").write_text("Staged by the user.\n")
    git("add", "AGENTS.md")
    edits = [
        call("edit", path="x", old="1", new="2"),
        call("edit", path="AGENTS.md", old="user", new="person"),
    ]
    await bench.turn("task", [WRITE, *edits])
    assert git("log", "--format=%s").splitlines() == ["Edit x", "Write x", "Start"]
    assert git("status", "--short") == "MM AGENTS.md\n"
