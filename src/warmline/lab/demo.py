"""The demo's sample repository, and the script that stands in for a model."""

import asyncio
import pkgutil
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from warmline.lab.clock import ManualClock
from warmline.lab.script import Answer, ScriptedCall, Step

PROMPT = "The tests fail. Find out why, and fix it."
_FILES = ("AGENTS.md", "invoice.py", "test_invoice.py")
# Real time for one keep-alive, on a very busy machine.
_KEEPER_SECONDS = 30


def copy_sample(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        (folder / name).write_bytes(pkgutil.get_data(__package__, f"sample/{name}.txt") or b"")
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main"], cwd=folder, check=True)


async def step_away(clock: ManualClock, seconds: float) -> None:
    """Moves the clock on, and stops at each moment that the keeper wants to be woken."""
    end = clock.now() + seconds
    while clock.now() < end:
        # A keeper that has nothing more to do never sleeps again.
        with suppress(TimeoutError):
            async with asyncio.timeout(_KEEPER_SECONDS):
                while not clock.sleepers:
                    await asyncio.sleep(0.01)
        clock.advance_to(min([end, *clock.sleepers]))


def script(python: str = sys.executable) -> list[Step]:
    run_tests = ScriptedCall("shell", {"command": f"{shlex.quote(python)} -B -m unittest -q"})
    read = ScriptedCall("read", {"path": "invoice.py"})
    fix = {
        "path": "invoice.py",
        "old": "quantity > BULK_QUANTITY",
        "new": "quantity >= BULK_QUANTITY",
    }
    return [
        Answer("I'll start by running the tests.", [run_tests], "See the failure first."),
        Answer(
            "One fails, at exactly the bulk quantity.",
            [ScriptedCall("grep", {"pattern": "BULK_"}), read],
        ),
        Answer(
            "The discount should start at ten, but `>` starts it at eleven.",
            [ScriptedCall("edit", fix)],
        ),
        Answer("Checking the change.", [read, run_tests]),
        Answer(
            "Fixed: `line_total` gave the bulk discount only above ten items, not from ten.\n"
            "All three tests now pass."
        ),
    ]
