"""`warmline trust`"""

import os
from pathlib import Path

import click

from warmline.text import printable


@click.command("trust")
@click.option("--revoke", is_flag=True, help="Stop trusting them.")
@click.option(
    "--user", is_flag=True, help="Your own Claude Code and Codex settings, not this repository's."
)
def command(revoke: bool, user: bool) -> None:
    """Let this repository's settings choose endpoints, permissions and commands.

    Trust lapses when its settings files change. In Claude Code's and Codex's settings it covers
    the allow rules, hooks and servers that are there now, and new ones need it again.
    """
    from warmline.catalog.context import CatalogContext
    from warmline.catalog.grants import skill_sources
    from warmline.clock import SystemClock
    from warmline.config.importers.merge import consents
    from warmline.config.load import reads_other_agents
    from warmline.config.places import Home, repository_root
    from warmline.config.trust import set_trust

    home, root = Home.find(), repository_root(Path.cwd())
    if not user:
        set_trust(home, root, trusted=not revoke)
    if user or reads_other_agents(home):
        context = CatalogContext(
            home, Path.cwd(), os.environ, SystemClock(), _warn, lambda _: True, True
        )
        personal, repository = consents(home, Path.cwd(), os.environ, skill_sources(context))
        consent = personal if user else repository
        if revoke:
            consent.revoke()
        else:
            click.echo(printable(consent.describe(declined_too=True)), nl=False)
            consent.accept()
    whose = "Your own settings of other agents" if user else f"The settings of {root}"
    outcome = "are no longer trusted" if revoke else "are trusted, until they change"
    click.echo(printable(f"{whose} {outcome}."))


def _warn(text: str) -> None:
    click.echo(printable(f"warning: {text}"), err=True)
