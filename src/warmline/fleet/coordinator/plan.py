"""Turns the task file and the flags into a list of trials, and refuses unusable input."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warmline.agent.costs.budget import required_rates
from warmline.agent.model.lifetimes import check_ttl
from warmline.agent.model.routes import check_effort, required_model
from warmline.cache.price_list import tariff_for
from warmline.cache.rules import rules_for, split_model
from warmline.config.load import checkout_settings
from warmline.config.places import Home
from warmline.config.settings import Settings
from warmline.errors import InputError
from warmline.fleet.coordinator.repository import Repository
from warmline.fleet.messages import Prefix
from warmline.fleet.policies import Policy, parse_policies
from warmline.fleet.tasks import Task, check_name, read_tasks, read_text
from warmline.session.store import project_folder
from warmline.wire.prompt import digest


class Choices(Struct, frozen=True, kw_only=True):
    """The flags of `warmline fleet`."""

    tasks_file: Path
    name: str | None = None
    model: str | None = None
    base_url: str | None = None
    effort: str | None = None
    context: str | None = None
    briefing_file: Path | None = None
    policies: Sequence[str] = ()
    workers: int = 4
    max_dollars: float | None = None
    max_steps: int | None = None
    cache_keys: int | None = None
    warm: bool = True
    ray: str | None = None
    approve_all: bool = False


class Trial(Struct, frozen=True):
    """One task under one policy."""

    key: str
    line: int
    task: Task
    policy: Policy
    prefix: Prefix

    @property
    def digest(self) -> str:
        return digest(msgspec.json.encode([self.task, self.policy.of_roles, self.prefix]))


class Plan:
    def __init__(
        self,
        choices: Choices,
        workspace: Path,
        environ: Mapping[str, str],
        warn: Callable[[str], None],
    ) -> None:
        self.choices = choices
        self.repository = Repository(workspace, environ)
        self.name = choices.name or _name_of(choices.tasks_file)
        check_name(self.name, "The fleet's name")
        self._warn = warn
        home = Home.find(environ)
        project = project_folder(home, self.repository.root)
        self.folder = project.with_name(f"{project.name}-fleet-{self.name}")
        settings = checkout_settings(home, self.repository.root, environ, warn)
        tasks = read_tasks(choices.tasks_file, settings.check_role, warn)
        self.settings = self._for_tasks(settings)
        self.policies = parse_policies(choices.policies)
        briefing = self._briefing()
        prefixes = {policy.name: self._prefix(policy, briefing, home) for policy in self.policies}
        self._check(prefixes, {task.role for task in tasks.values()})
        # Task by task, so that a fleet that stops early has still compared its policies.
        self.trials = [
            Trial(_key(task, policy), line, task, policy, prefixes[policy.name])
            for line, task in tasks.items()
            for policy in self.policies
        ]

    def _for_tasks(self, settings: Settings) -> Settings:
        if settings.folders:
            self._warn("Ignored the setting `folders`: a task changes only its own worktree.")
        rules = settings.permissions
        accepts = rules.accept_edits or rules.accept_sandboxed
        if not (self.choices.approve_all or rules.allow or accepts):
            self._warn("Tasks can only read: edits and commands need --yes, or allow rules.")
        total_steps = self.choices.max_steps or settings.limits.total_steps
        limits = replace(settings.limits, total_steps=total_steps)
        return replace(settings, folders=(), limits=limits)

    def _briefing(self) -> str:
        path = self.choices.briefing_file
        text = read_text(path).strip() if path else ""
        if path and not text:
            raise InputError(f"The briefing {path} is empty.")
        return text

    def _prefix(self, policy: Policy, briefing: str, home: Home) -> Prefix:
        choices, settings = self.choices, self.settings
        return Prefix(
            required_model(policy.model or choices.model or settings.model, home),
            policy.effort or choices.effort or settings.effort,
            policy.context or choices.context or settings.context,
            briefing,
        )

    def _check(self, prefixes: Mapping[str, Prefix], roles: set[str]) -> None:
        limit = self.choices.max_dollars
        if limit is not None and not limit >= 0:
            raise InputError("--max-dollars must be a number of dollars.")
        providers = {split_model(prefix.model)[0] for prefix in prefixes.values()}
        if self.choices.base_url and len(providers) > 1:
            raise InputError("--base-url cannot serve two providers. Set each one's variable.")
        for policy in self.policies:
            model, settings = prefixes[policy.name].model, policy.applied_to(self.settings)
            rules = rules_for(model, settings.models)
            check_effort(rules, model, prefixes[policy.name].effort)
            if policy.folds and prefixes[policy.name].context == "shell":
                raise InputError(
                    f"The policy {policy.name} cannot fold: the context `shell` has no `recall`."
                )
            for role in roles:
                check_ttl(rules, model, role, settings.role(role, "headless").ttl)
            if limit is not None or settings.limits.dollars is not None:
                tariff = tariff_for(model, rules, time.time())
                required_rates(model, tariff.rates(0) if tariff else None)


def _name_of(tasks_file: Path) -> str:
    return re.sub(r"\W+", "-", tasks_file.stem, flags=re.ASCII).strip("-_")[:60] or "tasks"


def _key(task: Task, policy: Policy) -> str:
    return task.id if policy.name == Policy().name else f"{task.id}@{policy.name}"
