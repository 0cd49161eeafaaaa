"""`warmline demo`"""

import click


@click.command("demo")
@click.option("--json", "as_json", is_flag=True, help="Print one event a line, then the result.")
def command(as_json: bool) -> None:
    """Watch the agent fix a sample repository. Needs no key."""
    from warmline.cli.demo import run_demo

    run_demo(as_json=as_json)
