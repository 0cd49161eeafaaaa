"""The demo's sample repository, and the script that stands in for a model."""

import pkgutil
import shlex
import subprocess
import sys
from pathlib import Path

from warmline.lab.script import Answer, Call, Step

PROMPT = "The tests fail. Find out why, and fix it."
_FILES = ("AGENTS.md", "invoice.py", "test_invoice.py")


def copy_sample(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        (folder / name).write_bytes(pkgutil.get_data(__package__, f"sample/{name}.txt") or b"")
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main"], cwd=folder, check=True)


def script(python: str = sys.executable) -> list[Step]:
    run_tests = Call("shell", {"command": f"{shlex.quote(python)} -B -m unittest -q"})
    read = Call("read", {"path": "invoice.py"})
    fix = {
        "path": "invoice.py",
        "old": "quantity > BULK_QUANTITY",
        "new": "quantity >= BULK_QUANTITY",
    }
    return [
        Answer("I'll start by running the tests.", [run_tests], "See the failure first."),
        Answer(
            "One fails, at exactly the bulk quantity.", [Call("grep", {"pattern": "BULK_"}), read]
        ),
        Answer(
            "The discount should start at ten, but `>` starts it at eleven.", [Call("edit", fix)]
        ),
        Answer("Checking the change.", [read, run_tests]),
        Answer(
            "Fixed: `line_total` in invoice.py gave the bulk discount only above ten items, "
            "not from ten. All three tests now pass."
        ),
    ]
