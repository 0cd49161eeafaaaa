"""Warns of what would override a changed setting, and of the change's side effects."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from warmline.cache.rules import rules_for
from warmline.config.load import load_settings
from warmline.config.other_agents import CLAUDE_SETTINGS, OMP_SETTINGS
from warmline.config.places import Home
from warmline.config.trust import PROJECT_SETTINGS
from warmline.profiler.tune.editing import current_value, value_in_file
from warmline.profiler.tune.settings import (
    WARMLINE,
    Change,
    file_of,
    lifetime_settings,
    setting_named,
    spelled,
)

_PROJECT_FILES = {
    WARMLINE: (PROJECT_SETTINGS,),
    "claude-code": CLAUDE_SETTINGS,
    "omp": OMP_SETTINGS,
}
_FORCE_SHORT = "FORCE_PROMPT_CACHING_5M"
_CLAUDE_TTL = setting_named("promptCacheTtl")
_OMP_RETENTION = setting_named("providers.cacheRetention")


def obstacles(changes: Sequence[Change], root: Path, environ: Mapping[str, str]) -> Iterator[str]:
    planned = {change.setting.name: change.value for change in changes}
    for change in changes:
        setting = change.setting
        rivals = lifetime_settings(setting.agent, setting.role)
        for stronger in rivals[: rivals.index(setting)] if setting in rivals else ():
            value = planned.get(stronger.name) or current_value(stronger, environ)
            if value not in (None, change.value):
                yield f"{stronger.name} is {spelled(value)}, which overrides {setting.name}."
        for file in (root / name for name in _PROJECT_FILES.get(setting.agent, ())):
            is_own = file.resolve() == file_of(setting, environ).resolve()
            if not is_own and value_in_file(file, setting.keys) not in (None, change.value):
                yield f"{file} sets {setting.name} too, and overrides it in this project."
        if setting.agent == WARMLINE:
            yield from _in_warmline(change, root, environ)
        if setting.agent == "claude-code" and change.value == "1h" and _forces_short(environ):
            yield f"{_FORCE_SHORT} is set, which overrides {setting.name}."
        if setting == _OMP_RETENTION and change.value == "long":
            yield (
                "Through a gateway, omp ignores this unless the provider's entry in models.yml "
                "has `compat: {supportsLongCacheRetention: true}`."
            )
        if setting.agent == "pi" and file_of(_OMP_RETENTION, environ).parent.exists():
            yield f"omp reads {setting.name} too, unless its {_OMP_RETENTION.name} is set."


def _in_warmline(change: Change, root: Path, environ: Mapping[str, str]) -> Iterator[str]:
    settings = load_settings(Home.find(environ), root, environ, warn=lambda _: None)
    if change.setting.role not in settings.roles:
        yield f"This makes a new role. The roles so far are {', '.join(settings.roles)}."
    on_sale = rules_for(settings.model, settings.models).lifetimes if settings.model else {}
    if on_sale and change.value not in (*on_sale, "auto"):
        yield f"{settings.model} sells only {' and '.join(on_sale)}, so it will refuse this role."


def _forces_short(environ: Mapping[str, str]) -> bool:
    in_file = value_in_file(file_of(_CLAUDE_TTL, environ), ("env", _FORCE_SHORT))
    return spelled(in_file or environ.get(_FORCE_SHORT)).lower() in ("1", "true")
