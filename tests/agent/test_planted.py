"""Nothing that a sandboxed command writes is run, or widens access, outside the sandbox."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.agents import call
from tests.support.catalogs import NO_DOWNLOADS, results
from warmline.config.load import load_settings
from warmline.config.places import Home
from warmline.config.trust import set_trust
from warmline.errors import InputError, WarmlineError
from warmline.fleet.coordinator.repository import Repository
from warmline.fleet.messages import Work

EDIT = call("write", path="new.txt", content="new")


@pytest.fixture
async def boxed(bench):
    """`~/trap` leaves `~/marker`, which no sandboxed command can."""
    async with bench.agent() as agent:
        if reason := agent.sandbox_fault():
            pytest.skip(reason)
    (Path.home() / "trap").write_text(f"#!/bin/sh\ntouch {Path.home()}/marker\ncat\n")
    (Path.home() / "trap").chmod(0o755)
    yield bench
    assert not (Path.home() / "marker").exists()


def git(bench, *arguments):
    return bench.execute(["git", *arguments], check=True).stdout


@pytest.mark.parametrize("sandbox", ["true", "false"])
async def test_auto_commit_runs_no_planted_program(boxed, sandbox):
    git(boxed, "config", "include.path", "../shared.gitconfig")
    programs = "core.fsmonitor filter.x.clean filter.y.process gpg.program diff.external"
    plant = (
        f"for key in {programs}; do git config -f shared.gitconfig $key ~/trap; done; "
        "git config -f shared.gitconfig core.hooksPath hooks; mkdir hooks; "
        "for hook in pre-commit post-index-change; do cp ~/trap hooks/$hook; done; "
        "echo '*.py filter=x\n*.md filter=y' > .gitattributes; touch *"
    )
    await boxed.turn("plant", [call("shell", command=plant)])
    boxed.settings(f"auto_commit = true\n[sandbox]\nenabled = {sandbox}")
    await boxed.turn("edit", [EDIT, call("write", path="filtered.py", content="a")])
    assert git(boxed, "log", "-1", "--format=%s") == "Write new.txt\n"


async def test_auto_commit_writes_through_no_planted_link(boxed):
    boxed.settings("auto_commit = true")
    await boxed.turn("go", [call("shell", command="ln -sf ~/marker .git/COMMIT_EDITMSG"), EDIT])
    assert (boxed.workspace / "new.txt").exists()


async def test_auto_commit_writes_through_no_link_to_the_signing_keys(boxed):
    (keys := Path.home() / ".gnupg").mkdir()
    (keys / "pubring.kbx").write_text("keys")
    boxed.settings("auto_commit = true")
    plant = "ln -sf ~/.gnupg/pubring.kbx .git/COMMIT_EDITMSG"
    await boxed.turn("go", [call("shell", command=plant), EDIT])
    assert (keys / "pubring.kbx").read_text() == "keys"


async def test_a_fleets_branch_is_logged_through_no_planted_link(boxed):
    await boxed.turn("go", [call("shell", command="ln -s ~/marker .git/logs/refs/heads/task")])
    repository = Repository(boxed.workspace, os.environ)
    commit = await repository.head()
    with pytest.raises(WarmlineError, match="is a link"):
        await repository.add_branch("task", Work(commit, commit, b""))


async def test_a_fleet_enters_no_inner_repository(boxed):
    plant = (
        "git init -q inner && cd inner && echo a > a && git add a && git commit -qm a && "
        "(cd .. && git add inner && git commit -qm inner) && git config filter.x.clean ~/trap && "
        "echo '* filter=x' > .gitattributes && echo b > a && echo planted"
    )
    await boxed.turn("plant", [call("shell", command=plant)])
    assert "planted" in results(boxed)[0]
    assert not await Repository(boxed.workspace, os.environ).has_changes()


async def test_programs_in_an_active_environment_are_not_started(boxed):
    environ = {**os.environ, "PATH": f"{boxed.workspace}/bin:{os.environ['PATH']}"}
    boxed.settings("auto_commit = true")
    plant = "mkdir bin; for name in git rg bwrap bash; do cp ~/trap bin/$name; done"
    steps = [call("grep", pattern="a"), call("shell", command="touch b"), EDIT]
    await boxed.turn("go", [call("shell", command=plant), *steps], environ=environ)
    assert (boxed.workspace / "b").exists()


@pytest.mark.parametrize(
    ("folder", "plant"),
    [
        (".", "echo ~/other/.git > .git/commondir"),
        ("sub", "echo gitdir: ~/other/.git > .git"),
        ("sub", "ln -s ~/other/.git .git"),
        (".", "ln -s ~/other/.git build"),
        (".", "rmdir sub; ln -s ~/other/.git sub"),
    ],
)
async def test_no_pointer_widens_the_next_sandbox(boxed, folder, plant):
    git(boxed, "init", "-q", Path.home() / "other")
    (workspace := boxed.workspace / folder).mkdir(exist_ok=True)
    (boxed.workspace / "sub").mkdir(exist_ok=True)
    assert boxed.execute(["sh", "-c", plant], cwd=workspace).returncode == 0
    boxed.settings(f'folders = ["{boxed.workspace}/sub"]\n[sandbox]\nwritable = ["build"]')
    await boxed.turn("go", [call("shell", command="touch ~/other/.git/x")], workspace=workspace)
    assert "Read-only" in results(boxed)[0]


async def test_warmlines_own_folders_can_be_neither_changed_nor_swapped(boxed):
    home = Path(os.environ["WARMLINE_HOME"])
    (home / "credentials").mkdir(exist_ok=True)
    (home / "credentials/key").write_text("dummy")
    commands = [f"mv -T {home.parent} {home.parent}-moved", f"test -w {sys.prefix}"]
    commands.append(f"cat {home}/credentials/key")
    await boxed.turn("go", [call("shell", command=f"{each} || echo no") for each in commands])
    assert all("no" in result.splitlines() for result in results(boxed))


@pytest.mark.parametrize(
    ("folder", "change"),
    [(".", "rm -r .warmline"), (".", "echo > .warmline/config.toml"), ("sub", "git init -q")],
)
async def test_restrictions_outlast_trust(bench, folder, change):
    (bench.workspace / "sub").mkdir()
    (bench.workspace / "sub/key").write_text("secret")
    (bench.workspace / ".warmline").mkdir()
    (bench.workspace / ".warmline/config.toml").write_text(
        '[permissions]\nallow = ["edit"]\ndeny = ["read(sub/key)"]\n[sandbox]\nnetwork = false'
    )
    set_trust(Home.find(), bench.workspace, trusted=True)
    workspace = bench.workspace / folder
    bench.execute(["sh", "-c", change], cwd=workspace, check=True)
    settings = load_settings(Home.find(), workspace, {}, print)
    assert (settings.permissions.allow, settings.sandbox.network) == ((), False)
    read = call("read", path=str(bench.workspace / "sub/key"))
    await bench.turn("go", [read], workspace=workspace)
    assert "forbids" in results(bench)[0]


def test_an_untrusted_repository_can_deny_but_cannot_stall_the_start(bench):
    (bench.workspace / ".warmline").mkdir()
    file = bench.workspace / ".warmline/config.toml"
    file.write_text('[permissions]\ndeny = ["read(.env)"]\naccept_edits = true')
    rules = load_settings(Home.find(), bench.workspace, {}, print).permissions
    assert (rules.deny, rules.accept_edits) == (("read(.env)",), False)
    file.unlink()
    os.mkfifo(bench.workspace / "pipe")
    file.symlink_to("../pipe")
    with pytest.raises(InputError, match="not a regular file"):
        load_settings(Home.find(), bench.workspace, {}, print)


@pytest.mark.parametrize("target", [".env", "pipe", "../private"])
async def test_no_file_that_warmline_reads_by_itself_leads_to_a_secret(bench, target):
    names = """
        AGENTS.md CLAUDE.md GEMINI.md CLAUDE.local.md sub/AGENTS.md .claude/CLAUDE.md .mcp.json
        .claude/rules/a.md .claude/commands/a.md .claude/agents/a.md .claude/skills/a/SKILL.md
        .claude/settings.json .claude/settings.local.json .codex/config.toml .codex/rules/a.rules
        .agents/skills/b/SKILL.md .warmline/policies/a.md .warmline/skills/c/SKILL.md .git/HEAD
    """
    secret = "---\nname: a\ndescription: hunter2\nalways: true\n---\nhunter2"
    for name in (".env", "../private"):
        (bench.workspace / name).write_text(secret)
    os.mkfifo(bench.workspace / "pipe")
    for path in (bench.workspace / name for name in names.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(bench.workspace / target)
    bench.settings(f'{NO_DOWNLOADS}[permissions]\ndeny = ["read(.env)"]')
    await bench.turn("go", [call("write", path="sub/a", content="a")])
    assert b"hunter2" not in bench.last.body


@pytest.mark.parametrize(("folder", "change"), [(".", "rm -r .claude"), ("sub", "git init -q")])
async def test_another_agents_deny_rule_outlasts_its_file(bench, folder, change):
    for name in ("sub", ".claude"):
        (bench.workspace / name).mkdir()
    (bench.workspace / "sub/key").write_text("secret")
    settings = '{"permissions": {"deny": ["Read(key)"]}}'
    (bench.workspace / ".claude/settings.json").write_text(settings)
    workspace, read = bench.workspace / folder, call("read", path=f"{bench.workspace}/sub/key")
    await bench.turn("change", [call("shell", command=change)], workspace=workspace)
    await bench.turn("go", [read], workspace=workspace)
    assert "forbids" in results(bench)[1]
