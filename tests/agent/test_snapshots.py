"""Rewinding files, with real git. A turn here is a shell command between two snapshots."""

import os
import random
import stat
import subprocess
import time

import pytest

from warmline.agent.rewind import survey
from warmline.agent.rewind.plan import plan_rewind
from warmline.agent.rewind.restore import restore
from warmline.agent.rewind.snapshots import Snapshots
from warmline.session.events import FileView, Snapshot, ToolFinished, ToolStarted
from warmline.wire.messages import ToolResult
from warmline.wire.prompt import digest

START = """
git init -q . && mkdir src data empty lib && printf 'data/\\n*.log\\n' > .gitignore
echo dev.db > .git/info/exclude
for name in docs src/a src/b data/x data/y run.log forced.log dev.db lib/inner
do echo "first $name" > $name; done
chmod 600 src/b && ln -s src/a link
(cd lib && git init -q && git add . && git commit -qm inner)
git add . 2>/dev/null && git add -f forced.log && git commit -qm start && echo notes > notes
"""


class Tree:
    def __init__(self, tmp_path):
        self.root = tmp_path.resolve() / "work"
        self.root.mkdir()
        self.warnings, self.events = [], []
        self.snapshots = Snapshots(self.root, tmp_path / "store", os.environ, self.warnings.append)
        self.user(START)

    def user(self, command):
        """What the user does, long before the next turn."""
        times = {path.lstat().st_mtime_ns for path in self.paths()}
        self.run(command)
        for path in self.paths():
            if path.lstat().st_mtime_ns not in times:
                os.utime(path, ns=(0, time.time_ns() - 10**10), follow_symlinks=False)

    def run(self, command):
        subprocess.run(command, shell=True, cwd=self.root, capture_output=True, check=False)

    async def turn(self, command, tool="shell", results=()):
        self.events.append(Snapshot(await self.snapshots.take(), True, at=time.time()))
        self.events += [ToolStarted("id", tool, command), *results]
        self.run(command)
        self.events.append(Snapshot(await self.snapshots.take(), False, at=time.time()))

    async def plan(self):
        return await plan_rewind(self.snapshots, self.events)

    async def rewind(self):
        """As a user who says no to every risk."""
        return await restore(self.snapshots, (await self.plan()).sparing())

    def paths(self):
        return [path for path in self.root.rglob("*") if ".git" not in path.parts]

    def state(self):
        return {str(path.relative_to(self.root)): described(path) for path in self.paths()}

    def read(self, name):
        return (self.root / name).read_text()


def described(path):
    if path.is_symlink():
        return ("link", str(path.readlink()), 0)
    mode = stat.S_IMODE(path.stat().st_mode)
    return ("folder", "", mode) if path.is_dir() else ("file", path.read_text(), mode)


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


async def test_modes_links_folders_submodules_and_forced_files_come_back(tree):
    before = tree.state()
    await tree.turn(
        "echo 2 | tee lib/inner lib/new forced.log; rm link src/b; rmdir empty; chmod 700 src;"
        "chmod 755 notes; mkdir -p new/deep; ln -sf ../docs src/a; echo > \"$(printf 'caf\\351')\""
    )
    assert not (await tree.plan()).at_risk
    restored = await tree.rewind()
    assert tree.state() == before and not restored.not_restored
    assert (restored.kept_in / "lib/new").read_text() == "2\n"


@pytest.mark.parametrize(
    ("command", "copy"),
    [
        ("mkdir assets && mv data assets/kept", "assets/kept/x"),
        ("cat data/x >> src/a && rm data/x", "src/a"),
        ("cp data/x copy && : > data/x", "copy"),
        ("mv ../outside src/a", "src/a"),
    ],
)
async def test_what_may_be_the_only_copy_is_asked_about(tree, command, copy):
    tree.user("echo first data/x > ../outside; touch -t 202001010000 ../outside")
    await tree.turn(command)
    assert copy in (await tree.plan()).at_risk
    await tree.rewind()
    assert "first data/x" in tree.read(copy)


async def test_the_users_file_in_a_folder_that_replaced_a_file_stays(tree):
    await tree.turn("rm docs && mkdir docs && echo new > docs/index.md")
    tree.user("echo mine > docs/mine.md")
    restored = await restore(tree.snapshots, await tree.plan())
    assert tree.read("docs/mine.md") == "mine\n"
    assert restored.warnings == ["Not restored. Other files are in the way: docs"]


async def test_ignored_files_and_commits_are_left_alone_and_named(tree):
    await tree.turn("echo more | tee -a dev.db data/x; git commit -q --allow-empty -m more")
    restored = await tree.rewind()
    assert tree.read("dev.db") == "first dev.db\nmore\n"
    assert set(restored.not_restored) == {"dev.db", "data/", ".git"}


async def test_what_was_staged_or_committed_for_an_edit_is_named(tree):
    await tree.turn("echo more >> docs; git add docs")
    assert "staged" in (await tree.rewind()).not_restored[".git"]
    tree.events.clear()
    view = FileView(str(tree.root / "src/a"), digest(b"edit\n"))
    edit = ToolFinished(ToolResult("id", "Edited."), view=view, diff="a diff")
    await tree.turn("echo edit > src/a; git commit -qm Edit src/a", "edit", [edit])
    assert "Commits" in (await tree.rewind()).not_restored[".git"]


async def test_names_that_git_refuses_are_restored_or_named(tree):
    tree.user("mkdir -p src/.GIT; echo first | tee git~1 src/.GIT/f")
    await tree.turn("echo more | tee -a git~1 src/.GIT/f")
    restored = await tree.rewind()
    assert tree.read("git~1") == "first\n"
    assert "more" not in tree.read("src/.GIT/f") or "src/.GIT/" in restored.not_restored


async def test_a_turn_that_only_edited_owns_only_its_edits(tree):
    view = FileView(str(tree.root / "src/a"), digest(b"edit\n"))
    edit = ToolFinished(ToolResult("id", "Edited."), view=view, diff="a diff")
    await tree.turn("echo edit > src/a; echo mine > src/b", "edit", [edit])
    assert (await tree.rewind()).files == ["src/a"]
    tree.events.clear()
    await tree.turn("printf 'edit\\nmine\\n' > src/a", "edit", [edit])
    assert list((await tree.plan()).at_risk) == ["src/a"]


async def test_a_file_saved_while_the_question_is_open_stays(tree):
    await tree.turn("echo new > new")
    plan = await tree.plan()
    tree.user("echo mine >> new")
    assert (await restore(tree.snapshots, plan)).not_restored == {"new": "Changed just now"}


async def test_large_untracked_files_are_skipped_and_said_to_be(tree):
    (tree.root / "big").write_bytes(os.urandom(survey.LARGEST_UNTRACKED + 1))
    await tree.turn("echo more >> big")
    assert "big" in tree.warnings[0] and "5 MB" in tree.warnings[0]
    assert sum(path.stat().st_size for path in tree.snapshots.store.rglob("*")) < 500_000
    assert list((await tree.rewind()).not_restored) == ["big"]


async def test_what_a_killed_snapshot_left_does_not_stop_the_next(tree):
    first = await tree.snapshots.take()
    for name in ("index", "index.lock", "config.lock", "HEAD.lock"):
        (tree.snapshots.store / name).write_text("torn")
    assert await tree.snapshots.take() == first


async def test_a_snapshot_of_the_first_release_can_be_rewound_to(tree):
    await tree.snapshots.take()
    store = f"GIT_DIR={tree.snapshots.store} GIT_WORK_TREE=. GIT_INDEX_FILE=$PWD/../index git"
    tree.run(f"{store} add --all; {store} write-tree > ../tree")
    await tree.turn("echo 2 > src/a")
    tree.events[0] = Snapshot(tree.read("../tree").strip(), True, at=time.time() - 5)
    await restore(tree.snapshots, await tree.plan())
    assert (tree.read("src/a"), tree.read("lib/inner")) == ("first src/a\n", "first lib/inner\n")


async def test_a_snapshot_runs_nothing_from_an_inner_repositorys_settings(tree):
    settings = "filter.x.clean 'touch ../../ran; cat'", "core.fsmonitor 'touch ../../ran'"
    tree.user("cd lib; " + "; ".join(f"git config {each}" for each in settings))
    await tree.turn("echo '* filter=x' > lib/.gitattributes && echo 2 > lib/inner")
    await tree.rewind()
    assert tree.read("lib/inner") == "first lib/inner\n"
    assert not (tree.root.parent / "ran").exists()


NAMES = "docs docs/mine src src/a src/b data data/x run.log forced.log dev.db lib/inner lib/new"
NAMES = [*NAMES.split(), "link", "link/under", "empty", "notes", "new", "new/file"]


def random_command(rng, label):
    one, other = rng.sample(NAMES, 2)
    fresh = f"[ -L {one} ] || echo {label}-{rng.getrandbits(40)}"
    return rng.choice(
        [
            f"mkdir -p $(dirname {one}); {fresh} > {one}",
            f"{fresh} >> {one}",
            f"rm -r {one}",
            f"mv {one} {other}",
            f"cp {one} {other} && rm {one}",
            f"[ -L {one} ] || chmod {rng.choice(['700', '755', '750'])} {one}",
            f"rm -r {one}; mkdir {one}",
            f"rm -r {one}; ln -s {other} {one}",
            f"echo {rng.choice(['notes', 'src/', '!run.log', '!data/'])} >> .gitignore",
        ]
    )


def lines_in(state, names=None):
    files = (state[name] for name in names or state if name != ".gitignore")
    return {line for kind, text, _ in files if kind == "file" for line in text.splitlines()}


def is_related(name, paths):
    """The name is one of the paths, or above or below one."""
    folders = [f"{path.rstrip('/')}/" for path in paths]
    return any(f"{name}/".startswith(each) or each.startswith(f"{name}/") for each in folders)


@pytest.mark.parametrize("seed", range(int(os.environ.get("WARMLINE_TEST_SEEDS", 8))))
async def test_rewind_loses_nothing_and_names_all_that_it_leaves(tree, seed):
    rng = random.Random(seed)
    start = tree.state()
    precious, by_user = lines_in(start), set()
    for _ in range(2):
        await tree.turn("\n".join(random_command(rng, "agent") for _ in range(rng.randint(1, 4))))
        before = tree.state()
        tree.user("\n".join(random_command(rng, "user") for _ in range(rng.randint(0, 2))))
        after = tree.state()
        by_user |= {name for name, _ in before.items() ^ after.items()}
        precious |= {line for line in lines_in(after) if line.startswith("user")}
    plan = await plan_rewind(tree.snapshots, tree.events)
    restored = await restore(tree.snapshots, plan.sparing())
    end = tree.state()

    # Text may go only if it was not there to lose, or the user deleted the file that it belongs in.
    given_up = {line for name in by_user & start.keys() for line in lines_in(start, [name])}
    assert (precious & lines_in(after)) - given_up <= lines_in(end)
    assert {line for line in lines_in(after) if line.startswith("user")} <= lines_in(end)
    named = {*plan.at_risk, *restored.not_restored, *by_user}
    left = {name for name, _ in start.items() ^ end.items()}
    assert {name for name in left if not is_related(name, named)} == set()
    for name in restored.files:
        assert end.get(name) == start.get(name) or is_related(name, named)
        if after.get(name, ("folder",))[0] != "folder":
            assert described(restored.kept_in / name) == after[name]


async def test_caches_are_neither_named_nor_a_reason_to_ask(tree):
    tree.user("echo __pycache__ >> .gitignore; mkdir __pycache__; echo long > __pycache__/a.pyc")
    await tree.turn("echo > __pycache__/a.pyc; cp -r __pycache__ src; echo new > docs")
    restored = await tree.rewind()
    assert (restored.files, restored.warnings) == (["docs"], [])
