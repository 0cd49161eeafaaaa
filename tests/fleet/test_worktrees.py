"""Whatever a task does with git, its files reach the branch and the sandbox holds."""

import shutil

import pytest

from tests.support.agents import call

INNER = "git init -q app && echo 1 > app/x"
COMMITTED = f"{INNER} && git -C app add . && git -C app commit -qm x"
DECLARED = "git config -f .gitmodules submodule.app.path app"


def run(fleet, commands):
    fleet.scripts = {name: [call("shell", command=each)] for name, each in commands.items()}
    fleet.write(*commands)
    fleet.report("--workers", "1")


def test_the_files_of_a_repository_within_reach_the_branch(fleet):
    commands = {
        "new": f"{INNER} && echo '*.o' > app/.gitignore && touch app/x.o",
        "cloned": COMMITTED,
        "staged": f"{COMMITTED} && git add app && git commit -qm Link",
        "deep": f"{COMMITTED} && cd app && {INNER}",
        "submodule": f"{COMMITTED} && {DECLARED} && git add app",
        "orphan": "git checkout -q --orphan pages && touch x",
    }
    run(fleet, commands)
    added = {
        name: fleet.git("diff", "--name-only", "main", f"warmline/tasks/{name}").split()
        for name in commands
    }
    assert added == {
        "new": ["app/.gitignore", "app/x"],
        "cloned": ["app/x"],
        "staged": ["app/x"],
        "deep": ["app/app/x", "app/x"],
        "submodule": [".gitmodules", "app"],
        "orphan": ["x"],
    }


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_saving_a_tasks_files_obeys_nothing_that_it_wrote(fleet):
    def with_filter(config, name):
        clean = f"git config -f {config} filter.x.clean 'touch {fleet.repository}/{name}; cat'"
        return f"{clean} && echo '* filter=x' > .gitattributes && echo 2 > x"

    copied = "mkdir .git/c && cp -r .git/objects .git/refs .git/c && echo c > .git/commondir"
    linked = f"{COMMITTED} && git add app"
    commands = {
        "common": f"{copied} && {with_filter('.git/c/config', 'common')}",
        "moved": f"mv .git old && cp -r old .git && {with_filter('.git/config', 'moved')}",
        "inner": f"{linked} && cd app && {with_filter('.git/config', 'inner')}",
        "module": f"{linked} && {DECLARED} && cd app && {with_filter('.git/config', 'module')}",
        "index": f"ln -sf {fleet.repository}/app.py .git/snapshot-index",
    }
    run(fleet, commands)
    assert fleet.git("status", "--short") == ""
    assert fleet.git("show", "warmline/tasks/common:x", "warmline/tasks/inner:app/x") == "2\n2"
