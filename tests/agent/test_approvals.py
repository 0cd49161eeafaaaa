"""What the user is asked, and what each answer allows."""

import os
from pathlib import Path

import pytest

from tests.support.agents import call
from tests.support.catalogs import notes, results
from warmline.agent.questions import Answer
from warmline.errors import InputError
from warmline.lab.script import Answer as Reply
from warmline.session.live import Notice
from warmline.wire.messages import Text


class Person:
    def __init__(self, choice):
        self.choice = choice
        self.questions = []

    async def __call__(self, question):
        self.questions.append(question)
        return Answer(self.choice)


@pytest.fixture
async def boxed(bench):
    async with bench.agent() as agent:
        if reason := agent.sandbox_fault():
            pytest.skip(reason)
    return bench


async def work(bench, choice, *steps, **choices):
    person = Person(choice)
    bench.events.clear()
    await bench.turn("go", steps, **{"approve_all": False, "ask": person} | choices)
    return person.questions


def a_fix_with_its_test(bench):
    (bench.workspace / "sum.sh").write_text("echo $(($1 - $2))\n")
    (bench.workspace / "check.sh").write_text('[ "$(sh sum.sh 1 0)" = 1 ]\n')
    return [
        call("shell", command="git log --oneline | head -3 && ls && grep -rn sum --include=*.sh"),
        call("edit", path="check.sh", old='0)" = 1', new='2)" = 3'),
        call("shell", command="sh check.sh"),
        call("edit", path="sum.sh", old="-", new="+"),
        call("shell", command="cd . && sh check.sh -v 2>&1 && echo passed | tail -1"),
        call("shell", command="git status --short; git diff --stat"),
    ]


async def test_a_fix_with_its_test_takes_two_approvals(bench):
    asked = await work(bench, "always", *a_fix_with_its_test(bench))
    assert [question.rules for question in asked] == [("edit",), ("shell(sh check.sh *)",)]
    assert results(bench)[4].strip() == "passed"


async def test_with_both_modes_it_takes_none_and_without_a_sandbox_commands_still_ask(boxed):
    boxed.settings("[permissions]\naccept_edits = true")
    assert await work(boxed, "no", *a_fix_with_its_test(boxed), accept_sandboxed=True) == []
    assert results(boxed)[4].strip() == "passed"
    fetch = call("use", name="web_fetch", arguments={"url": boxed.lab.url})
    assert await work(boxed, "no", fetch, accept_sandboxed=True)
    boxed.settings("[sandbox]\nenabled = false")
    assert await work(boxed, "no", call("shell", command="touch x"), accept_sandboxed=True)
    assert not notes(boxed, "sandbox")


async def test_a_saved_rule_holds_in_later_sessions_until_it_is_removed(bench):
    assert await work(bench, "save", call("shell", command="touch a"))
    assert not await work(bench, "no", call("shell", command="touch b"))
    async with bench.agent() as agent:
        assert [(r.text, r.source) for r in agent.access.rules()] == [("shell(touch *)", "saved")]
        agent.access.remove_rule("shell(touch *)")
        with pytest.raises(InputError, match="Did you mean shell"):
            agent.access.save_rule("deny", "Bash(rm *)")
    assert await work(bench, "no", call("shell", command="touch c"))


async def test_a_denial_names_the_part_that_failed(bench):
    bench.settings('[permissions]\nallow = ["shell(touch *)"]\ndeny = ["shell(rm *)"]')
    commands = ["touch a && make all | tail -3", "touch $(id -u)", "touch a; rm a"]
    await work(bench, "no", *(call("shell", command=each) for each in commands), ask=None)
    for part, result in zip(["`make all`", "`$(id -u)`", "`rm a`"], results(bench), strict=True):
        assert part in result
    assert any("such as shell(make all *)" in notice.text for notice in bench.shown(Notice))


async def test_a_read_outside_asks_once_for_its_folder_and_never_reaches_keys(bench, tmp_path):
    keys = Path(os.environ["WARMLINE_HOME"], "credentials")
    for folder in (tmp_path / "library", keys):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "a").write_text(folder.name)
    library = str(tmp_path / "library")
    steps = [call("read", path=f"{library}/a"), call("grep", pattern="lib", path=library)]
    assert len(await work(bench, "no", *steps, call("glob", pattern=f"{library}/*"))) == 3
    assert all("refused" in result for result in results(bench))
    assert len(await work(bench, "always", *steps)) == 1
    assert results(bench)[0] == "library"
    secret = [call("read", path=str(path)) for path in (keys / "a", "/proc/self/environ")]
    await work(bench, "yes", *secret, approve_all=True)
    assert all("no tool may open it" in result for result in results(bench))


async def test_an_added_folder_can_be_changed_at_once(bench, tmp_path):
    (other := tmp_path / "other").mkdir()
    bench.lab.script = [call("write", path=str(other / "a"), content="a"), Reply("done")]
    async with bench.agent() as agent:
        agent.access.add_folder(str(other))
        await agent.turn(Text("go"))
    assert (other / "a").read_text() == "a"
    assert str(other) in notes(bench, "added folders")[0]


async def test_the_sandbox_takes_the_blame_and_only_a_person_lets_a_command_out(boxed):
    add = "git remote add origin ."
    outside = call("shell", command=add, outside=True)
    boxed.settings('[permissions]\nallow = ["shell", "*"]\naccept_sandboxed = true')
    steps = [call("shell", command=add), call("shell", command="touch ~/x"), outside]
    await work(boxed, "yes", *steps, approve_all=True, ask=None)
    assert "sandbox" in notes(boxed, "sandbox")[0]
    assert all("outside: true" in result for result in results(boxed)[:2])
    assert "only a person" in results(boxed)[2]
    assert not await work(boxed, "yes", outside, mode="plan")
    assert not boxed.execute(["git", "remote"]).stdout
    asked = await work(boxed, "always", outside, outside, approve_all=True)
    assert [question.leaves_sandbox for question in asked] == [True, True]
    assert boxed.execute(["git", "remote"]).stdout == "origin\n"


async def test_a_rule_of_its_own_can_let_a_command_out_but_not_its_input(boxed):
    boxed.settings('[permissions]\nallow = ["outside(touch *)", "outside(sh)", "job"]')
    steps = [
        call("shell", command="touch ~/x", outside=True),
        call("shell", command="touch a; rm ~/x", outside=True),
        call("shell", command="sh", outside=True, background=True),
        call("job", id="1", action="input", text="rm ~/x"),
        call("job", id="1", action="kill"),
    ]
    assert len(await work(boxed, "no", *steps, approve_all=True)) == 2
    assert (Path.home() / "x").exists()


async def test_in_plan_mode_a_failed_write_is_not_answered_with_advice_to_leave_the_sandbox(boxed):
    await work(boxed, "yes", call("shell", command="touch x"), mode="plan")
    assert results(boxed)[0].endswith("in plan mode or a read-only role.]\n[exit code 1]")


async def test_a_typed_rule_may_be_in_claude_codes_form(bench):
    async with bench.agent() as agent:
        for typed, meant in {
            "Bash(make:*)": "shell(make *)",
            "Read(//etc/hosts)": "read(/etc/hosts)",
            "mcp__wiki": "wiki__*",
            "read(/etc/hosts)": "read(/etc/hosts)",
            "Teleport": "Teleport",
        }.items():
            assert agent.access.rules_meant("allow", typed) == [meant]
