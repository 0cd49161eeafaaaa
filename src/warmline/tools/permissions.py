"""Allow, ask and deny rules. Deny beats ask, which beats allow."""

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from msgspec import Struct

from warmline.config.settings import PermissionRules
from warmline.errors import InputError
from warmline.tools.base import Action
from warmline.tools.paths import shown
from warmline.tools.traits import TRAITS

_RULE = re.compile(r"([\w*?.-]+)(?:\((.+)\))?", re.DOTALL)
# Quotes are ignored on purpose: splitting too often can only make a command harder to allow.
_SEPARATORS = re.compile(r"[;&|\n()`{}]")
_HARMLESS_REDIRECTIONS = re.compile(r"\d?>&\d(?=\s|$)|\d?> ?/dev/null(?=\s|$)")
_SHELLS = [name for name, traits in TRAITS.items() if traits.takes_command]
_EDITORS = {name for name, traits in TRAITS.items() if traits.kind == "edit"}
_LEADING_WORDS = re.compile(r"^(?:(?:\w+=\S*|sudo|env|command|exec|time|then|do|else|if|!)\s+)+")


class PermissionDecision(Struct, frozen=True):
    kind: Literal["allow", "ask", "deny"]
    reason: str = ""
    needs_person: bool = False
    """`--yes` does not answer this one."""


class _Rule(Struct, frozen=True):
    text: str
    tool: str
    pattern: str
    path_patterns: tuple[str, ...] = ()

    def covers(self, tool: str) -> bool:
        return fnmatchcase(tool, self.tool) or {tool, self.tool} <= _EDITORS

    def holds(self, path: str) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in self.path_patterns)

    def holds_in_any_case(self, path: str) -> bool:
        """For rules that restrict: on macOS, `.ENV` opens `.env`."""
        return any(fnmatchcase(path.lower(), pattern.lower()) for pattern in self.path_patterns)


class Permissions:
    def __init__(self, rules: PermissionRules, workspace: Path) -> None:
        self._allow = [_parsed(text, workspace) for text in rules.allow]
        self._ask = [_parsed(text, workspace) for text in rules.ask]
        self._deny = [_parsed(text, workspace) for text in rules.deny]
        self._workspace = workspace
        self.approved: set[tuple[str, str | None]] = set()
        """Answers of "always": a tool and its subject, or None for any."""

    def decide(self, action: Action, *, read_only: bool) -> PermissionDecision:
        if rule := self._restricting(self._deny, action):
            return PermissionDecision("deny", f"the rule {rule.text} forbids it.")
        if read_only and action.effect != "read" and not action.confined:
            if action.tool not in _SHELLS:
                return PermissionDecision(
                    "deny", "nothing may be changed in plan mode or a read-only role."
                )
            reason = "in plan mode or a read-only role, a command needs a sandbox or a person."
            return PermissionDecision("ask", reason, needs_person=True)
        if (action.tool, action.subject) in self.approved:
            return PermissionDecision("allow")
        if self._restricting(self._ask, action):
            return PermissionDecision("ask")
        allowed = action.effect == "read" or action.vouched or self._allows(action)
        allowed = allowed or (action.tool, None) in self.approved
        return PermissionDecision("allow" if allowed else "ask")

    def may_read(self, path: Path) -> bool:
        rules = (rule for rule in (*self._deny, *self._ask) if rule.covers("read"))
        return not any(rule.holds_in_any_case(name) for rule in rules for name in self._names(path))

    def allow_always(self, action: Action) -> str:
        """While this process lives: the whole tool if no rule asks about it, or this very call."""
        whole = action.effect == "write" or action.approved_whole
        if whole and not self._restricting(self._ask, action):
            tools = _EDITORS if action.effect == "write" else (action.tool,)
            self.approved.update((tool, None) for tool in tools)
            return action.tool
        self.approved.add((action.tool, action.subject))
        return f"{action.tool}({action.subject})"

    def _restricting(self, rules: list[_Rule], action: Action) -> _Rule | None:
        """A rule that matches any part of the action."""
        subjects = [action.subject]
        if action.tool in _SHELLS:
            commands = _commands(action.subject.replace("<Enter>", "\n"))
            subjects += commands + [_LEADING_WORDS.sub("", command) for command in commands]
        names = [name for path in action.paths for name in self._names(path)]
        for rule in rules:
            # What may not be run may not be typed either.
            applies = rule.covers(action.tool) or (action.tool, rule.tool) == ("terminal", "shell")
            if applies and (
                any(fnmatchcase(subject, rule.pattern) for subject in subjects)
                or any(map(rule.holds_in_any_case, names))
            ):
                return rule
        return None

    def _allows(self, action: Action) -> bool:
        """Every part of the action must be matched: `git status*` allows no `git status; rm`."""
        rules = [rule for rule in self._allow if rule.covers(action.tool)]
        if any(rule.pattern in ("*", glob.escape(action.subject)) for rule in rules):
            return True
        if action.paths:
            return all(
                any(rule.holds(name) for rule in rules for name in self._names(path))
                for path in action.paths
            )
        subjects = [action.subject]
        if action.tool == "terminal" and not action.subject.endswith("\n"):
            # The next call could finish the line in any way.
            return False
        if action.tool in _SHELLS:
            plain = _HARMLESS_REDIRECTIONS.sub("", action.subject)
            subjects = [] if re.search(r"[<>`]|\$[({]", plain) else _commands(plain)
        matched = (any(fnmatchcase(each, rule.pattern) for rule in rules) for each in subjects)
        return bool(subjects) and all(matched)

    def _names(self, path: Path) -> tuple[str, str]:
        """The absolute one, and one in which the folders above the workspace match nothing."""
        return str(path), f"./{shown(path, self._workspace)}"


def misspellings(rules: PermissionRules) -> Iterator[str]:
    """A rule for a tool that does not exist protects nothing. Any name may be the catalog's."""
    for text in (*rules.allow, *rules.ask, *rules.deny):
        tool = text.strip().partition("(")[0]
        if tool not in TRAITS and re.fullmatch(r"\w+", tool):
            from difflib import get_close_matches

            like = "shell" if tool.lower() == "bash" else tool.lower()
            for meant in get_close_matches(like, TRAITS, n=1, cutoff=0.75):
                yield f"The rule {text} names no built-in tool. Did you mean {meant}?"


def _parsed(text: str, workspace: Path) -> _Rule:
    if not (match := _RULE.fullmatch(text.strip())):
        raise InputError(
            f"{text!r} under [permissions] is not a rule. "
            "Write a tool, or a tool and a pattern: edit, read(.env), shell(git status*)."
        )
    tool, pattern = match[1], match[2] or "*"
    return _Rule(text, tool, pattern, () if tool in _SHELLS else _path_patterns(pattern, workspace))


def _path_patterns(pattern: str, workspace: Path) -> tuple[str, ...]:
    """As in .gitignore, a bare name matches at any depth, and a folder covers its contents."""
    pattern = os.path.expanduser(pattern).rstrip("/") or "/"  # noqa: PTH111
    if "/" not in pattern or pattern.startswith("**/"):
        pattern = pattern.removeprefix("**/")
        forms = [f"./**/{pattern}"]
    else:
        forms = []
    # Paths arrive with their links resolved, so the pattern's own are resolved too.
    target = os.path.realpath(workspace / pattern)
    forms.append(target.replace(str(workspace), glob.escape(str(workspace)), 1))
    forms += [form.replace("/**/", "/") for form in forms]
    return tuple({form + contents for form in forms for contents in ("", "/*")})


def _commands(line: str) -> list[str]:
    return [" ".join(piece.split()) for piece in _SEPARATORS.split(line) if piece.strip()]
