"""Proves a setting: the real client runs with it and, as the control, without.

The setting is written by the code that `tune --apply` uses, but into a scratch home.
"""

from pathlib import Path
from string import Template

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.rules import rules_for
from warmline.errors import InputError, WarmlineError
from warmline.lab.peers import repository
from warmline.lab.peers.actions import Search, Subagent
from warmline.lab.peers.driver import Driver, Setup, ToolCall, driver_named
from warmline.lab.peers.install import InstalledPeers, version_of
from warmline.lab.peers.run import Run, run_scenario
from warmline.lab.peers.scenarios import SCENARIOS, Scenario, Turn
from warmline.lab.script import Exchange
from warmline.profiler.tune.settings import (
    EVERY_ROLE,
    WARMLINE,
    Change,
    Setting,
    Value,
    file_of,
    spelled,
)
from warmline.profiler.tune.syntax import edited

_ERRAND = Subagent("Find the tax rate for me.", (repository.READ_TAX,), "The rate is nineteen.")
# Seen from a home at the root, a file has the path that a driver knows it by.
_HOME = {"HOME": "/", "WARMLINE_HOME": "/.warmline"}
# For the lifetimes that Anthropic does not sell.
_OPENAI_MODEL = "openai/gpt-5.6"
_OMP_MODELS = ".omp/agent/models.yml"
# omp prunes an empty result only if it is longer than the stub, as a list of missing paths is.
_MISSING = "; ".join(["tax.py", *(f"archive-{year}" for year in range(2001, 2021))])
_EMPTY_SEARCH = ToolCall("grep", {"i": "Searching", "pattern": "$pattern", "path": _MISSING})


class Proof(Struct, frozen=True):
    setting: str
    client: str
    control: str
    """What the control was given: "unset", or another value."""
    expected: str
    with_setting: dict[str, str]
    """By role, what was on the wire: a lifetime, or whether old results were pruned or kept."""
    in_control: dict[str, str]
    verified: bool
    """The roles that the setting governs do as expected, and in the control they do not."""

    def __str__(self) -> str:
        verdict = "Verified" if self.verified else f"Not verified (expected {self.expected})"
        lines = [f"{verdict}: {self.setting}, in {self.client}"]
        for role, seen in self.with_setting.items():
            usual = self.in_control.get(role, "nothing")
            lines.append(f"  {role}: {seen} with it, {usual} in the control ({self.control})")
        return "\n".join(lines)


def verify(change: Change, folder: Path, installed: InstalledPeers) -> Proof:
    setting = change.setting
    expected = setting.effect_of(change.value)
    if expected is None or expected == "auto":
        raise InputError(f"{change} cannot be verified: it asks for no lifetime in particular.")
    driver = _driver_for(setting, expected)
    if not installed.has(driver):
        raise WarmlineError(
            f"The lab has no copy of {driver.title}. Run `warmline lab install {driver.name}`."
        )
    control = _control(setting, expected, driver)
    tried = observe(_given(driver, setting, change.value), setting, folder / "setting", installed)
    usual = observe(_given(driver, setting, control), setting, folder / "control", installed)
    roles = [role for role in tried if setting.role in (role, EVERY_ROLE)]
    return Proof(
        setting=str(change),
        client=f"{driver.title} {version_of(driver)}",
        control="unset" if control is None else spelled(control),
        expected=expected,
        with_setting=tried,
        in_control=usual,
        verified=bool(roles) and all(tried[role] == expected != usual.get(role) for role in roles),
    )


def observe(
    driver: Driver, setting: Setting, folder: Path, installed: InstalledPeers
) -> dict[str, str]:
    run = run_scenario(driver, _scenario(driver, setting), folder, installed)
    if run.faults:
        raise WarmlineError(f"{driver.title} did not get through the lab: {run.faults[0]}")
    if setting.governs != "lifetime":
        return {"main": "pruned" if "result_pruned" in run.breaks else "kept"}
    return _lifetimes(run, setting.role if setting.agent == WARMLINE else "main")


def _driver_for(setting: Setting, expected: str) -> Driver:
    driver = driver_named(setting.agent)
    if setting.agent == WARMLINE:
        as_role = Setup(
            arguments=("--role", setting.role),
            files={_file_in_home(setting): f"[roles.{setting.role}]\n"},
        )
        model = driver.model if expected in rules_for(driver.model).lifetimes else _OPENAI_MODEL
        return replace(driver, model=model, usual=driver.usual | as_role)
    if setting.agent == "omp" and setting.governs == "lifetime":
        # omp takes any URL but Anthropic's own to lack the long lifetime, unless it is told.
        keys = ("providers", "anthropic", "compat", "supportsLongCacheRetention")
        models = edited(Path(_OMP_MODELS), driver.usual.files[_OMP_MODELS], keys, True)
        return replace(driver, usual=driver.usual | Setup(files={_OMP_MODELS: models}))
    if setting.governs == "empty_results":
        return replace(driver, tools=driver.tools | {"search": [_EMPTY_SEARCH]})
    return driver


def _control(setting: Setting, expected: str, driver: Driver) -> Value | None:
    """Leaving out a value that is also the default would prove nothing, so another stands in."""
    on_sale = rules_for(driver.model).lifetimes
    usual, other = list(on_sale if setting.governs == "lifetime" else setting.values)[:2]
    return setting.values[other] if expected == usual else None


def _given(driver: Driver, setting: Setting, value: Value | None) -> Driver:
    if value is None:
        return driver
    if setting.is_variable:
        setup = Setup(environment={setting.name: spelled(value)})
    else:
        name = _file_in_home(setting)
        text = Template(driver.usual.files.get(name, "")).safe_substitute(driver.usual.values)
        setup = Setup(files={name: edited(Path(name), text, setting.keys, value)})
    return replace(driver, usual=driver.usual | setup)


def _file_in_home(setting: Setting) -> str:
    return str(file_of(setting, _HOME).relative_to("/"))


def _scenario(driver: Driver, setting: Setting) -> Scenario:
    if setting.governs == "superseded_reads":
        return SCENARIOS["read-again"]
    if setting.governs == "empty_results":
        search = Search("NOWHERE", expect="No matches found")
        turns = (Turn("Look for it.", (search, repository.READ_TAX)), Turn("Is that all?"))
        return Scenario("empty-search", turns)
    delegates = "subagent" in driver.tools and setting.agent != WARMLINE
    actions = (repository.READ_CUSTOMS, _ERRAND) if delegates else (repository.READ_CUSTOMS,)
    return Scenario("lifetimes", (Turn("Read the customs fees.", actions),))


def _lifetimes(run: Run, main: str) -> dict[str, str]:
    """Of the history, by the last marker. The head may be shared, and so last longer."""
    default = rules_for(run.driver.model).default_ttl or ""
    seen: dict[str, set[str]] = {}
    for exchange in run.exchanges:
        prompt = exchange.prompt
        if prompt.blocks[0].section == "tools":
            markers = [block.marker for block in prompt.blocks if block.marker is not None]
            ttl = (markers[-1] or default) if markers else "uncached"
            seen.setdefault("subagent" if _is_errand(exchange) else main, set()).add(ttl)
    return {role: " and ".join(sorted(lifetimes)) for role, lifetimes in seen.items()}


def _is_errand(exchange: Exchange) -> bool:
    texts = (block.content for block in exchange.prompt.blocks if block.type == "text")
    return any(_ERRAND.task.encode() in text for text in texts)
