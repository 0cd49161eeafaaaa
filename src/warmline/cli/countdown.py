"""Counts down to the next try on one line of a terminal."""

import asyncio
import math
from shutil import get_terminal_size

import click

from warmline.session.live import Retrying
from warmline.text import duration, one_line

_ERASE_LINE = "\r\x1b[K"


class Countdown:
    def __init__(self) -> None:
        self._timer: asyncio.TimerHandle | None = None

    def start(self, retrying: Retrying) -> None:
        self._tick(retrying, asyncio.get_running_loop().time() + retrying.seconds)

    def stop(self) -> None:
        """Clear the line, for whatever is printed next."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
            click.echo(_ERASE_LINE, nl=False, err=True)

    def _tick(self, retrying: Retrying, until: float) -> None:
        loop = asyncio.get_running_loop()
        if (left := math.ceil(until - loop.time())) <= 0:
            self.stop()
            return
        wait = f"{left}s" if left < 60 else duration(left)
        line = f"Try {retrying.attempt} in {wait}: {retrying.reason}"
        click.echo(
            _ERASE_LINE + one_line(line, get_terminal_size().columns - 1), nl=False, err=True
        )
        self._timer = loop.call_later(1, self._tick, retrying, until)
