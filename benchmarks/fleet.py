"""The coordinator's own CPU time and peak memory, from 100 to 1,000 tasks.

    python -m benchmarks.fleet [TASKS...]

Each task is a real session in a real worktree, which writes one file and ends as a branch. The lab
answers at once. A fleet of two is the baseline: start-up, imports and the price list.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.agents import CLAUDE, KEY, call
from tests.support.bench_fixtures import make_repository
from tests.support.fleets import step_of, task, task_of
from warmline.config.other_agents import MANAGED_FOLDER_VARIABLE
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer

BASELINE = 2
SIZES = (100, 300, 1000)
# The command itself, which says at its exit what it used without its workers.
MEASURED = """
import atexit, sys, time
peak = lambda: next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]
atexit.register(lambda: print(time.process_time(), peak(), file=sys.stderr))
from warmline.cli import main
main()
"""


class Run(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    prefix_writes: int


def script(exchange):
    write = call("write", path="new.txt", content=task_of(exchange))
    return Answer("Done.") if step_of(exchange) else write


def measure(tasks: int, folder: Path) -> Run:
    repository = make_repository(folder / "repository")
    lines = (json.dumps(task(f"t{number}")) for number in range(tasks))
    (folder / "tasks.jsonl").write_text("\n".join(lines))
    environ = {"PATH": os.environ["PATH"], "HOME": str(folder), "ANTHROPIC_API_KEY": KEY}
    environ[MANAGED_FOLDER_VARIABLE] = str(folder)
    reads = []
    with LabProvider(script, on_exchange=lambda each: reads.append(each.usage.cache_read)) as lab:
        flags = ["--model", CLAUDE, "--base-url", lab.url, "--yes", "--json"]
        command = [sys.executable, "-c", MEASURED, "fleet", folder / "tasks.jsonl", *flags]
        started = time.monotonic()
        done = subprocess.run(command, cwd=repository, env=environ, capture_output=True, check=True)
    assert json.loads(done.stdout)["total"]["accepted"] == tasks
    cpu, kilobytes = map(float, done.stderr.split()[-2:])
    return Run(time.monotonic() - started, cpu, kilobytes / 1000, reads.count(0))


def main() -> None:
    for person in ("AUTHOR", "COMMITTER"):
        os.environ[f"GIT_{person}_NAME"] = "Benchmark"
        os.environ[f"GIT_{person}_EMAIL"] = "benchmark@example.invalid"
    base = None
    for tasks in (BASELINE, *(map(int, sys.argv[1:]) if sys.argv[1:] else SIZES)):
        with tempfile.TemporaryDirectory() as scratch:
            run = measure(tasks, Path(scratch))
        line = (
            f"{tasks:5,} tasks: wall {run.wall:6.1f} s, CPU {run.cpu:5.2f} s, "
            f"memory {run.megabytes:5.1f} MB, prefix written {run.prefix_writes}x"
        )
        if base:
            more = (tasks - BASELINE) / 1000
            cpu, memory = (run.cpu - base.cpu) / more, (run.megabytes - base.megabytes) / more
            line += f"; each task adds {cpu:.1f} ms and {memory:.1f} kB"
        base = base or run
        print(f"{line} (load {os.getloadavg()[0]:.1f})", flush=True)


if __name__ == "__main__":
    main()
