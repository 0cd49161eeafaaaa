"""Fills in the arguments and variables of a skill or a command, as Claude Code and Codex do."""

import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from warmline.catalog.entries import LONGEST_BODY, Entry
from warmline.errors import InputError

# !`git status` and a block fenced with ```! stand for the command's output.
SHELL_COMMAND = re.compile(r"(?<![^\s(])!`([^`\n]+)`|^```![ \t]*\n(.*?)\n```", re.M | re.S)
_CLAUDE = re.compile(
    r"\$\{(?P<variable>CLAUDE_\w+)\}"
    r"|(?P<escape>\\)?\$(?:ARGUMENTS\[(?P<index>\d{1,4})\]|(?P<word>\d{1,4}(?!\w)|[A-Za-z_]\w*))"
)
_MOST_COMMANDS = 50
_CODEX = re.compile(r"\$(\$|[1-9]|[A-Z][A-Z0-9_]*)")


def split_arguments(typed: str) -> list[str]:
    """Split at spaces outside quotes. An apostrophe in a sentence opens no quote."""
    words = re.findall(r"""(?:"[^"]*"|(?<!\w)'[^']*'(?!\w)|\S)+""", typed)
    unquote = re.compile(r""""([^"]*)"|(?<!\w)'([^']*)'(?!\w)""")
    return [unquote.sub(lambda quoted: quoted[1] or quoted[2] or "", word) for word in words]


class Template:
    """One use of a skill. What the user typed is inserted once, and never read as a template."""

    def __init__(self, entry: Entry, typed: str, root: Path, session: str) -> None:
        self._entry = entry
        # The rest is cut anyway, even if filling in shortens the text.
        self._body = entry.body[: 2 * LONGEST_BODY]
        self._typed = typed.strip()
        self._words = split_arguments(typed)
        self._variables = {"CLAUDE_PROJECT_DIR": str(root), "CLAUDE_SESSION_ID": session}
        if entry.file:
            self._variables["CLAUDE_SKILL_DIR"] = str(Path(entry.file).parent)

    def commands(self) -> list[str]:
        """The shell commands whose output the text asks for, with their arguments quoted."""
        if self._entry.command.codex_syntax:
            return []
        found = SHELL_COMMAND.finditer(self._body)
        commands = [self._shell_command(match) for match in found]
        if len(commands) > _MOST_COMMANDS:
            raise InputError(f"/{self._entry.command_name} has over {_MOST_COMMANDS} shell lines.")
        return commands

    def text(self, outputs: Mapping[str, str] | None = None) -> str:
        """Fill in the text. A shell command stays as it is unless `outputs` has its output."""
        body = self._body
        if self._entry.command.codex_syntax:
            return self._fill_codex(body)
        pieces, end = [], 0
        for match in SHELL_COMMAND.finditer(body):
            command = self._shell_command(match)
            pieces += [self._fill(body[end : match.start()], _plain)]
            pieces += [(outputs or {}).get(command, f"!`{command}`")]
            end = match.end()
        return "".join([*pieces, self._fill(body[end:], _plain)])

    def _shell_command(self, match: re.Match[str]) -> str:
        return self._fill(match[1] or match[2], _shell_words)

    def _fill(self, text: str, write: "_Writer") -> str:
        names = self._entry.command.parameters

        def value(match: re.Match[str]) -> str:
            before = text[: match.start()]
            if variable := match["variable"]:
                known = self._variables.get(variable)
                return match[0] if known is None else write(known, [known], before)
            word = match["index"] or match["word"]
            if not (word.isdigit() or word == "ARGUMENTS" or word in names):
                return match[0]
            if match["escape"]:
                return match[0][1:]
            if word == "ARGUMENTS":
                return write(self._typed, self._words, before)
            position = int(word) if word.isdigit() else names.index(word)
            if position < len(self._words):
                return write(self._words[position], [self._words[position]], before)
            # `$5` may be a price, or a script's own argument.
            return match[0] if word.isdigit() else ""

        return _CLAUDE.sub(value, text)

    def _fill_codex(self, text: str) -> str:
        """Codex counts from `$1`, takes `$NAME` from `NAME=value`, and escapes with `$$`."""
        values = {
            name: value for name, _, value in (w.partition("=") for w in self._words if "=" in w)
        }
        values |= {str(n): "".join(self._words[n - 1 : n]) for n in range(1, 10)}
        values |= {"$": "$", "ARGUMENTS": " ".join(self._words)}
        if missing := [name for name in dict.fromkeys(_CODEX.findall(text)) if name not in values]:
            wanted = " ".join(f"{name}=..." for name in missing)
            raise InputError(f"/{self._entry.command_name} needs {wanted} after it.")
        return _CODEX.sub(lambda match: values[match[1]], text)


_Writer = Callable[[str, list[str], str], str]
"""Writes a value, given as typed and as words, after the text that comes before it."""


def _plain(typed: str, words: list[str], before: str) -> str:
    return typed


def _shell_words(typed: str, words: list[str], before: str) -> str:
    """Quote a value for the shell, stepping out of any quotes that the command has opened."""
    unclosed = re.sub(
        r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"]|(['"]).*""", r"\1", before, flags=re.S
    )
    if unclosed:
        return f"{unclosed}{shlex.quote(' '.join(words))}{unclosed}"
    return shlex.join(words)
