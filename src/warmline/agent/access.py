"""What the user can see and change of a session's permissions: modes, rules and folders."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from warmline.agent.runtime import Runtime
from warmline.config.other_agents import UserFolders
from warmline.config.places import repository_root, verified_git_folders
from warmline.config.saved_rules import remove_rule, save_rule, saved_rules
from warmline.config.settings import PermissionRules, RuleKind
from warmline.errors import InputError
from warmline.tools.permission_rules import misspellings
from warmline.tools.permissions import Acceptance


class ListedRule(Struct, frozen=True):
    kind: RuleKind
    text: str
    source: Literal["settings", "saved", "until you leave"]


class Access:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._permissions = runtime.permissions
        self._root = repository_root(runtime.workspace)

    def accepts(self, mode: Acceptance) -> bool:
        return self._permissions.accepts(mode)

    def set_accepting(self, mode: Acceptance, on: bool) -> None:
        self._permissions.approvals.modes[mode] = on

    def folders(self) -> tuple[Path, ...]:
        """Those beside the workspace that the tools may read and change."""
        return (*self._runtime.folders, *self._permissions.approvals.folders)

    def add_folder(self, name: str) -> Path:
        folder = existing_folder(self._runtime.workspace, name)
        if folder not in (self._runtime.workspace, *self.folders()):
            self._permissions.approvals.folders[folder] = verified_git_folders(folder)
        return folder

    def rules(self) -> list[ListedRule]:
        saved = saved_rules(self._runtime.home, self._root)
        lasting = [
            ListedRule(kind, rule.text, "saved" if rule.text in saved.get(kind, ()) else "settings")
            for kind, rules in self._permissions.rules.items()
            for rule in rules
        ]
        approvals = self._permissions.approvals
        passing = [rule.text for rule in approvals.rules]
        passing += [f"{tool}({subject})" for tool, subject in sorted(approvals.calls)]
        return lasting + [ListedRule("allow", text, "until you leave") for text in passing]

    def rules_meant(self, kind: RuleKind, text: str) -> list[str]:
        """A typed rule in Warmline's form. It may be in Claude Code's, such as `Bash(make:*)`."""
        from warmline.config.importers.claude_rules import Anchors, translate_rule

        runtime = self._runtime
        is_theirs = text[:1].isupper() or text.startswith("mcp__")
        if is_theirs and text.partition("(")[0] not in runtime.catalog.entries:
            anchors = Anchors(runtime.workspace, self._root, UserFolders(runtime.environ).home)
            with suppress(ValueError):
                return translate_rule(text, anchors, restricts=kind != "allow")
        return [text]

    def save_rule(self, kind: RuleKind, text: str) -> None:
        """Apply a rule now, and in every later session in this repository."""
        rule = self._permissions.parse(kind, text)
        if rule.tool not in self._runtime.catalog.entries:
            for complaint in misspellings(PermissionRules(allow=(text,))):
                raise InputError(complaint)
        save_rule(self._runtime.home, self._root, kind, text)
        if all(each.text != text for each in self._permissions.rules[kind]):
            self._permissions.rules[kind].append(rule)

    def remove_rule(self, text: str) -> None:
        """Take back a rule that was saved, or that an answer of "always" made."""
        sources = {rule.source for rule in self.rules() if rule.text == text}
        if not sources:
            raise InputError(f"There is no rule {text}.")
        if sources == {"settings"}:
            raise InputError(f"The rule {text} comes from a settings file. Remove it there.")
        rules, approvals = self._permissions.rules, self._permissions.approvals
        for kind in remove_rule(self._runtime.home, self._root, text):
            rules[kind] = [rule for rule in rules[kind] if rule.text != text]
        approvals.rules = [rule for rule in approvals.rules if rule.text != text]
        approvals.calls = {call for call in approvals.calls if "{}({})".format(*call) != text}


def existing_folder(workspace: Path, name: str) -> Path:
    # Not the methods of Path: they raise on a loop of links and on an unknown ~user.
    folder = os.path.realpath(workspace / os.path.expanduser(name))  # noqa: PTH111
    if not os.path.isdir(folder):  # noqa: PTH112
        raise InputError(f"{name} cannot be added to the workspace: it is not a folder.")
    return Path(folder)
