"""Reads settings in layers: built-in, user, project, environment. Flags come last, elsewhere."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import msgspec

from warmline.cache.rules import Rules
from warmline.config.catalog import McpServer
from warmline.config.other_agents import has_settings
from warmline.config.places import Home, repository_root
from warmline.config.saved_rules import saved_rules
from warmline.config.settings import ENDPOINT_SETTINGS, FORMAT, Role, Settings
from warmline.config.trust import PROJECT_SETTINGS, is_trusted, last_trusted_settings
from warmline.errors import InputError
from warmline.storage import check_format
from warmline.text import ENCODING
from warmline.untrusted import read_untrusted
from warmline.wire.messages import Json

# All that a repository may set before it is trusted. A new setting is guarded by default.
_HARMLESS = frozenset({"format", "model", "effort", "roles", "models"})
_RESTRICTING = ("ask", "deny")
_SAFE_SANDBOX = {"enabled": True, "network": False}
_ENVIRONMENT = {"WARMLINE_MODEL": "model", "WARMLINE_EFFORT": "effort"}
_BUILT_IN: Json = {
    "roles": {
        "interactive": {"checkpoint": "ask"},
        "headless": {},
        "subagent": {},
        "explore": {"read_only": True},
        "worker": {},
    },
}


def load_settings(
    home: Home, root: Path, environ: Mapping[str, str], warn: Callable[[str], None]
) -> Settings:
    project_file = root / PROJECT_SETTINGS
    is_users = os.path.realpath(project_file) == str(home.settings_file)
    content = None if is_users else read_untrusted(project_file)
    project = _parse(content, project_file)
    user = _parse(read_untrusted(home.settings_file), home.settings_file)
    trusted = is_trusted(home, root, None if content is None else {PROJECT_SETTINGS: content})
    # With it, a repository could lift the deny rules in the user's own Claude Code settings.
    if project.pop("other_agents", None) is not None:
        warn(f"Ignored other_agents in {project_file}: only {home.settings_file} can set it.")
    harmless, guarded = _split_guarded(project, user)
    if guarded and not trusted:
        warn(
            f"Ignored {', '.join(guarded)} in {project_file}: this repository is not trusted. "
            "Read the file, then run `warmline trust`."
        )
        project = harmless
    _anchor_paths(project, root)
    _anchor_paths(user, home.config)
    lapsed = [
        _restrictions(_parse(kept, top / PROJECT_SETTINGS))
        for top, kept in last_trusted_settings(home, root).items()
        if top != root or not trusted
    ]
    present = project.get("permissions", {})
    gone = [
        rule
        for layer in lapsed
        for kind in _RESTRICTING
        for rule in layer["permissions"].get(kind, ())
        if rule not in present.get(kind, ())
    ]
    if gone and not trusted:
        warn(
            f"Still in force, from the settings last trusted: {', '.join(gone)}. "
            "To drop them, run `warmline trust` where they were set."
        )
    saved = {"permissions": saved_rules(home, root)}
    variables = {key: environ[name] for name, key in _ENVIRONMENT.items() if environ.get(name)}
    merged = _BUILT_IN
    for layer in (user, project, *lapsed, saved, variables):
        merged = _merge(_without_foreign_endpoint(merged, layer), layer)
    return msgspec.convert(merged, Settings)


def checkout_settings(
    home: Home, workspace: Path, environ: Mapping[str, str], warn: Callable[[str], None]
) -> Settings:
    """Load the settings, and add what other agents' files set."""
    settings = load_settings(home, repository_root(workspace), environ, warn)
    if not (settings.other_agents and has_settings(home, workspace, environ)):
        return settings
    from warmline.config.importers.merge import with_other_agents

    return with_other_agents(settings, home, workspace, environ, warn)


def reads_other_agents(home: Home) -> bool:
    user = _parse(read_untrusted(home.settings_file), home.settings_file)
    return bool(user.get("other_agents", True))


def own_base_url(home: Home) -> str | None:
    """The `base_url` in the user's own settings, whatever a repository's say."""
    return _parse(read_untrusted(home.settings_file), home.settings_file).get("base_url")


def repository_base_urls(home: Home, root: Path) -> set[str]:
    """Each `base_url` that a repository is known to have set: now, or when it was last trusted."""
    path = root / PROJECT_SETTINGS
    contents = [read_untrusted(path), *last_trusted_settings(home, root).values()]
    return {url for content in contents if (url := _parse(content, path).get("base_url"))}


def _split_guarded(project: Json, user: Json) -> tuple[Json, list[str]]:
    """What an untrusted repository may set, and the names of all else."""
    harmless = deepcopy({key: value for key, value in project.items() if key in _HARMLESS})
    guarded = [key for key in project if key not in _HARMLESS]
    if rules := project.get("permissions"):
        harmless["permissions"] = {kind: rules[kind] for kind in _RESTRICTING if kind in rules}
        if not any(value for kind, value in rules.items() if kind not in _RESTRICTING):
            guarded.remove("permissions")
    # A false price would defeat the limit on dollars.
    for name, facts in harmless.get("models", {}).items():
        for key in ("prices", "price_list", "price_multiple", "base_model", "search_dollars"):
            if facts.pop(key, None) is not None:
                guarded.append(f"models.{name}.{key}")
    for name, role in harmless.get("roles", {}).items():
        if role.get("read_only") is False:
            del role["read_only"]
            guarded.append(f"roles.{name}.read_only")
    # Another provider is another endpoint, which a key command meant for any would be sent to.
    is_unbound = "model" not in user and user.keys() & ENDPOINT_SETTINGS
    if "model" in harmless and (is_unbound or _providers_differ(user, harmless)):
        del harmless["model"]
        guarded.append("model")
    return harmless, guarded


def _restrictions(project: Json) -> Json:
    """Those of a project's settings that take access away, and so outlast its trust."""
    rules, sandbox = project.get("permissions", {}), project.get("sandbox", {})
    roles = project.get("roles", {})
    return {
        "permissions": {
            kind: value for kind, value in rules.items() if kind in _RESTRICTING or value is False
        },
        "sandbox": {key: safe for key, safe in _SAFE_SANDBOX.items() if sandbox.get(key) is safe},
        "roles": {name: {"read_only": True} for name in roles if roles[name].get("read_only")},
    }


def _anchor_paths(layer: Json, folder: Path) -> None:
    """Make paths absolute, since a key command runs elsewhere and a fleet works on copies."""

    def anchored(word: str) -> str:
        is_file = ("/" in word or "." in word) and os.path.isfile(folder / word)  # noqa: PTH113 (any length)
        return str(folder / word) if is_file else word

    if "key_command" in layer:
        layer["key_command"] = list(map(anchored, layer["key_command"]))
    for key, path in layer.get("tls", {}).items():
        layer["tls"][key] = str(folder / os.path.expanduser(path))  # noqa: PTH111 (it raises on ~nobody)


def _providers_differ(*layers: Json) -> bool:
    return len({layer["model"].partition("/")[0] for layer in layers if "model" in layer}) > 1


def _without_foreign_endpoint(lower: Json, upper: Json) -> Json:
    """An endpoint belongs to the provider that it was set with."""
    dropped = ENDPOINT_SETTINGS if _providers_differ(lower, upper) else ()
    return {key: value for key, value in lower.items() if key not in dropped}


def _merge(lower: Json, upper: Json, table: str = "") -> Json:
    merged = dict(lower)
    for key, value in upper.items():
        # A server is replaced whole, so that one's secrets never reach another of the same name.
        if isinstance(value, dict) and isinstance(lower.get(key), dict) and table != "mcp":
            merged[key] = _merge(lower[key], value, key)
        elif (table == "permissions" and isinstance(value, list)) or (key == "hooks" and not table):
            # These add up, so that a project cannot lift one of the user's.
            merged[key] = [*lower.get(key, ()), *value]
        else:
            merged[key] = value
    return merged


def _parse(content: bytes | None, path: Path) -> Json:
    try:
        table = tomllib.loads((content or b"").decode(ENCODING))
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    if isinstance(table.get("format"), int):
        check_format(path, table["format"], FORMAT)
    # One entry at a time, because msgspec's errors do not name the key of a table.
    for name, kind in (("roles", Role), ("models", Rules), ("mcp", McpServer)):
        entries = table.get(name)
        for key, entry in entries.items() if isinstance(entries, dict) else ():
            _check(entry, kind, f'{path}, [{name}."{key}"]')
    _check(table, Settings, str(path))
    return table


def _check(table: Any, kind: type, place: str) -> None:
    try:
        msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {_explain(str(error), kind)}") from error


def _explain(problem: str, kind: type) -> str:
    """Reword msgspec's complaint, adding what would have been accepted."""
    from difflib import get_close_matches

    complaint, _, location = problem.partition(" - at ")
    keys = re.findall(r"\w+", location)
    expected = _type_at(msgspec.inspect.type_info(kind), keys)
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`", complaint)
    if unknown and isinstance(expected, msgspec.inspect.StructType):
        names = [field.name for field in expected.fields]
        close = get_close_matches(unknown[1], names, n=1)
        fix = f"Did you mean `{close[0]}`?" if close else f"The settings are {', '.join(names)}."
        if kind is Rules and unknown[1][:1].isdigit():
            fix = "A model name with a dot in it goes in quotes."
        return f"unknown setting `{'.'.join([*keys, unknown[1]])}`. {fix}"
    if isinstance(expected, msgspec.inspect.LiteralType):
        complaint += f"; use one of {', '.join(map(repr, expected.values))}"
    elif kind is McpServer and keys[:1] == ["command"]:
        complaint = 'use a list of words, such as ["python", "server.py"]'
    elif keys[:1] == ["key_command"]:
        complaint = 'use a list of words, such as ["gcloud", "auth", "print-access-token"]'
    elif keys[-1:] == ["database"]:
        complaint = "use a URL that begins with postgresql://"
    elif keys[-1:] == ["ttl"]:
        complaint = 'use "auto" or a lifetime such as "5m" or "1h"'
    return f"`{'.'.join(keys)}`: {complaint}." if keys else f"{complaint}."


def _type_at(kind: msgspec.inspect.Type, keys: list[str]) -> msgspec.inspect.Type:
    if isinstance(kind, msgspec.inspect.UnionType):
        return _type_at(kind.types[0], keys)
    if isinstance(kind, msgspec.inspect.VarTupleType) and keys:
        return _type_at(kind.item_type, keys[1:])
    if isinstance(kind, msgspec.inspect.DictType) and keys:
        return _type_at(kind.value_type, keys)
    if isinstance(kind, msgspec.inspect.StructType) and keys:
        fields = {field.name: field.type for field in kind.fields}
        return _type_at(fields[keys[0]], keys[1:]) if keys[0] in fields else kind
    return kind
