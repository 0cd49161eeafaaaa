"""`warmline trust`"""

from pathlib import Path

import click

from warmline.text import printable


@click.command("trust")
@click.option("--revoke", is_flag=True, help="Stop trusting this repository.")
def command(revoke: bool) -> None:
    """Let this repository's settings choose endpoints, permissions and commands.

    Trust lapses when its settings files change.
    """
    from warmline.config.places import Home, repository_root
    from warmline.config.trust import set_trust

    root = repository_root(Path.cwd())
    set_trust(Home.find(), root, trusted=not revoke)
    outcome = "are no longer trusted" if revoke else "are trusted, until they change"
    click.echo(printable(f"The settings of {root} {outcome}."))
