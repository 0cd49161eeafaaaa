"""Turns a recorded call into real calls that give its recorded result.

A read or an edit is the harness's own, on a file that holds just the recorded text. Anything else
is a command that prints the result. The recorded arguments are its input, and are never run.
"""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from warmline.admission.calls import strings_in
from warmline.lab.peers.driver import Driver, ToolCall, fill
from warmline.lab.peers.repository import INSTRUCTIONS
from warmline.lab.script import ScriptedCall
from warmline.profiler.replay.content.needs import arguments_text, old_and_new
from warmline.profiler.replay.content.recording import RecordedCall

FILES = {
    "AGENTS.md": INSTRUCTIONS,
    ".gitignore": "/[0-9]*\n/out\n/held\n",
    # It waits for as long as the day's clock holds it.
    "play": """\
while [ -e .git/hold ]; do : > held; sleep 0.02; done
cat "out/$1"
exit "${2:-0}"
""",
}
# No harness cuts a result of this size.
_PIECE = 9_000
# The others edit only a file that they have read, so their edits are commands.
_EDITS_UNREAD_FILES = ("claude-code", "codex", "pi", "warmline")
_NEW_FILE = "TODO"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


class StagedCall(Struct, frozen=True):
    call: ScriptedCall
    number: int
    """That of its file, with which its path or command begins."""
    written: str
    """The recorded arguments that it carries."""
    result: str = ""
    """What the harness must pass on."""
    is_command: bool = False
    edits: dict[Path, str] = {}
    """What a file must hold afterwards."""


class Stage:
    """Files are made just before their call, and no harness sees one change behind its back."""

    def __init__(self, driver: Driver, workspace: Path) -> None:
        self._driver = driver
        self._workspace = workspace
        self._files = 0
        self._reads: dict[tuple[str, str], int] = {}

    def calls_for(self, call: RecordedCall, *, as_command: bool = False) -> list[StagedCall]:
        is_plain = not (as_command or call.is_error)
        if is_plain and call.tool == "read" and call.result.strip():
            return [self._read(call, piece) for piece in _pieces(call.result)]
        if is_plain and call.tool in ("edit", "write") and self._driver.name in _EDITS_UNREAD_FILES:
            return [self._edit(call)]
        return [self._command(call, piece) for piece in _pieces(call.result)]

    def _read(self, call: RecordedCall, text: str) -> StagedCall:
        """The same text of the same file is the same file, so a harness can tell a re-read."""
        name = self._name(call)
        if (name, text) not in self._reads:
            self._reads[name, text] = self._files
            self._add_file(f"{self._files}/{name}", text)
        number = self._reads[name, text]
        return StagedCall(self._call("read", path=f"{number}/{name}"), number, name, text)

    def _edit(self, call: RecordedCall) -> StagedCall:
        old, new = old_and_new(call)
        if not old.strip() or old == new:
            old = _NEW_FILE
        number = self._files
        self._add_file(path := f"{number}/{self._name(call)}", f"{old}\n")
        hunk = difflib.unified_diff(old.split("\n"), new.split("\n"), n=len(old), lineterm="")
        made = self._call("edit", path=path, old=old, new=new, hunk="\n".join(list(hunk)[3:]))
        return StagedCall(
            made, number, f"{path}\n{old}\n{new}", edits={self._workspace / path: new}
        )

    def _command(self, call: RecordedCall, output: str) -> StagedCall:
        number = self._files
        self._add_file(f"out/{number}", output)
        if call.tool == "shell":
            written = "\n".join(strings_in(call.arguments, "command"))
        else:
            program = "grep" if call.tool in ("grep", "glob") else call.tool
            written = f"{program} {arguments_text(call)}"
        # Claude Code refuses a command with a control character, such as a Ctrl-C for a job.
        written = _CONTROL.sub("", written)
        command = f"sh play {number}{' 1' * call.is_error} <<'END'\n{written}\nEND"
        # A recorded line of END would have the shell run what follows it.
        assert command.split("\n").count("END") == 1
        made = self._call("shell", command=command)
        return StagedCall(made, number, written, output, is_command=True)

    def _call(self, action: str, **values: str) -> ScriptedCall:
        [call] = self._driver.tools[action]
        assert isinstance(call, ToolCall)
        arguments = fill(call.arguments, values | {"workspace": str(self._workspace)})
        return ScriptedCall(call.name, arguments, call.namespace, isinstance(arguments, str))

    def _name(self, call: RecordedCall) -> str:
        """A patch's first file stands for all of them."""
        patched = (
            line.partition(" File: ")[2]
            for patch in strings_in(call.arguments, "patch")
            for line in patch.split("\n")
        )
        path = next(filter(None, (*strings_in(call.arguments, "path"), *patched)), "file")
        parts = Path(path.removeprefix(f"{self._workspace}/")).parts
        return "/".join(part for part in parts if part not in ("/", ".."))

    def _add_file(self, name: str, text: str) -> None:
        self._files += 1
        (self._workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (self._workspace / name).write_text(text)


def _pieces(text: str) -> Iterator[str]:
    while len(text) > _PIECE:
        end = text.rfind("\n", 0, _PIECE) + 1 or _PIECE
        yield text[:end]
        text = text[end:]
    yield text
