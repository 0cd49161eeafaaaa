"""`warmline demo`"""

import os
from pathlib import Path

import click


@click.command("demo")
@click.option("--json", "as_json", is_flag=True, help="Print one event a line, then the result.")
def command(as_json: bool) -> None:
    """Watch the agent fix a sample repository. Needs no key."""
    import tempfile

    from warmline.agent.opening import Options
    from warmline.cli.headless import run_headless
    from warmline.cli.progress import JsonLines, Progress
    from warmline.lab import demo
    from warmline.lab.provider import LabProvider
    from warmline.wire.messages import Text

    click.echo(
        "The model in this demo is scripted and its bill is simulated, on this machine.\n"
        "The tools, the requests and the cache markers are real, on a sample repository.\n"
        f"\n> {demo.PROMPT}\n",
        err=True,
    )
    with (
        tempfile.TemporaryDirectory(prefix="warmline-") as scratch,
        LabProvider(demo.script()) as lab,
    ):
        workspace = Path(scratch, "invoices")
        demo.copy_sample(workspace)
        # Neither the user's settings and keys nor their proxy take part.
        environ = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
        environ |= {
            "HOME": scratch,
            "WARMLINE_HOME": f"{scratch}/home",
            "ANTHROPIC_API_KEY": "demo",
        }
        options = Options(
            workspace=workspace,
            model="anthropic/claude-sonnet-5-5",
            base_url=lab.url,
            approve_all=True,
            environ=environ,
        )
        run_headless(
            options, [Text(demo.PROMPT)], JsonLines() if as_json else Progress(simulated=True)
        )
    click.echo(
        "\nTo use a real model, set its API key and run, in your own repository:\n  warmline",
        err=True,
    )
