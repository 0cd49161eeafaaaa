"""Runs the demo: the real agent on the sample repository, with a scripted model and user."""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import click

from warmline.agent.options import Options, Services
from warmline.agent.questions import Answer, Question
from warmline.cli.headless import run_headless
from warmline.cli.progress import JsonLines, Progress
from warmline.config.other_agents import MANAGED_FOLDER_VARIABLE
from warmline.lab import demo
from warmline.lab.clock import ManualClock
from warmline.lab.provider import LabProvider
from warmline.wire.messages import Text

# Long enough for the cache to expire twice over.
_MINUTES_AWAY = 12
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def run_demo(*, as_json: bool) -> None:
    _tell(
        "The model in this demo is scripted, and its bill and its clock are simulated.\n"
        "The tools, the requests and the cache markers are real, on a sample repository.\n"
    )
    _tell(click.style(f"> {demo.PROMPT}\n", bold=True))
    clock = ManualClock(time.time())
    with (
        tempfile.TemporaryDirectory(prefix="warmline-") as scratch,
        LabProvider(demo.script(Path(sys.executable).name), clock=clock) as lab,
    ):
        workspace = Path(scratch, "invoices")
        demo.copy_sample(workspace)
        options = Options(
            workspace=workspace,
            model="anthropic/claude-sonnet-5-5",
            base_url=lab.url,
            kind="interactive",
        )
        services = Services(
            ask=partial(_approve, clock), environ=_environment(scratch), clock=clock
        )
        display = JsonLines() if as_json else Progress(simulated=True)
        run_headless(options, [Text(demo.PROMPT)], display, services)
    _tell("\nTo use a real model, set its API key and run, in your own repository:\n  warmline")


async def _approve(clock: ManualClock, question: Question) -> Answer:
    """Says yes to everything, but is slow to get to the edit."""
    if question.detail:
        _tell("")
        for line in question.detail.split("\n")[2:]:
            _tell(click.style(f"  {line}", fg=_DIFF_COLOURS.get(line[:1])))
        _tell(
            f"\nThis edit waits for your approval, and you are away for {_MINUTES_AWAY} minutes.\n"
            "The cache would expire after 5, so Warmline keeps it warm:"
        )
        await demo.step_away(clock, _MINUTES_AWAY * 60)
        _tell("You come back and approve.\n")
    return Answer("yes")


def _environment(scratch: str) -> dict[str, str]:
    """An environment without the user's settings, keys or proxy."""
    return {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "LANG": os.environ.get("LANG", "C"),
        "HOME": scratch,
        "WARMLINE_HOME": f"{scratch}/home",
        MANAGED_FOLDER_VARIABLE: f"{scratch}/managed",
        "ANTHROPIC_API_KEY": "demo",
    }


def _tell(text: str) -> None:
    click.echo(text, err=True, color=False if os.environ.get("NO_COLOR") else None)
