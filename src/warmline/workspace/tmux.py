"""A tmux session, driven in control mode.

Server and client both run inside the sandbox, and only text comes out: a client outside it could
be made to run commands. The supervisor ends them when the agent goes, however it goes.
"""

import asyncio
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from warmline.text import one_line
from warmline.tools import sandbox
from warmline.tools.base import ToolContext, ToolError
from warmline.tools.process import FORMAT, Launched, ProcessDetails

_COLUMNS, _ROWS = 160, 40
_HISTORY_LINES = 10_000
_ANSWER_SECONDS = 30
_POLL_SECONDS = 0.01
_BYTES_PER_PASTE = 2_000
# The reply to a command of ours. Its stamp keeps text on the screen from passing for its end.
_REPLY = re.compile(r"^%begin (\d+ \d+ 1)\n(.*?)^%(end|error) \1\n", re.DOTALL | re.MULTILINE)
# The title counts prompts and holds the last exit code, unless more was typed ahead. Starting a
# command clears it. With completion off, a tab is only a tab.
_AT_EACH_PROMPT = (
    r"_code=$?; read -t 0 || printf '\033]2;prompt %d %d\007' $((++_prompts)) $_code; "
    "bind 'set disable-completion on'; export -n PROMPT_COMMAND PS0 PS2"
)
_SHELL_VARIABLES = {
    "PS0": r"\e]2;busy\a",
    "PS1": r"\W\$ ",
    "PS2": r"\[\e]2;busy\a\]> ",
    "PROMPT_COMMAND": _AT_EACH_PROMPT,
    "HISTFILE": "/dev/null",
}


class Prompt(NamedTuple):
    number: int
    exit_code: int


class Tmux:
    def __init__(self, context: ToolContext, *, confined: bool) -> None:
        # The sandbox has a /dev of its own, so nothing else can reach a socket there.
        self._scratch = None if confined else Path(tempfile.mkdtemp(prefix="warmline-"))
        socket = (self._scratch or Path("/dev")) / "tmux"
        variables = [f"{name}={value}" for name, value in _SHELL_VARIABLES.items()]
        command = [
            *("tmux", "-u", "-C", "-f", os.devnull, "-S", str(socket)),
            *("set-option", "-g", "history-limit", str(_HISTORY_LINES), ";"),
            *("new-session", "-f", "no-output", "-x", str(_COLUMNS), "-y", str(_ROWS)),
            *("env", *variables, "bash", "--noprofile", "--norc", "+H", ";"),
            *("set-option", "-g", "destroy-unattached", "on"),
        ]
        command = sandbox.confine(command, context) if confined else command
        self._process = Launched(
            context.jobs_folder / f"command-{os.urandom(5).hex()}",
            ProcessDetails(FORMAT, "tmux", time.time()),
            command,
            workspace=context.workspace,
            environ={name: value for name, value in context.environ.items() if name != "TMUX"},
            takes_input=True,
        )
        self._offset = 0
        self._unread = ""
        self._unsent = b""
        self._owed = 0
        """Replies still to come, among them those to a call that was interrupted."""

    @property
    def is_running(self) -> bool:
        return self._process.is_running

    async def type(self, text: str) -> None:
        content = text.encode(errors="replace")
        for start in range(0, len(content), _BYTES_PER_PASTE):
            piece = _escaped(content[start : start + _BYTES_PER_PASTE])
            await self._ask(f"set-buffer -- {piece}", "paste-buffer -d")

    async def press(self, key: str) -> None:
        await self._ask(f"send-keys -- {_escaped(key.encode())}")

    async def prompt(self) -> Prompt | None:
        """The shell's current prompt, or None while a command runs."""
        (state,) = await self._ask("display-message -p '#{pane_current_command} #{pane_title}'")
        match = re.fullmatch(r"bash prompt (\d+) (\d+)\n", state)
        return Prompt(int(match[1]), int(match[2])) if match else None

    async def take_lines(self) -> tuple[list[str], list[str], bool]:
        """The screen with all that scrolled off it since last time; the screen alone; and whether
        so much scrolled off that some is lost."""
        whole, screen, size, _ = await self._ask(
            "capture-pane -p -J -S -",
            "capture-pane -p -J",
            "display-message -p '#{history_size}'",
            "clear-history",
        )
        # A full history drops its oldest tenth.
        return _lines(whole), _lines(screen), int(size) >= _HISTORY_LINES * 0.9

    async def close(self) -> None:
        self._process.terminate()
        await self._process.wait()
        for folder in filter(None, (self._process.folder, self._scratch)):
            shutil.rmtree(folder, ignore_errors=True)

    async def _ask(self, *commands: str) -> list[str]:
        """Send commands together, so that tmux runs them with no output in between."""
        self._unsent += "".join(f"{command}\n" for command in commands).encode()
        self._owed += len(commands)
        replies = []
        deadline = time.monotonic() + _ANSWER_SECONDS
        while self._owed:
            was_running = self.is_running
            # The pipe may be full, or tmux gone.
            with suppress(OSError):
                self._unsent = self._unsent[self._process.send_input(self._unsent) :]
            await asyncio.sleep(_POLL_SECONDS)
            replies += self._new_replies()
            if self._owed and (not was_running or time.monotonic() > deadline):
                await self._process.kill()
                raise TerminalEndedError(one_line(re.sub(r"(?m)^%.*", "", self._unread), 200))
        replies = replies[-len(commands) :]
        if failures := [reply[2] for reply in replies if reply[3] == "error"]:
            raise ToolError(f"tmux refused: {one_line(failures[0], 200)}")
        return [reply[2] for reply in replies]

    def _new_replies(self) -> list[re.Match[str]]:
        output, self._offset = self._process.output_from(self._offset)
        self._unread += output
        if replies := list(_REPLY.finditer(self._unread)):
            self._unread = self._unread[replies[-1].end() :]
            self._owed = max(self._owed - len(replies), 0)
        return replies


class TerminalEndedError(Exception):
    """Holds what tmux said as it went, if anything."""


def _escaped(content: bytes) -> str:
    """Every byte in octal, so that tmux reads none of it as syntax."""
    return '"' + "".join(f"\\{byte:03o}" for byte in content) + '"'


def _lines(captured: str) -> list[str]:
    return [line.rstrip() for line in captured.rstrip().split("\n")]
