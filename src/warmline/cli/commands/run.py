"""`warmline run`"""

import os
import select
import stat
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from warmline.cli.flags import agent_flags
from warmline.errors import InputError
from warmline.text import decode_text

if TYPE_CHECKING:
    from warmline.wire.messages import Image, Text

# More than any context window holds.
_MOST_PIPED_BYTES = 8_000_000
# Some parents leave an idle pipe as standard input. A real producer prints within this time.
_PIPE_PATIENCE_SECONDS = 3


@click.command("run")
@click.argument("prompt", required=False)
@agent_flags
@click.option("--resume", "-r", metavar="ID", help="Go on with this session.")
@click.option("--recover", is_flag=True, help="Go on without whatever the provider refuses.")
@click.option(
    "--image", "images", multiple=True, metavar="FILE", type=Path, help="Attach an image."
)
@click.option("--json", "as_json", is_flag=True, help="Print one event a line, then the result.")
def command(
    prompt: str | None,
    images: tuple[Path, ...] | None,
    as_json: bool,
    recover: bool,
    **choices: Any,
) -> None:
    """Work on PROMPT without asking questions.

    Piped input is added to the prompt, or is the prompt. With --continue or --resume and no
    prompt, an interrupted turn is finished.
    """
    from warmline.transport.network import load_certificates

    load_certificates()
    from warmline.agent.options import Options
    from warmline.cli.headless import run_headless
    from warmline.cli.progress import JsonLines, Progress

    choices["continue_latest"] |= recover and choices["resume"] is None
    resuming = choices["continue_latest"] or choices["resume"] is not None
    if choices["continue_latest"] and choices["resume"] is not None:
        raise click.UsageError("Pass --continue or --resume, not both.")
    content = _content(None if prompt == "-" else prompt, images or (), resuming)
    if not content and not resuming:
        raise click.UsageError("Give a prompt, as an argument or through a pipe.")
    display = JsonLines() if as_json else Progress()
    run_headless(Options(**choices), content, display, recover=recover, prompt=prompt)


def _content(prompt: str | None, images: tuple[Path, ...], resuming: bool) -> "list[Text | Image]":
    from warmline.wire.messages import Text

    pieces = [
        piece
        for piece in (prompt, _piped(wait=not (prompt or resuming)))
        if piece and piece.strip()
    ]
    text = [Text("\n\n".join(pieces))] if pieces else []
    return [*map(_image, images), *text]


def _piped(*, wait: bool) -> str:
    if sys.stdin is None or stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode):
        return ""
    if not wait and not select.select([sys.stdin], [], [], _PIPE_PATIENCE_SECONDS)[0]:
        click.echo(
            f"warning: Nothing came on standard input in {_PIPE_PATIENCE_SECONDS}s, so it is "
            "ignored. To wait for a slow command, pipe the prompt in with its output.",
            err=True,
        )
        return ""
    piped = sys.stdin.buffer.read(_MOST_PIPED_BYTES + 1)
    if len(piped) > _MOST_PIPED_BYTES or b"\0" in piped:
        raise InputError(
            f"Piped input must be UTF-8 text of at most {_MOST_PIPED_BYTES:,} bytes. "
            "Save it to a file, and name that in the prompt."
        )
    return decode_text(piped).replace("\r\n", "\n").rstrip()


def _image(path: Path) -> "Image":
    from warmline.tools.base import ToolError
    from warmline.tools.images import as_image

    try:
        image = as_image(path.read_bytes())
    except (OSError, ToolError) as error:
        raise InputError(f"Cannot attach {path}: {error}") from error
    if image is None:
        raise InputError(f"Cannot attach {path}: it is not a PNG, JPEG, GIF or WebP image.")
    return image
