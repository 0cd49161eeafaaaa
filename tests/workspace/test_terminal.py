import asyncio
import os
import shutil
import subprocess

import pytest

from tests.support.workbench import until
from warmline.agent.prompts import prompt
from warmline.config.settings import PermissionRules, SandboxSettings
from warmline.tools.base import ToolError
from warmline.tools.permissions import Permissions
from warmline.tools.sandbox import why_unavailable

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
# No other test process runs this very command.
SLEEP = f"sleep 600.{os.getpid()}"


@pytest.fixture
def terminal(project):
    project.commit({"a.txt": "a"})
    return project.open("shell")


@pytest.fixture
def boxed(project, terminal):
    project.set(sandbox=SandboxSettings())
    if reason := why_unavailable(project.context):
        pytest.skip(reason)
    return terminal


@pytest.fixture(params=["terminal", "boxed"])
def either(request, project):
    return request.getfixturevalue(request.param)


def is_sleeping():
    return subprocess.run(["pgrep", "-xf", SLEEP], capture_output=True).returncode == 0


async def test_it_keeps_its_state_and_shows_only_what_is_new(project, either):
    await project.use(either, text="x=$((6 * 7)); mkdir sub; cd sub; echo first\n")
    lines = (await project.use(either, text="echo $x; test -t 1 && (exit 3)\n")).split("\n")
    assert [lines[1], lines[2][:3], lines[3]] == ["42", "sub", "[exit code 3]"]
    assert "first" not in "".join(lines)
    assert "first" in await project.use(either)


async def test_text_arrives_exactly(project, terminal):
    content = "\tif 'a' \"b\" $HOME !! #{pane_id} ; \\ ~ é 日本\n%end 1 1 1\n" * 60
    text = f"mkdir d\ncat > d/f <<'END'\n{content}END\nsleep 0.3\necho $((6 * 7))\n"
    assert "\n42\n" in await project.use(terminal, text=text)
    assert (project.workspace / "d/f").read_text() == content


async def test_a_running_program_can_be_answered_and_interrupted(project, either):
    text = await project.use(either, text="read -r name; echo hello $name\n", wait=0.1)
    assert text.endswith("[No new prompt after 0.1s.]")
    assert "hello you" in await project.use(either, text="you", keys=["Enter"], wait=60)
    await project.use(either, text=f"{SLEEP}\n", wait=0)
    await until(is_sleeping)
    assert (await project.use(either, keys=["C-c"], wait=60)).endswith("[exit code 130]")


async def test_output_that_scrolled_away_is_kept_up_to_a_limit(project, terminal):
    lines = (await project.use(terminal, text="seq 500\n")).split("\n")
    assert lines[2:-1] == [str(number) for number in range(1, 501)]
    assert (await project.use(terminal, text="seq 30000\n")).startswith("[Earlier lines may be")


async def test_an_interrupted_call_leaves_the_terminal_usable(project, terminal):
    waiting = asyncio.create_task(project.use(terminal, text=f"{SLEEP}\n"))
    await until(is_sleeping)
    waiting.cancel()
    await project.use(terminal, keys=["C-c"], wait=60)
    assert "\n42\n" in await project.use(terminal, text="echo $((6 * 7))\n")


async def test_after_exit_the_next_call_gets_a_new_terminal(project, terminal):
    assert (await project.use(terminal, text="exit\n")).startswith("The terminal has ended.")
    assert (await project.use(terminal, text="true\n")).startswith("[A new terminal")


async def test_closing_ends_what_was_running(project, either):
    await project.use(either, text=f"{SLEEP} &\n")
    await until(is_sleeping)
    await project.close()
    await until(lambda: not is_sleeping())
    assert {path.name for path in project.workspace.iterdir()} == {".git", "a.txt"}


async def test_the_sandbox_holds_and_follows_the_mode(project, boxed, scratch_home):
    await project.use(boxed, text="touch inside ~/outside .git/hooks/pre-commit\n")
    project.set(read_only=True)
    assert (await project.use(boxed, text="touch planned\n")).startswith("[A new terminal")
    made = ["inside", scratch_home / "outside", ".git/hooks/pre-commit", "planned"]
    assert [(project.workspace / name).exists() for name in made] == [True, False, False, False]


@pytest.mark.parametrize("arguments", [{"keys": ["ctrl+c"]}, {"text": "a\x03"}, {"wait": -1}])
async def test_bad_arguments_say_what_to_do(project, terminal, arguments):
    with pytest.raises(ToolError, match=r"C-[cx]|The arguments are"):
        await project.use(terminal, **arguments)


@pytest.mark.parametrize(
    ("rules", "arguments", "verdict"),
    [
        ({}, {"text": "ls\n"}, "ask"),
        ({}, {}, "allow"),
        ({"allow": ["shell"]}, {"text": "ls\n"}, "ask"),
        ({"allow": ["terminal"]}, {"keys": ["C-c"]}, "allow"),
        ({"allow": ["terminal(ls*)"]}, {"text": "ls -l\n"}, "allow"),
        ({"allow": ["terminal(ls*)"]}, {"text": "ls\nrm a\n"}, "ask"),
        ({"allow": ["terminal(ls*)"]}, {"text": "ls "}, "ask"),
        ({"allow": ["terminal(ls*)"]}, {"text": "ls\n", "keys": ["Up"]}, "ask"),
        ({"allow": ["terminal"], "deny": ["shell(rm *)"]}, {"text": "ls; rm a\n"}, "deny"),
        ({"deny": ["terminal(git push)"]}, {"text": "git push", "keys": ["Enter"]}, "deny"),
    ],
)
async def test_it_has_a_rule_of_its_own(project, terminal, rules, arguments, verdict):
    action = terminal.tools[0].prepare(arguments, project.context)
    permissions = Permissions(PermissionRules(**rules), project.workspace)
    assert permissions.decide(action, read_only=False).kind == verdict


async def test_in_plan_mode_without_a_sandbox_only_a_person_can_allow_it(project, terminal):
    action = terminal.tools[0].prepare({"text": "ls\n"}, project.context)
    permissions = Permissions(PermissionRules(allow=("terminal",)), project.workspace)
    assert permissions.decide(action, read_only=True).needs_person


async def test_the_system_prompt_names_no_tool_that_is_missing(terminal):
    text = terminal.system_prompt(prompt("system"))
    assert [line for line in text.split("\n") if line.startswith("# ")] == [
        line for line in prompt("system").split("\n") if line.startswith("# ")
    ]
    assert "types into a terminal" in text
    assert "glob" not in text
    assert "discover" not in text


async def test_without_tmux_the_agent_carries_on_with_its_usual_tools(project, tmp_path):
    project.only_programs(tmp_path / "bin", "git", "bash")
    assert project.open("shell").tools is None
    assert "needs tmux: apt install tmux" in project.warnings[0]
