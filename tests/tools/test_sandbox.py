import os
import socket
import sys

import pytest

from tests.support.workbench import Workbench
from warmline.config.settings import SandboxSettings
from warmline.tools.environment import scrubbed


@pytest.fixture
def repo(boxed):
    boxed.put("sub/a", "a")
    boxed.git("init", "-q")
    boxed.git("add", ".")
    boxed.git("commit", "-qm", "first")
    return boxed


@pytest.mark.parametrize("place", [".", "sub", "../linked"])
async def test_git_works_but_its_hooks_and_config_are_safe(repo, place):
    repo.git("worktree", "add", "-q", "../linked")
    bench = Workbench((repo.workspace / place).resolve())
    bench.set(sandbox=SandboxSettings())
    before = set(bench.workspace.iterdir())
    command = "touch b && git add -A && git commit -qm second && touch c && git stash -uq"
    outcome = await bench.call("shell", command=command)
    assert (outcome.text, outcome.is_error) == ("", False)
    assert bench.git("show", "--format=", "--name-only").strip() in ("b", "sub/b")
    for refused in (
        "git config a.b c",
        "touch $(git rev-parse --git-common-dir)/hooks/pre-commit",
    ):
        assert not await bench.succeeds(refused)
    assert set(bench.workspace.iterdir()) - before == {bench.workspace / "b"}


async def test_temp_and_caches_are_writable_and_home_and_settings_are_not(repo):
    assert await repo.succeeds("rm $(mktemp) && touch ~/.cache/x")
    for path in ("~/.bashrc", "$WARMLINE_HOME/config.toml"):
        assert not await repo.succeeds(f"echo x > {path}")


async def test_plan_mode_mounts_the_workspace_read_only(repo):
    repo.set(read_only=True)
    assert await repo.succeeds("git status && cat sub/a")
    assert not await repo.succeeds("touch b || git commit --allow-empty -m x")


async def test_a_home_folder_at_the_root_leaves_devices_working(boxed):
    boxed.set(environ={**boxed.context.environ, "HOME": "/"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        action = boxed.prepare("shell", command=": > /dev/null")
        assert not (await action.run()).is_error


@pytest.mark.parametrize("network", [True, False])
async def test_the_network_is_on_unless_cut(boxed, network):
    boxed.set(sandbox=SandboxSettings(network=network))
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert await boxed.succeeds(f": > /dev/tcp/127.0.0.1/{server.getsockname()[1]}") == network


async def test_provider_keys_are_absent(either):
    keys = {"MY_KEY": "dummy-key", "GROQ_API_KEY": "dummy-key", "OTHER": "kept"}
    either.set(environ=scrubbed({**os.environ, **keys}, ["MY_KEY"]))
    assert await either.text("shell", command="echo $MY_KEY$GROQ_API_KEY$OTHER") == "kept\n"


@pytest.mark.parametrize("installed", [False, True])
async def test_the_user_is_told_why_there_is_no_sandbox(bench, tmp_path, installed):
    bench.set(sandbox=SandboxSettings())
    bench.only_programs(tmp_path / "bin", "bash")
    reason = "not installed" if sys.platform == "linux" else "needs Linux"
    if installed:
        reason = "cannot start here (no namespaces)"
        bench.put("../bin/bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1").chmod(0o755)
    assert not bench.prepare("shell", command="make").confined
    assert await bench.succeeds("true")
    assert reason in bench.warnings[0]
