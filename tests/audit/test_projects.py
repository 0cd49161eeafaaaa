"""One repository is one project, wherever it is checked out."""

import subprocess

import pytest

from tests.support.transcripts import audit, reply, totals, write
from warmline.profiler.transcripts.projects import project_names


def git(*arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.invalid"]
    subprocess.run(["git", *identity, *map(str, arguments)], check=True, capture_output=True)


def test_clones_worktrees_and_their_folders_are_one_project(tmp_path):
    main, other = tmp_path / "shop", tmp_path / "elsewhere/shop"
    for folder, origin in {
        main: "git@example.invalid:acme/shop.git",
        tmp_path / "second": "https://token@example.invalid/acme/Shop",
        other: "https://example.invalid/rival/shop",
    }.items():
        git("init", folder)
        git("-C", folder, "remote", "add", "origin", origin)
    git("-C", main, "commit", "--allow-empty", "-m", "First")
    git("-C", main, "worktree", "add", tmp_path / "fix-bug")
    git("clone", main, tmp_path / "local-clone")
    (main / "src").mkdir()
    folders = [
        "shop",
        "second",
        "fix-bug",
        "local-clone",
        "shop/src",
        "shop/.claude/worktrees/gone",
        other,
    ]
    for n, folder in enumerate(folders):
        write(tmp_path / f"logs/{n}.jsonl", [reply(str(n), n, 0, 9000, cwd=str(tmp_path / folder))])
    lines = audit(tmp_path / "logs")["by"]["project"]
    assert {line["name"]: line["calls"] for line in lines} == {str(main): 6, str(other): 1}
    assert totals(tmp_path / "logs", "--project", "fix-bug")[0] == 1


@pytest.mark.parametrize(
    ("folder", "is_the_same"),
    [
        ("/Users/bo/Work/acme/shop", True),
        ("C:\\Users\\cy\\source\\shop", True),
        ("/home/ana/shop/.worktrees/fix", True),
        ("/home/ana/shop-worktrees/fix", True),
        ("/Users/bo/.codex/worktrees/1a2b/shop", True),
        ("/Users/bo/conductor/workspaces/shop/lima", True),
        ("/home/ana/shop-admin", False),
        ("payments/shop", False),
    ],
)
def test_folders_of_other_machines_are_told_by_their_names(folder, is_the_same):
    names = project_names([("/home/ana/shop", ""), (folder, "")])
    assert names == ({folder: "/home/ana/shop"} if is_the_same else {})


def test_a_common_name_or_another_remote_keeps_folders_apart():
    assert project_names([("/a/billing/api", ""), ("/a/search/api", "")]) == {}
    assert project_names([("/a/shop", "host/a/shop"), ("/b/shop", "host/b/shop")]) == {}


def test_a_transcript_belongs_to_the_owner_of_its_home_folder(tmp_path):
    for user, folder in {"ana": "/home/ana/shop", "bo": "/Users/bo/shop"}.items():
        write(tmp_path / f"{user}.jsonl", [reply(user, 0, 0, 9000, cwd=folder)])
    report = audit(tmp_path)
    assert [line["name"] for line in report["by"]["user"]] == ["ana", "bo"]
    assert len(report["by"]["project"]) == 1
