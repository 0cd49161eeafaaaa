"""Decides whether a call runs, is put to the user or is refused. Deny beats ask, then allow."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from warmline.config.settings import PermissionRules, RuleKind
from warmline.text import one_line
from warmline.tools.base import Action
from warmline.tools.command_prefix import always_pattern
from warmline.tools.paths import shown
from warmline.tools.permission_rules import OUTSIDE, Rule, parse_rule, readings_of
from warmline.tools.shell_syntax import Command, UnclearCommandError, parse_line
from warmline.tools.traits import traits_of

Acceptance = Literal["accept_edits", "accept_sandboxed"]

_MOST_NAMED = 3


class PermissionDecision(Struct, frozen=True):
    kind: Literal["allow", "ask", "deny"]
    reason: str = ""
    """A clause that names the part of the call that is not allowed."""
    needs_person: bool = False
    """`--yes` does not answer this one."""
    rules: tuple[str, ...] = ()
    """The allow rules that would spare the question from now on, where any would."""


class Approvals(Struct):
    """What the user has allowed while this process lives, across its sessions."""

    rules: list[Rule] = field(default_factory=list)
    calls: set[tuple[str, str]] = field(default_factory=set)
    """Tools and subjects that were approved for good although a rule asks about them."""
    modes: dict[Acceptance, bool] = field(default_factory=dict)
    folders: dict[Path, list[Path]] = field(default_factory=dict)
    """Added folders, each with its git folders."""
    for_turn: list[Rule] = field(default_factory=list)
    """The `allowed-tools` of the command that began this turn."""


class Permissions:
    def __init__(
        self, rules: PermissionRules, workspace: Path, secret_folders: Sequence[Path] = ()
    ) -> None:
        self._settings = rules
        self._workspace = workspace
        self.secret_folders = tuple(secret_folders)
        # A process's folder in /proc holds its environment.
        self._secret = tuple(f"{folder}/" for folder in (*secret_folders, "/proc"))
        self.approvals = Approvals()
        self.rules: dict[RuleKind, list[Rule]] = {
            "deny": [self.parse("deny", text) for text in dict.fromkeys(rules.deny)],
            "ask": [self.parse("ask", text) for text in dict.fromkeys(rules.ask)],
            "allow": [self.parse("allow", text) for text in dict.fromkeys(rules.allow)],
        }

    def parse(self, kind: RuleKind, text: str) -> Rule:
        """A rule that restricts also applies from the top of each checkout above the workspace."""
        above = () if kind == "allow" else self._workspace.parents
        return parse_rule(text, [self._workspace, *(up for up in above if (up / ".git").exists())])

    def accepts(self, mode: Acceptance) -> bool:
        return self.approvals.modes.get(mode, bool(getattr(self._settings, mode)))

    def decide(self, action: Action, *, read_only: bool) -> PermissionDecision:
        if any(map(self._is_secret, action.paths)):
            return PermissionDecision("deny", "keys are kept there, so no tool may open it")
        if found := self._restricting("deny", action):
            return PermissionDecision("deny", "the rule {} forbids {}".format(*found))
        if read_only and action.effect != "read" and not action.confined:
            if action.outside or not traits_of(action.tool).takes_command:
                reason = "nothing may be changed in plan mode or a read-only role"
                return PermissionDecision("deny", reason)
            reason = "in plan mode or a read-only role, a command needs a sandbox or a person"
            return PermissionDecision("ask", reason, needs_person=True)
        leaves_sandbox = action.outside and action.effect != "read"
        if (action.tool, action.subject) in self.approvals.calls and not leaves_sandbox:
            return PermissionDecision("allow")
        if found := self._restricting("ask", action):
            reason = "the rule {} asks for approval of {}".format(*found)
            return PermissionDecision("ask", reason, needs_person=leaves_sandbox)
        rules = [*self.rules["allow"], *self.approvals.rules, *self.approvals.for_turn]
        if leaves_sandbox:
            named = [rule for rule in rules if rule.tool == OUTSIDE]
            if named and self._decide_line(action, named).kind == "allow":
                return PermissionDecision("allow")
            reason = "only a person can let a command out of the sandbox"
            return PermissionDecision("ask", reason, needs_person=True)
        if action.outside:
            return self._decide_outside_read(action, rules)
        if action.effect == "read" or action.vouched or self._is_accepted(action):
            return PermissionDecision("allow")
        rules = [rule for rule in rules if rule.covers(action.tool)]
        if traits_of(action.tool).takes_command:
            return self._decide_line(action, rules)
        return self._decide_other(action, rules)

    def allow_always(self, action: Action, decision: PermissionDecision) -> str:
        """Spare the question while this process lives. Returns what is now allowed."""
        if decision.rules == ("edit",):
            self.approvals.modes["accept_edits"] = True
        else:
            self.approvals.rules += [self.parse("allow", text) for text in decision.rules]
        if not decision.rules:
            self.approvals.calls.add((action.tool, action.subject))
        return ", ".join(decision.rules) or f"{action.tool}({action.subject})"

    def may_read(self, path: Path) -> bool:
        """False for a file that searches, and Warmline's own readers, must leave out."""
        return not self._is_secret(path) and not any(
            rule.holds_in_any_case(name) for rule in self._read_rules for name in self._names(path)
        )

    def restricts_reads_in(self, folders: Sequence[Path]) -> bool:
        holds_secrets = (Path(each).is_relative_to(top) for each in self._secret for top in folders)
        return bool(self._read_rules) or any(holds_secrets)

    @property
    def _read_rules(self) -> list[Rule]:
        return [rule for rule in (*self.rules["deny"], *self.rules["ask"]) if rule.covers("read")]

    def _is_secret(self, path: Path) -> bool:
        return f"{path}/".startswith(self._secret)

    def _is_accepted(self, action: Action) -> bool:
        if action.effect == "write":
            return self.accepts("accept_edits")
        is_command = traits_of(action.tool).takes_command or action.tool == "job"
        is_harmless = is_command and action.confined and not action.analysis.meets_read_rule
        return is_harmless and self.accepts("accept_sandboxed")

    def _restricting(self, kind: RuleKind, action: Action) -> tuple[str, str] | None:
        """A rule that matches any part of the action, and that part."""
        is_command = traits_of(action.tool).takes_command
        # What may not be run may not be typed either.
        tools = [action.tool, "shell"] if is_command else [action.tool]
        tools += [OUTSIDE] if action.outside and action.effect != "read" else []
        rules = [rule for rule in self.rules[kind] if any(map(rule.covers, tools))]
        subjects = [action.subject]
        if rules and is_command:
            subjects = readings_of(action.subject.replace("<Enter>", "\n"))
        for rule in rules:
            parts = [subject for subject in subjects if rule.matches(subject)]
            for path in action.paths:
                if any(map(rule.holds_in_any_case, self._names(path))):
                    parts.append(shown(path, self._workspace))
            if parts:
                return rule.text, "it" if parts[0] == action.subject else _quoted(parts[:1])
        return None

    def _decide_outside_read(self, action: Action, rules: list[Rule]) -> PermissionDecision:
        rules = [
            r for r in rules if r.reaches_outside and (r.covers("read") or r.covers(action.tool))
        ]
        missing = [path for path in action.paths if not any(r.holds(str(path)) for r in rules)]
        if not missing:
            return PermissionDecision("allow")
        reason = f"{_quoted([str(path) for path in missing])} is outside the workspace"
        offered = (f"read({glob.escape(str(_folder_to_offer(path)))})" for path in missing)
        return PermissionDecision("ask", f"{reason} and needs approval", rules=tuple(offered))

    def _decide_line(self, action: Action, rules: list[Rule]) -> PermissionDecision:
        """Each command of a line must only look or match a rule: `ls*` allows no `ls; rm`."""
        exact = glob.escape(action.subject)
        if any(rule.pattern in ("*", exact) for rule in rules):
            return PermissionDecision("allow")
        if action.tool == "terminal" and not action.subject.endswith("\n"):
            # The next call could finish the line in any way.
            return PermissionDecision("ask", "it needs approval")
        try:
            commands = parse_line(action.subject)
        except UnclearCommandError as error:
            return PermissionDecision("ask", f"{error}, so it needs approval")
        looks = action.analysis.looks or [False] * len(commands)
        missing: list[Command] = [
            command
            for command, only_looks in zip(commands, looks, strict=True)
            if not only_looks and not any(rule.admits(command) for rule in rules)
        ]
        if not missing:
            return PermissionDecision("allow")
        reason = f"{_quoted([command.source for command in missing])} needs approval"
        offered = dict.fromkeys(f"{action.tool}({always_pattern(each)})" for each in missing)
        return PermissionDecision("ask", reason, rules=tuple(offered))

    def _decide_other(self, action: Action, rules: list[Rule]) -> PermissionDecision:
        exact = glob.escape(action.subject)
        missing = [
            shown(path, self._workspace)
            for path in action.paths
            if not any(rule.holds(name) for rule in rules for name in self._names(path))
        ]
        if action.paths:
            allowed = not missing or any(rule.pattern in ("*", exact) for rule in rules)
        else:
            allowed = any(rule.matches(action.subject) for rule in rules)
        if allowed:
            return PermissionDecision("allow")
        if action.effect == "write":
            offered = "edit"
        else:
            offered = (
                action.tool if action.approved_whole or not exact else f"{action.tool}({exact})"
            )
        reason = f"{_quoted(missing) or 'it'} needs approval"
        return PermissionDecision("ask", reason, rules=(offered,))

    def _names(self, path: Path) -> tuple[str, str]:
        """The absolute one, and one in which the folders above the workspace match nothing."""
        return str(path), f"./{shown(path, self._workspace)}"


def _quoted(parts: Sequence[str]) -> str:
    named = [f"`{one_line(part, 120)}`" for part in parts[:_MOST_NAMED]]
    more = [f"{len(parts) - _MOST_NAMED} more"] if len(parts) > _MOST_NAMED else []
    return " and ".join(named + more)


def _folder_to_offer(path: Path) -> Path:
    """A file's folder, unless that would open the home folder or more."""
    is_too_wide = Path.home().is_relative_to(path.parent)
    return path if path.is_dir() or is_too_wide else path.parent
