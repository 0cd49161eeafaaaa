"""The `warmline` command. It parses, calls and renders.

KV cache effect: none. No request is built here.
"""

import gc
import importlib
import pkgutil
import sys
from functools import cache

import click

from warmline.cli import commands
from warmline.errors import WarmlineError
from warmline.text import printable


@cache
def _command_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(commands.__path__)]


class _Commands(click.Group):
    """A subcommand is the `command` of a module in `commands`, imported only when it is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _command_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names = self.list_commands(ctx)
        if ctx.resilient_parsing or (args and args[0] in (*names, "-h", "--help", "--version")):
            return super().parse_args(ctx, args)
        from difflib import get_close_matches

        from warmline.cli import interactive

        # A mistyped command must not be sent to a model as a prompt.
        is_word = args and not args[0].startswith("-")
        if is_word and (close := get_close_matches(args[0], names, n=1, cutoff=0.75)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return interactive.command.main(args, prog_name=ctx.info_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="warmline")
def warmline() -> None:
    """A coding agent that keeps its prompt cache warm, and a profiler for any other agent's.

    Without a command, `warmline [PROMPT]` opens the interactive agent. It takes the flags of `run`.
    """


def main() -> None:
    # Importing makes many objects and little garbage, and collecting every 700 slows the start.
    # The first request is sent after about 60,000, so no collection comes before it.
    gc.set_threshold(100_000)
    try:
        warmline(prog_name="warmline")
    except WarmlineError as error:
        click.echo(f"warmline: {printable(str(error))}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        click.echo(printable(f"warmline: {place}{error.strerror or error}"), err=True)
        sys.exit(1)
