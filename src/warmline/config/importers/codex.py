"""Reads Codex's `config.toml`, `hooks.json` and `rules/*.rules`."""

import ast
import glob
import re
import shlex
import tomllib
from itertools import product
from math import prod
from typing import Any

import msgspec
from msgspec import Struct

from warmline.config.catalog import McpServer, OAuthSettings
from warmline.config.importers.hooks import read_hooks
from warmline.config.importers.source import Grant, Restriction, Source, converted

_Table = dict[str, Any]
_DECISIONS = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}
# Alternatives multiply. Real rules have a few dozen combinations at most.
_MOST_PREFIXES = 1_000


class _OAuth(Struct):
    client_id: str = ""


class _Server(Struct):
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    env_vars: tuple[str, ...] = ()
    cwd: str = ""
    url: str = ""
    bearer_token_env_var: str = ""
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    oauth: _OAuth | None = None
    scopes: tuple[str, ...] = ()
    startup_timeout_sec: float = 60
    tool_timeout_sec: float = 60
    enabled: bool = True
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()


def read_config(source: Source, content: bytes) -> None:
    table = tomllib.loads(content.decode())
    for name, fields in source.take(table, "mcp_servers", _Table).items():
        try:
            _read_server(source, name, converted(fields, _Server))
        except ValueError as error:
            source.faults.append(f"the server {name} is ignored: {error}")
        else:
            source.leave(sorted(fields.keys() - _Server.__struct_fields__), f"mcp_servers.{name}.")
    hooks = source.take(table, "hooks", _Table)
    # Codex's record of the hooks that the user approved there.
    hooks.pop("state", None)
    read_hooks(source, hooks)
    source.leave(table)


def read_hooks_file(source: Source, content: bytes) -> None:
    table = msgspec.json.decode(content, type=_Table)
    read_hooks(source, source.take(table, "hooks", _Table))
    source.leave(table)


def read_rules(source: Source, content: bytes) -> None:
    """Read calls of `prefix_rule`. Starlark's syntax is Python's, and nothing is executed."""
    for statement in ast.parse(content).body:
        try:
            kind, prefixes = _prefix_rule(statement)
        except (ValueError, TypeError) as error:
            source.faults.append(f"line {statement.lineno} is ignored: {error}")
            continue
        for words in prefixes:
            # Quoted as a shell needs them, and as the bare words that a parsed command gives.
            spellings = dict.fromkeys(map(glob.escape, (shlex.join(words), " ".join(words))))
            rules = [f"shell({each} *)" for each in spellings]
            label = f"{shlex.join(words)} …"
            if kind == "allow":
                source.grants.append(Grant("allow", label, tuple(rules[:1])))
            else:
                source.restrictions.append(Restriction(kind, label, tuple(rules)))


def _prefix_rule(statement: ast.stmt) -> tuple[str, list[tuple[str, ...]]]:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), positional, keywords)):
            nodes = dict(zip(("pattern", "decision"), positional, strict=False))
            nodes |= {keyword.arg or "": keyword.value for keyword in keywords}
        case _:
            raise ValueError("only calls of prefix_rule are understood")
    try:
        given = {name: ast.literal_eval(node) for name, node in nodes.items()}
    except ValueError:
        raise ValueError("its arguments must be plain lists and strings") from None
    pattern = msgspec.convert(given.get("pattern"), list[str | list[str]])
    choices = [[word] if isinstance(word, str) else word for word in pattern]
    if not choices or prod(map(len, choices)) > _MOST_PREFIXES:
        raise ValueError(f"its pattern must match from 1 to {_MOST_PREFIXES:,} prefixes")
    if (decision := given.get("decision", "allow")) not in _DECISIONS:
        raise ValueError(f"its decision must be one of {', '.join(_DECISIONS)}")
    return _DECISIONS[decision], list(product(*choices))


def _read_server(source: Source, name: str, server: _Server) -> None:
    for tool in server.disabled_tools:
        rule = re.sub(r"[^\w-]", "_", f"{name}__{tool}")
        source.restrictions.append(Restriction("deny", rule, (rule,)))
    if not server.enabled:
        return
    headers = {header: f"${{{variable}}}" for header, variable in server.env_http_headers.items()}
    if server.bearer_token_env_var:
        headers["Authorization"] = f"Bearer ${{{server.bearer_token_env_var}}}"
    settings = McpServer(
        command=(server.command, *server.args) if server.command else (),
        url=server.url,
        env={variable: f"${{{variable}:-}}" for variable in server.env_vars} | server.env,
        headers=server.http_headers | headers,
        timeout=max(server.startup_timeout_sec, server.tool_timeout_sec, 1),
        cwd=server.cwd,
        tools=server.enabled_tools,
        oauth=OAuthSettings(server.oauth.client_id if server.oauth else "", scopes=server.scopes),
    )
    source.grants.append(Grant("server", name, server=settings))
