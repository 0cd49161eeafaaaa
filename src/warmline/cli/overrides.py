"""The user's `[models]` table, for the commands that need no other setting."""

import os
from pathlib import Path

import click

from warmline.config.load import load_settings
from warmline.config.places import Home, repository_root
from warmline.text import printable
from warmline.wire.messages import Json


def warn(message: str) -> None:
    click.echo(printable(f"warning: {message}"), err=True)


def model_overrides() -> dict[str, Json]:
    return load_settings(Home.find(), repository_root(Path.cwd()), os.environ, warn).models
