"""The syntax of a permission rule, such as `edit(src/)` or `shell(git log *)`, and its matching."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from warmline.config.settings import PermissionRules
from warmline.errors import InputError
from warmline.patterns import lazy_pattern
from warmline.tools.shell_syntax import Command, UnclearCommandError, parse_line
from warmline.tools.traits import TRAITS, traits_of
from warmline.untrusted import follows_planted_link

OUTSIDE = "outside"
"""In place of a tool's name: a command that leaves the sandbox."""

_RULE = lazy_pattern(r"([\w*?.-]+)(?:\((.+)\))?", re.DOTALL)
_SEPARATORS = lazy_pattern(r"[;&|\n()`{}]")
# What may stand before the program that matters.
_WRAPPERS = lazy_pattern(
    r"(?:(?:\w+=\S*|!|if|then|elif|else|while|until|do|timeout \S+|(?:ba|da|z)?sh -\w*c"
    r"|(?:sudo|env|command|builtin|exec|eval|time|nice|nohup|xargs)(?: -\S+)*) )*(?:\S*/)?"
)
_GIT_OPTIONS = lazy_pattern(r"^git(?: -[Cc] \S+| -\S+)+")


class Rule(Struct, frozen=True):
    text: str
    tool: str
    pattern: str = "*"
    path_patterns: tuple[str, ...] = ()
    reaches_outside: bool = False
    """The pattern names a place outright, and so can allow a read beyond the workspace."""

    def covers(self, tool: str) -> bool:
        both_edit = traits_of(tool).kind == traits_of(self.tool).kind == "edit"
        return both_edit or fnmatchcase(tool, self.tool)

    def matches(self, subject: str) -> bool:
        """A closing ` *` stands for any arguments, or none."""
        patterns = {self.pattern, self.pattern.removesuffix(" *")}
        return any(fnmatchcase(subject, pattern) for pattern in patterns)

    def admits(self, command: Command) -> bool:
        """As `matches`, but `py*` is no way to run `py=1 rm` or `py/../rm`."""
        start = self.pattern.split(" ")[: len(command.assignments) + 1]
        names = [each.text.partition("=")[0] + "=" for each in command.assignments]
        if not all(name in " ".join(start) for name in names) or len(start) <= len(names):
            return False
        program = command.words[0].text
        if "/" in program and not start[-1].startswith("*"):
            climbs = program.count("..") > start[-1].count("..")
            if climbs or "/" not in start[-1]:
                return False
        return self.matches(command.source) or self.matches(command.normalised)

    def holds(self, path: str) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in self.path_patterns)

    def holds_in_any_case(self, path: str) -> bool:
        """For rules that restrict: on macOS, `.ENV` opens `.env`."""
        return any(fnmatchcase(path.lower(), pattern.lower()) for pattern in self.path_patterns)


def parse_rule(text: str, bases: Sequence[Path]) -> Rule:
    """A relative path in the rule applies from each of `bases`."""
    if "\0" in text or not (match := _RULE.fullmatch(text.strip())):
        raise InputError(
            f"{text!r} under [permissions] is not a rule. "
            "Write a tool, or a tool and a pattern: edit, read(.env), shell(git status*)."
        )
    tool, pattern = match[1], match[2] or "*"
    if tool == OUTSIDE or traits_of(tool).takes_command:
        return Rule(text, tool, pattern)
    if tool == "web_fetch":
        return Rule(text, tool, pattern.removeprefix("domain:"))
    path = os.path.expanduser(pattern).rstrip("/") or "/"  # noqa: PTH111 (it raises on ~nobody)
    forms = {form for base in bases for form in _path_patterns(path, base)}
    is_outright = path.startswith(("/", "..")) and not follows_planted_link(bases[0] / path, bases)
    return Rule(text, tool, pattern, tuple(forms), is_outright)


def readings_of(line: str) -> list[str]:
    """Every command that a line may hold, for rules that restrict.

    Quotes are ignored on purpose, so that `sh -c "a; b"` and what is not understood still count.
    """
    pieces = [" ".join(piece.split()) for piece in _SEPARATORS.split(line) if piece.strip()]
    with suppress(UnclearCommandError):
        pieces += [command.normalised for command in parse_line(line)]
    unquoted = [re.sub(r"""\$?['"]|\\""", "", piece) for piece in pieces]
    bare = [_WRAPPERS.sub("", piece, count=1) for piece in (*pieces, *unquoted)]
    return [*pieces, *bare, *(_GIT_OPTIONS.sub("git", piece) for piece in bare), line]


def misspellings(rules: PermissionRules) -> Iterator[str]:
    """A rule for a tool that does not exist protects nothing. Any name may be the catalog's."""
    for text in (*rules.allow, *rules.ask, *rules.deny):
        tool = text.strip().partition("(")[0]
        if tool not in TRAITS and re.fullmatch(r"\w+", tool):
            from difflib import get_close_matches

            like = "shell" if tool.lower() == "bash" else tool.lower()
            for meant in get_close_matches(like, TRAITS, n=1, cutoff=0.75):
                yield f"The rule {text} names no built-in tool. Did you mean {meant}?"


def _path_patterns(pattern: str, base: Path) -> set[str]:
    """As in .gitignore, a bare name matches at any depth, and a folder covers its contents."""
    forms = []
    if "/" not in pattern or pattern.startswith("**/"):
        pattern = pattern.removeprefix("**/")
        forms.append(f"./**/{pattern}")
    # Paths arrive with their links resolved, so the pattern's own are resolved too.
    target = os.path.realpath(base / pattern).rstrip("/")
    forms.append(target.replace(str(base), glob.escape(str(base)), 1))
    forms += [form.replace("/**/", "/") for form in forms]
    return {form + contents for form in forms for contents in ("", "/*")}
