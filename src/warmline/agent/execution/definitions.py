"""Applies an agent definition to its subagent: the allowed tools, and the model."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from warmline.agent.runtime import Runtime
from warmline.cache.rules import providers
from warmline.catalog.entries import Entry
from warmline.config.importers.claude_rules import translate_rule
from warmline.config.other_agents import alias_variable
from warmline.config.settings import PermissionRules
from warmline.errors import InputError
from warmline.tools.base import Action, ToolError
from warmline.tools.permissions import Permissions
from warmline.tools.traits import traits_of

# These reach nothing beyond the catalog, the agent's own log and the jobs that it started.
_ALWAYS = ("discover", "job", "recall")
_TEXTS = ("(skill)", "(policy)")


class ToolLimit:
    """Refuses calls outside a definition's `tools`. The tool list itself never changes."""

    def __init__(self, definition: Entry, workspace: Path, warn: Callable[[str], None]) -> None:
        self._definition = definition
        self._workspace = workspace
        self._warn = warn
        tools = definition.agent.tools
        self._allowed = None if tools is None else self._rules(tools, restricts=False)
        self._denied = self._rules(definition.agent.denied_tools, restricts=True)

    def describe(self) -> str:
        """What the subagent is told, so that it need not learn by being refused."""
        allowed = ", ".join(self._allowed or ["none"]) if self._allowed is not None else ""
        sentences = {"You may use only these tools": allowed, "Do not use": ", ".join(self._denied)}
        return " ".join(f"{opening}: {names}." for opening, names in sentences.items() if names)

    def check(self, action: Action) -> None:
        denied = self._permissions(deny=_naming(action, self._denied))
        if denied.decide(action, read_only=False).kind == "deny" or not self._allows(action):
            name = self._definition.name
            raise ToolError(f"Denied: the agent {name} may not make this call. {self.describe()}")

    def _allows(self, action: Action) -> bool:
        if self._allowed is None or action.tool in _ALWAYS or action.subject in _TEXTS:
            return True
        rules = _naming(action, self._allowed)
        if not rules or any("(" not in rule for rule in rules):
            return bool(rules)
        # Bare, so that only a rule can allow it, and not that it merely reads.
        bare = Action(action.tool, "execute", action.subject, action.run, paths=action.paths)
        return self._permissions(allow=rules).decide(bare, read_only=False).kind == "allow"

    def _permissions(
        self, *, allow: tuple[str, ...] = (), deny: tuple[str, ...] = ()
    ) -> Permissions:
        return Permissions(PermissionRules(allow=allow, deny=deny), self._workspace)

    def _rules(self, names: Iterable[str], *, restricts: bool) -> list[str]:
        rules = []
        for name in names:
            try:
                rules += translate_rule(name, restricts=restricts)
            except ValueError as error:
                # Any other plain name may be one of the catalog's, such as `repo_map`.
                if re.fullmatch(r"[a-z][\w-]*", name):
                    rules.append(name)
                else:
                    self._warn(f"The agent {self._definition.name} names the tool {name}: {error}.")
        return list(dict.fromkeys(rules))


def chosen_model(definition: Entry, runtime: Runtime, current: str) -> str:
    """The definition's model as `PROVIDER/NAME`. Raises `InputError` if it cannot be used here."""
    wanted = definition.agent.model.removesuffix("[1m]")
    provider, _, current_name = current.partition("/")
    if not wanted:
        return current
    if (other := wanted.partition("/")[0]) in providers() and provider != "openrouter":
        is_personal = definition.is_personal(runtime.catalog.root)
        if other != provider and not (is_personal or wanted in runtime.settings.models):
            raise InputError(
                f'another provider must be named in your settings, as [models."{wanted}"]'
            )
        return wanted
    alias = wanted.lower()
    if name := runtime.environ.get(alias_variable(alias)):
        return f"{provider}/{name}"
    if alias in re.split(r"[^a-z]+", current_name):
        return current
    if name := runtime.rules(current).model_aliases.get(alias):
        return f"{provider}/{name}"
    model = f"{provider}/{wanted.removeprefix(f'{provider}/')}"
    if wanted.split("-")[0] != current_name.split("-")[0] and runtime.tariff(model) is None:
        raise InputError(f"{provider} is not known to have it. If it does, write {model}")
    return model


def _naming(action: Action, rules: list[str]) -> tuple[str, ...]:
    """The rules for this very tool. Elsewhere a rule for `edit` covers `write` too."""
    tool = "shell" if traits_of(action.tool).takes_command else action.tool
    return tuple(rule for rule in rules if fnmatchcase(tool, rule.partition("(")[0]))
