"""In the sandbox git works, or fails before it changes anything."""

import pytest

from tests.support.workbench import Workbench
from warmline.config.settings import SandboxSettings


@pytest.fixture
def repo(boxed):
    """On main. The branch `other` differs in the files that a sandbox might protect."""
    boxed.git("init", "-q", "--initial-branch=main")
    for branch in ("main", "other"):
        boxed.git("checkout", "-qB", branch)
        for name in (".mcp.json", ".warmline/config.toml", "sub/a"):
            boxed.put(name, f"# {branch}\n")
        boxed.git("add", ".")
        boxed.git("commit", "-qm", branch)
    boxed.git("checkout", "-q", "main")
    boxed.git("remote", "add", "origin", ".")
    boxed.git("update-ref", "refs/remotes/origin/theirs", "other")
    boxed.git("config", "alias.rename", "branch -m")
    return boxed


def state(repo):
    return repo.git("status", "--porcelain", "--branch"), repo.git("for-each-ref")


@pytest.mark.parametrize(
    ("command", "branch", "content"),
    [
        ("git checkout other", "other", "other"),
        ("git switch theirs", "theirs", "other"),
        ("git merge --ff-only other", "main", "other"),
        ("git rebase other", "main", "other"),
        ("echo x > .mcp.json && git stash", "main", "main"),
        ("git branch -D other", "main", "main"),
        ("git worktree add -b new inner other && git worktree remove inner", "main", "main"),
        ("git branch -m renamed", "renamed", "main"),
        ("cd / && git -C $OLDPWD rename main renamed", "renamed", "main"),
    ],
)
async def test_git_finishes(repo, command, branch, content):
    outcome = await repo.call("shell", command=command)
    assert not outcome.is_error, outcome.text
    assert "sandbox" not in outcome.text
    assert state(repo)[0] == f"## {branch}\n"
    assert (repo.workspace / ".mcp.json").read_text() == f"# {content}\n"


@pytest.mark.parametrize(
    ("folder", "command"),
    [
        (".", "git branch -m other renamed"),
        (".", "git branch -vm other renamed"),
        ("sub", "git restore --source=other :/"),
        ("sub", "git restore -s other .."),
        (".", "git checkout --track origin/theirs"),
        (".", "git remote remove origin"),
        (".", "git branch -u origin/theirs"),
        (".", "git worktree add -b new ~/elsewhere/new"),
        (".", "git -c commit.gpgSign=true -c gpg.program=false merge --no-ff other"),
        ("sub", "git checkout other"),
        ("sub", "git switch theirs"),
        ("sub", "git merge other"),
        ("sub", "git rebase other"),
        ("sub", "git stash -u"),
    ],
)
async def test_git_refuses_what_it_could_not_finish(repo, folder, command):
    repo.git("branch", "-q", "--set-upstream-to=origin/theirs", "other")
    repo.put("untracked", "")
    bench = Workbench((repo.workspace / folder).resolve())
    bench.set(sandbox=SandboxSettings())
    before = state(repo)
    outcome = await bench.call("shell", command=command)
    assert outcome.is_error
    assert "sandbox" in outcome.text
    assert state(repo) == before


async def test_git_stops_half_way_in_no_submodule_or_worktree(repo, scratch_home):
    repo.git("checkout", "-qb", "with-library")
    repo.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", "./", "library")
    repo.git("commit", "-qm", "Add a submodule")
    repo.git("worktree", "add", "-q", scratch_home / "linked", "other")
    repo.git("config", "submodule.recurse", "true")
    before = state(repo), repo.git("worktree", "list")
    for command in (
        "mv library moved",
        "checkout --recurse-submodules main",
        "worktree remove ~/linked",
    ):
        assert "nothing was changed" in await repo.text("shell", command=f"git {command}")
    assert (state(repo), repo.git("worktree", "list")) == before
    said = await repo.text("shell", command="git checkout main && git mv sub/a sub/b")
    assert "submodules stay as they are" in said
    assert state(repo)[0] == "## main\nR  sub/a -> sub/b\n?? library/\n"
