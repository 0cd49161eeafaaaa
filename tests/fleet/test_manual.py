"""The commands of docs/fleet.md, as they stand there, on the demo's repository."""

import os
import re
from pathlib import Path

from tests.support.agents import CLAUDE, WARMLINE, call
from warmline.lab import demo
from warmline.lab.script import Answer

PAGE = (Path(__file__).parents[2] / "docs/fleet.md").read_text()


def test_the_commands_work(fleet, tmp_path, monkeypatch):
    fix = next(each for step in demo.script() for each in step.calls if each.name == "edit")

    def model(exchange):
        own = exchange.body.decode().partition("Make the failing test pass.")[2]
        steps = [call("read", path="invoice.py"), Answer(calls=[fix]), Answer("Fixed.")]
        return steps[own.count('"tool_result"')] if own else Answer("Read.")

    fleet.bench.lab.script = model
    fleet.bench.workspace = sample = tmp_path / "sample"
    demo.copy_sample(sample)
    for arguments in (["init"], ["add", "."], ["commit", "--allow-empty", "-m", "Start"]):
        fleet.git(*arguments)
    (sample / "tasks.jsonl").write_text(re.search(r"```jsonl\n(.*?)```", PAGE, re.DOTALL)[1])
    monkeypatch.setenv("PATH", f"{Path(WARMLINE).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("WARMLINE_MODEL", CLAUDE)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", fleet.bench.lab.url)

    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    done = fleet.bench.execute(["sh", "-ec", commands])

    assert done.returncode == 0, done.stderr
    assert "+++ b/invoice.py" in done.stdout
    assert "folded against whole, on 2 tasks: 2 accepted against 2" in done.stdout
