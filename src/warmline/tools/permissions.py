"""Allow, ask and deny rules. Deny beats ask, which beats allow."""

import glob
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from msgspec import Struct

from warmline.config.settings import PermissionRules
from warmline.errors import InputError
from warmline.tools.base import Action
from warmline.tools.paths import shown

_RULE = re.compile(r"([\w*?.-]+)(?:\((.+)\))?", re.DOTALL)
# Quotes are ignored on purpose: splitting too often can only make a command harder to allow.
_SEPARATORS = re.compile(r"[;&|\n()`{}]")
_HARMLESS_REDIRECTIONS = re.compile(r"\d?>&\d(?=\s|$)|\d?> ?/dev/null(?=\s|$)")
_LEADING_WORDS = re.compile(r"^(?:(?:\w+=\S*|sudo|env|command|exec|time|then|do|else|if|!)\s+)+")


class Verdict(Struct, frozen=True):
    kind: Literal["allow", "ask", "deny"]
    reason: str = ""
    needs_person: bool = False
    """`--yes` does not answer this one."""


class _Rule(Struct, frozen=True):
    text: str
    tool: str
    pattern: str

    def covers(self, tool: str) -> bool:
        return fnmatchcase(tool, self.tool) or {tool, self.tool} == {"edit", "write"}


class Permissions:
    def __init__(self, rules: PermissionRules, workspace: Path) -> None:
        self._allow, self._ask, self._deny = map(_parsed, (rules.allow, rules.ask, rules.deny))
        self._workspace = workspace
        self._approved: list[_Rule] = []

    def decide(self, action: Action, *, read_only: bool) -> Verdict:
        if rule := self._restricting(self._deny, action):
            return Verdict("deny", f"the rule {rule.text} forbids it.")
        if read_only and action.effect != "read" and not action.confined:
            if action.tool != "shell":
                return Verdict("deny", "nothing may be changed in plan mode or a read-only role.")
            reason = "in plan mode or a read-only role, a command needs a sandbox or a person."
            return Verdict("ask", reason, needs_person=True)
        if self._allows(self._approved, action):
            return Verdict("allow")
        if self._restricting(self._ask, action):
            return Verdict("ask")
        allowed = action.effect == "read" or action.vouched or self._allows(self._allow, action)
        return Verdict("allow" if allowed else "ask")

    def may_read(self, path: Path) -> bool:
        rules = (rule for rule in (*self._deny, *self._ask) if rule.covers("read"))
        return not any(self._matches_path(rule, path) for rule in rules)

    def allow_always(self, action: Action) -> str:
        """For as long as this process lives: that very command or read, or any edit."""
        if action.effect == "write":
            rule = _Rule(action.tool, action.tool, "*")
        else:
            rule = _Rule(
                f"{action.tool}({action.subject})", action.tool, glob.escape(action.subject)
            )
        self._approved.append(rule)
        return rule.text

    def _restricting(self, rules: list[_Rule], action: Action) -> _Rule | None:
        """A rule that matches any part of the action."""
        subjects = [action.subject]
        if action.tool == "shell":
            commands = _commands(action.subject)
            subjects += commands + [_LEADING_WORDS.sub("", command) for command in commands]
        for rule in rules:
            if rule.covers(action.tool) and (
                any(fnmatchcase(subject, rule.pattern) for subject in subjects)
                or any(self._matches_path(rule, path) for path in action.paths)
            ):
                return rule
        return None

    def _allows(self, rules: list[_Rule], action: Action) -> bool:
        """Every part of the action must be matched: `git status*` allows no `git status; rm`."""
        rules = [rule for rule in rules if rule.covers(action.tool)]
        if any(rule.pattern in ("*", glob.escape(action.subject)) for rule in rules):
            return True
        if action.paths:
            return all(any(self._matches_path(r, path) for r in rules) for path in action.paths)
        subjects = [action.subject]
        if action.tool == "shell":
            plain = _HARMLESS_REDIRECTIONS.sub("", action.subject)
            subjects = [] if re.search(r"[<>`]|\$[({]", plain) else _commands(plain)
        matched = (any(fnmatchcase(each, rule.pattern) for rule in rules) for each in subjects)
        return bool(subjects) and all(matched)

    def _matches_path(self, rule: _Rule, path: Path) -> bool:
        """As in .gitignore, a bare name matches at any depth, and a folder covers its contents."""
        pattern = re.sub(r"^~(?=/)", lambda _: str(Path.home()), rule.pattern)
        pattern = pattern.removeprefix("./").removesuffix("/").removeprefix("**/")
        name = str(path) if pattern.startswith("/") else shown(path, self._workspace)
        anywhere = "/" not in pattern or rule.pattern.startswith("**/")
        starts = ("", "*/") if anywhere else ("",)
        forms = {pattern, pattern.replace("/**/", "/")}
        return any(
            fnmatchcase(name, a + form + z) for a in starts for form in forms for z in ("", "/*")
        )


def _parsed(texts: Iterable[str]) -> list[_Rule]:
    rules = []
    for text in texts:
        if not (match := _RULE.fullmatch(text.strip())):
            raise InputError(
                f"{text!r} under [permissions] is not a rule. "
                "Write a tool, or a tool and a pattern: edit, read(.env), shell(git status*)."
            )
        rules.append(_Rule(text, match[1], match[2] or "*"))
    return rules


def _commands(line: str) -> list[str]:
    return [" ".join(piece.split()) for piece in _SEPARATORS.split(line) if piece.strip()]
