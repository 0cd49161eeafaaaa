import random
import shutil
import subprocess

import pytest

from tests.support.projects import Project, read_tree
from warmline.errors import InputError
from warmline.workspace import watch
from warmline.workspace.tree import draw

FILES = {"README.md": "", "src/app.py": "def main(): pass\n", "src/db/query.py": "", "z.txt": ""}


@pytest.fixture
def listing(project, monkeypatch):
    """After its first step. Folders count as settled at once, as after a model's reply."""
    monkeypatch.setattr(watch, "_SETTLED_NANOSECONDS", 20_000_000)
    project.commit(FILES | {".gitignore": "*.log\nbuild/\n"})
    chosen = project.open("listing")
    project.step(chosen)
    return chosen


def settle(project, chosen):
    project.step(chosen)
    while not chosen._watch._stamps:
        assert project.step(chosen) == ""


async def test_the_tree_is_sorted_and_nested(listing):
    assert listing.project_text().endswith(
        "\n\n.gitignore README.md z.txt\nsrc/\n app.py\n db/\n  query.py"
    )


@pytest.mark.parametrize("name", ["listing", "map", "semantic"])
async def test_two_users_share_the_text_whatever_they_have_changed(project, tmp_path, name):
    project.commit(FILES)
    clone = ["git", "clone", "-q", "-c", "core.autocrlf=true", project.workspace, tmp_path / "b"]
    subprocess.run(clone, check=True)
    other = Project(tmp_path / "b")
    other.put("mine.py", "def mine(): pass\n")
    other.put("src/app.py", "def renamed(): pass\n")
    (other.workspace / "z.txt").unlink()
    ours, theirs = project.open(name), other.open(name, home=tmp_path / "other-home")
    assert ours.project_text() == theirs.project_text() != ""


async def test_a_commit_that_only_edits_keeps_the_listing(project, listing):
    project.commit({"z.txt": "edited"})
    assert project.open("listing").project_text() == listing.project_text()


async def test_each_change_is_told_once(project, listing):
    project.put("src/new.py", "")
    project.put("debug.log", "")
    (project.workspace / "z.txt").unlink()
    assert project.step(listing) == (
        "New files since that commit:\nsrc/\n new.py\nRemoved since that commit:\nz.txt"
    )
    project.commit()
    assert project.step(listing) == ""
    project.put("z.txt", "")
    assert project.step(listing) == "New files since note files 1:\nz.txt"


async def test_changes_that_are_no_longer_visible_are_told_again_as_one(project, listing):
    for name in ("a", "b"):
        project.put(name, "")
        project.step(listing)
    project.visible.clear()
    assert project.step(listing).endswith("New files since that commit:\na b")


async def test_a_resumed_session_counts_from_the_commit_in_its_head(project, listing):
    project.commit({"later.py": ""})
    assert project.step(project.open("listing")) == "New files since that commit:\nlater.py"


async def test_a_commit_that_is_gone_costs_a_warning(project, listing):
    project.told["commit"] = "0" * 40
    assert project.step(listing) == project.step(listing) == ""
    (warning,) = project.warnings
    assert "will not be told of new and removed files" in warning


async def test_a_step_with_no_change_starts_no_program(project, listing, monkeypatch):
    project.put("build/out", "")
    settle(project, listing)
    monkeypatch.setattr(subprocess, "Popen", None)
    project.put("build/more", "")
    project.put("z.txt", "edited")
    assert project.step(listing) == ""


async def test_a_file_in_a_folder_that_was_empty_is_noticed(project, listing):
    (project.workspace / "a/:b").mkdir(parents=True)
    settle(project, listing)
    project.put("a/:b/c", "")
    assert project.step(listing).endswith("a/\n :b/\n  c")


async def test_an_edit_to_gitignore_is_noticed(project, listing):
    project.put("debug.log", "")
    settle(project, listing)
    project.put(".gitignore", "")
    assert project.step(listing).endswith("debug.log")


async def test_a_flood_of_files_is_a_count(project, listing):
    for number in range(1200):
        project.put(f"generated/file_{number}.txt", "")
    assert project.step(listing) == "New files since that commit:\ngenerated/ (1,200 files)"


@pytest.mark.parametrize("is_repository", [True, False])
async def test_without_a_commit_the_listing_is_a_note(project, is_repository):
    if is_repository:
        project.git("init", "-q")
    for name, content in {"a.py": "", "x.log": "", ".gitignore": "*.log"}.items():
        project.put(name, content)
    chosen = project.open("listing")
    assert chosen.project_text() == ""
    assert project.step(chosen).endswith("New files:\n.gitignore a.py")
    assert (project.workspace / ".git").exists() == is_repository


async def test_a_subfolder_lists_only_itself(project):
    project.commit(FILES)
    inner = Project(project.workspace / "src")
    chosen = inner.open("listing")
    assert chosen.project_text().endswith("\n\napp.py\ndb/\n query.py")
    assert "New" not in inner.step(chosen)


async def test_files_that_a_rule_hides_are_not_named(project):
    project.commit(FILES)
    project.put("src/db/new.py", "")
    project.set(may_read=lambda path: "db" not in path.parts)
    chosen = project.open("listing")
    assert "db/" not in chosen.project_text() + project.step(chosen)


def test_odd_names_cannot_pass_for_anything_else():
    names = ["two words", "a\nb", "x</note>", "é.py", "bad\udcff"]
    assert draw(names, 100) == r'"a\nb" "bad\udcff" "two words" é.py' + '\n"x\\u003c"/\n "note>"'


@pytest.mark.parametrize("seed", range(20))
def test_any_tree_fits_its_budget_and_accounts_for_every_file(seed):
    dice = random.Random(seed)
    names = [
        "".join(f"d{dice.randrange(5)}/" for _ in range(dice.randint(1, 6))) + f"f{number}"
        for number in range(dice.randrange(1, 1500))
    ]
    tokens = dice.randrange(50, 2000)
    text = draw(names, tokens)
    shown, counted = read_tree(text)
    assert len(text) <= 4 * tokens
    assert shown <= set(names)
    assert len(shown) + counted == len(names)
    assert draw(reversed(names), tokens) == text


def test_a_top_folder_that_is_too_long_is_cut():
    text = draw([f"file{number:04}" for number in range(5000)], 5)
    assert text == "file0000 file0001\n[Cut here: 5,000 files in all.]"


async def test_an_unknown_name_lists_the_known_ones(project):
    with pytest.raises(InputError, match="jit, listing, map, semantic, shell"):
        project.open("eager")


async def test_without_git_the_agent_carries_on(project, tmp_path):
    project.only_programs(tmp_path / "bin")
    assert project.open("listing").name == "jit"
    assert project.warnings[0].startswith("git is not installed")


async def test_a_broken_repository_costs_a_warning(project):
    project.commit(FILES)
    shutil.rmtree(project.workspace / ".git/objects")
    assert project.open("listing").name == "jit"
    assert project.warnings[0].startswith("git cannot list the files")
