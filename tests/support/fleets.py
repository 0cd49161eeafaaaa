"""Runs `warmline fleet` against the lab, with a script for each task."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.agents import CLAUDE, KEY, WARMLINE, breaks, call
from warmline.lab.clock import ManualClock
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer

BRIEFING = "briefing"


def task(name, **fields):
    return {"id": name, "prompt": f"Do <task {name}>.", **fields}


def task_of(exchange):
    """None for a ping without a briefing."""
    return next(reversed(re.findall(r"<task ([\w.-]+)>", exchange.body.decode())), None)


def step_of(exchange):
    """How many calls the task has had answered."""
    own = exchange.body.decode().rpartition("<task ")[2]
    return len(re.findall(r'"tool_result"|"function_call_output"|"role":"tool"', own))


class Fleet:
    """A task that has no script of its own writes a file named after it."""

    def __init__(self, bench):
        self.bench = bench
        self.repository = bench.workspace
        self.file = bench.workspace.parent / "tasks.jsonl"
        self.scripts = {}
        self.exchanges = bench.lab.exchanges
        bench.lab.script = self._answer
        self.settings("")

    def settings(self, text):
        """With prices, since every process would take most of a second to load the list."""
        prices = "prices = { input = 2, output = 10, cache_read = 0.1 }"
        self.bench.settings(f'{text}\n[models."{CLAUDE}"]\n{prices}')

    def _answer(self, exchange):
        name = task_of(exchange)
        script = self.scripts.get(name, self.scripts.get("*"))
        if callable(script):
            return script(exchange)
        steps = [call("write", path=f"{name}.txt", content=name)] if script is None else script
        return [*steps, Answer(f"Finished {name}.")][min(step_of(exchange), len(steps))]

    def write(self, *tasks):
        rows = (task(each) if isinstance(each, str) else each for each in tasks)
        self.file.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def brief(self, *steps):
        self.scripts[BRIEFING] = steps
        path = self.file.with_name("briefing.md")
        path.write_text(f"Read what <task {BRIEFING}> needs.")
        return ["--briefing", str(path)]

    def command(self, *flags, model=CLAUDE):
        route = ["--model", model, "--base-url", self.bench.base_url(model)]
        return [WARMLINE, "fleet", str(self.file), *route, "--yes", *flags]

    def run(self, *flags, model=CLAUDE, **options):
        return self.bench.execute(self.command(*flags, model=model), **options)

    def report(self, *flags, code=0, **options):
        done = self.run("--json", *flags, **options)
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
        return json.loads(done.stdout)

    @contextmanager
    def started(self, *flags, **options):
        command, pipe = self.command("--json", *flags), subprocess.PIPE
        with subprocess.Popen(
            command, cwd=self.repository, stdout=pipe, stderr=pipe, text=True, **options
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def on_lab(self, **options):
        """Another lab, with the same scripts."""
        with LabProvider(self._answer, key=KEY, **options) as self.bench.lab:
            self.exchanges = self.bench.lab.exchanges
            yield

    def git(self, *arguments):
        done = self.bench.execute(["git", *arguments], check=True)
        return done.stdout.strip()

    def requests(self, name):
        return [each for each in self.exchanges if task_of(each) == name and not each.keepalive]

    @property
    def pings(self):
        return [each for each in self.exchanges if each.keepalive]

    def prefix_writes(self, tokens):
        """Requests that paid for most of a prefix of this size."""
        return sum(each.usage.cache_read < tokens / 2 for each in self.exchanges if each.usage)

    @property
    def home(self):
        return Path(os.environ["WARMLINE_HOME"])

    def stored(self):
        """The keys of the result rows on disk, in order."""
        files = self.home.glob("projects/*/results.jsonl")
        rows = [json.loads(line) for path in files for line in path.read_text().split("\n")[:-1]]
        return [row["key"] for row in rows if row["type"] == "result"]


def statuses(report):
    return {row["key"]: row["status"] for row in report["results"]}


def descendants(pid):
    listed = subprocess.run(["ps", "-eo", "pid=,ppid="], capture_output=True, text=True, check=True)
    pairs = [tuple(map(int, line.split())) for line in listed.stdout.splitlines()]
    found = [pid]
    for parent in found:
        found += [child for child, its_parent in pairs if its_parent == parent]
    return found[1:]


def worker_of(ancestor, name):
    """The process below `ancestor` that holds the lock on a task's worktree."""
    if sys.platform != "linux":
        pytest.skip("finds the worker through /proc")
    for pid in descendants(ancestor):
        with suppress(OSError):
            opened = [each.readlink().name for each in Path(f"/proc/{pid}/fd").iterdir()]
            if f".{name}.lock" in opened:
                return pid
    raise AssertionError(f"no worker has {name}")


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return state.stdout.strip()[:1] in (b"", b"Z")


def held_until(release):
    """A step that says that it has begun, and then lasts until the file `release` exists."""
    wait = f"touch {release}.reached; until [ -e {release} ]; do sleep 0.05; done"
    return call("shell", command=wait)


def is_reached(release):
    return Path(f"{release}.reached").exists()


def fifty_tasks(fleet, *flags):
    """On a cold cache and six workers. Returns how many requests paid for the head."""
    clock, workers = ManualClock(), 6

    def answer(exchange):
        # A cold prompt takes a while to read: here, until each worker has sent its own.
        if not fleet.pings and len(fleet.exchanges) < workers:
            return Answer("Done.", prefill=1)
        clock.advance(1)
        return Answer("Done.")

    fleet.scripts["*"] = answer
    fleet.write(*(f"t{number}" for number in range(50)))
    with fleet.on_lab(clock=clock):
        assert fleet.report("--workers", str(workers), *flags)["total"]["accepted"] == 50
    assert len(fleet.exchanges) - len(fleet.pings) == 50
    return fleet.prefix_writes(1024)


def interrupted_midway(fleet, release):
    """Three tasks. The second edits a file, and is then held in a command."""
    fleet.scripts["held"] = [
        call("write", path="draft.txt", content="first\n"),
        held_until(release),
        call("edit", path="draft.txt", old="first", new="second"),
    ]
    fleet.write("before", task("held", accept="grep second draft.txt"), "after")


def is_held(fleet, release):
    """And the coordinator has heard of it."""
    logs = fleet.home.glob("projects/*-fleet-*/sessions/*.jsonl")
    return is_reached(release) and any(b'"name":"shell","subject"' in p.read_bytes() for p in logs)


def assert_nothing_lost_or_repeated(fleet, report):
    assert statuses(report) == {"before": "done", "held": "accepted", "after": "done"}
    assert sorted(fleet.stored()) == ["after", "before", "held"]
    assert [step_of(each) for each in fleet.requests("before")] == [0, 1]
    held = fleet.requests("held")
    assert [step_of(each) for each in held] == [0, 1, 2, 3]
    assert breaks(held) == []
    assert held[2].usage.cache_read == held[1].usage.prompt
    assert b"its outcome is unknown" in held[2].body
    assert fleet.git("show", "warmline/tasks/held:draft.txt") == "second"
    assert report["total"]["cost"]["calls"] == len(fleet.exchanges)
