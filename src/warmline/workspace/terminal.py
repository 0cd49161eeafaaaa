"""`shell`: one tool, which types into a real terminal. The idea is Terminus 2's."""

import asyncio
import re
import subprocess
import time
from typing import Annotated

from msgspec import Meta, Struct

from warmline.errors import WarmlineError
from warmline.tools import sandbox
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import (
    Action,
    CommandAnalysis,
    ToolContext,
    ToolError,
    ToolOutcome,
    tool_spec,
)
from warmline.tools.looking import names_restricted_file
from warmline.untrusted import find_program
from warmline.wire.messages import Json
from warmline.workspace.context import Strategy, WorkspaceContext
from warmline.workspace.prompts import prompt
from warmline.workspace.tmux import Prompt, TerminalEndedError, Tmux

# How long to wait for a command at the prompt, and for a running program to react.
_COMMAND_SECONDS = 60
_REACTION_SECONDS = 1
_STARTING_SECONDS = 30
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.03, 0.5
_OLDEST_TMUX = (3, 2)
_NAMED_KEYS = "Enter|Escape|Tab|BTab|Space|BSpace|DC|Up|Down|Left|Right|Home|End|PageUp|PageDown"
_KEY = re.compile(rf"(?:[CMS]-)*(?:[!-~]|F[1-9]|F1[0-2]|{_NAMED_KEYS})")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


class _Arguments(Struct, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=130_000)] = ""
    keys: Annotated[tuple[str, ...], Meta(max_length=200)] = ()
    wait: Annotated[float, Meta(ge=0, le=86400)] | None = None


class Terminal:
    spec = tool_spec(
        "terminal",
        "Type text into the terminal, then press keys (tmux names: Enter, Escape, Up, C-c), and "
        "get the lines that are new. It returns when bash's prompt is back, or after wait seconds: "
        "60 for a command, 1 for input to a running program. With neither, it waits and shows "
        "the screen.",
        required=0,
        text="string",
        keys={"type": "array", "items": {"type": "string"}},
        wait="number",
    )

    def __init__(self) -> None:
        self._tmux: Tmux | None = None
        self._limits: object = None
        self._screen: list[str] = []

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _Arguments)
        if _CONTROL.search(wanted.text):
            raise ToolError("text cannot hold control characters. Give them as keys, such as C-c.")
        if unknown := [key for key in wanted.keys if not _KEY.fullmatch(key)]:
            names = _NAMED_KEYS.replace("|", ", ")
            raise ToolError(f"{unknown[0]!r} is no key. Use a character, C-x, M-x, F1, {names}.")
        unavailable = sandbox.why_unavailable(context)
        if unavailable:
            context.warn(f"The terminal runs without a sandbox: {unavailable}.")

        async def run() -> ToolOutcome:
            try:
                return await self._run(wanted, context, confined=not unavailable)
            except TerminalEndedError as error:
                await self.close()
                text = f"The terminal has ended. The next call starts a new one. {error}"
                return ToolOutcome(text.strip(), is_error=True)

        subject = wanted.text + "".join(f"<{key}>" for key in wanted.keys)
        return Action(
            "terminal",
            "execute" if subject else "read",
            subject,
            run,
            confined=not unavailable,
            analysis=CommandAnalysis(meets_read_rule=names_restricted_file(wanted.text, context)),
        )

    async def close(self) -> None:
        tmux, self._tmux = self._tmux, None
        if tmux:
            await tmux.close()

    async def _run(
        self, wanted: _Arguments, context: ToolContext, *, confined: bool
    ) -> ToolOutcome:
        notices = await self._open(context, confined=confined)
        tmux = self._tmux
        assert tmux
        before = await tmux.prompt()
        await tmux.type(wanted.text)
        for key in wanted.keys:
            await tmux.press(key)
        only_looks = not (wanted.text or wanted.keys)
        is_command = before and (wanted.text.endswith("\n") or "Enter" in wanted.keys)
        usual = _COMMAND_SECONDS if is_command or only_looks else _REACTION_SECONDS
        seconds = usual if wanted.wait is None else wanted.wait
        after = await _next_prompt(tmux, None if only_looks else before, seconds)
        whole, screen, overflowed = await tmux.take_lines()
        if overflowed:
            notices.append("[Earlier lines may be lost. Send long output to a file.]")
        # Looking shows the whole screen, since what was shown before may have been summarised.
        lines = whole if only_looks else _new_lines(self._screen, whole)
        self._screen = screen
        if after is None:
            lines.append(f"[No new prompt after {seconds:g}s.]")
        elif after.exit_code and not only_looks:
            lines.append(f"[exit code {after.exit_code}]")
        return ToolOutcome("\n".join(notices + lines))

    async def _open(self, context: ToolContext, *, confined: bool) -> list[str]:
        """A sandbox is fixed when it starts, so a change of mode needs a new terminal."""
        limits = (confined, context.read_only, context.folders)
        if self._tmux and self._tmux.is_running and limits == self._limits:
            return []
        await self.close()
        self._tmux, self._limits, self._screen = Tmux(context, confined=confined), limits, []
        await _next_prompt(self._tmux, None, _STARTING_SECONDS)
        return ["[A new terminal, in the workspace.]"]


class TerminalOnly(Strategy):
    name = "shell"

    def __init__(self, workspace_context: WorkspaceContext) -> None:
        _require_programs(workspace_context)
        self._terminal = Terminal()
        self.tools = [self._terminal]

    def system_prompt(self, usual: str) -> str:
        before, _, rest = usual.partition("# Tools\n")
        after = rest.partition("\n\n")[2]
        return f"{before.replace('glob and grep', 'grep')}{prompt('shell')}\n\n{after}"

    async def close(self) -> None:
        await self._terminal.close()


async def _next_prompt(tmux: Tmux, old: Prompt | None, seconds: float) -> Prompt | None:
    """Wait for a prompt that is seen twice, since one also flashes between two commands."""
    deadline = time.monotonic() + seconds
    pause, last = _FIRST_PAUSE_SECONDS, None
    while True:
        current = await tmux.prompt()
        is_new = current is not None and current != old
        if is_new and current == last:
            return current
        if time.monotonic() >= deadline:
            return current if is_new else None
        last = current
        pause = min(pause * 1.2, _LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(2 * _FIRST_PAUSE_SECONDS if is_new else pause)


def _new_lines(old: list[str], new: list[str]) -> list[str]:
    """The lines from the first that differs, and at least the last."""
    same = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(old))
    return new[min(same, len(new) - 1) :]


def _require_programs(workspace_context: WorkspaceContext) -> None:
    environ, workspace = workspace_context.environ, workspace_context.workspace
    for program in ("tmux", "bash"):
        if not find_program(program, environ, workspace):
            raise WarmlineError(
                f"--context shell needs {program}: apt install {program}, "
                f"or brew install {program}."
            )
    said = subprocess.run(
        [find_program("tmux", environ, workspace) or "tmux", "-V"],
        env=environ,
        capture_output=True,
        check=False,
    ).stdout
    version = re.search(rb"(\d+)\.(\d+)", said)
    if version and (int(version[1]), int(version[2])) < _OLDEST_TMUX:
        raise WarmlineError("--context shell needs tmux 3.2 or later. Upgrade it.")
