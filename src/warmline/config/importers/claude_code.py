"""Reads Claude Code's settings files, and the servers in `~/.claude.json`."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from warmline.config.importers.claude_rules import Anchors, translate_rule
from warmline.config.importers.hooks import read_hooks
from warmline.config.importers.mcp_json import read_servers
from warmline.config.importers.source import Grant, Restriction, Source

ACCEPT_EDITS = "that makes edits unasked"
ACCEPT_SANDBOXED = "that runs sandboxed commands unasked"

_Table = dict[str, Any]


class _Project(Struct, rename="camel"):
    mcp_servers: _Table = {}
    disabled_mcp_servers: list[str] = []
    disabled_mcpjson_servers: list[str] = []


class _State(Struct, rename="camel"):
    """The rest of the file is Claude Code's own bookkeeping, and can be megabytes long."""

    mcp_servers: _Table = {}
    projects: dict[str, Raw] = {}


def read_settings(source: Source, content: bytes, anchors: Anchors) -> None:
    table = msgspec.json.decode(content, type=_Table)
    _read_permissions(source, source.take(table, "permissions", _Table), anchors)
    hooks = source.take(table, "hooks", _Table)
    # It covers this file alone, so that a repository cannot turn off the user's own hooks.
    if not source.take(table, "disableAllHooks", bool):
        read_hooks(source, hooks)
    sandbox = source.take(table, "sandbox", _Table)
    if sandbox.pop("enabled", False) and sandbox.pop("autoAllowBashIfSandboxed", True):
        source.grants.append(Grant("mode", ACCEPT_SANDBOXED))
    for limit in ("filesystem", "network"):
        if sandbox.pop(limit, None):
            source.announce(f"sandbox.{limit}: Warmline's sandbox has its own [sandbox] settings")
    source.leave(sandbox, "sandbox.")
    source.disabled_servers += source.take(table, "disabledMcpjsonServers", list[str])
    source.leave(table)


def read_managed_settings(source: Source, content: bytes, anchors: Anchors) -> None:
    """Read only the deny and ask rules, since the grants were made to Claude Code alone."""
    table = msgspec.json.decode(content, type=_Table)
    permissions = source.take(table, "permissions", _Table)
    _read_rules(source, permissions, anchors, ("deny", "ask"))
    source.leave(permissions, "permissions.")
    source.leave(table)


def read_state(source: Source, content: bytes, root: Path) -> None:
    """Read the servers added with `claude mcp add`, for every project and for this one."""
    state = msgspec.json.decode(content, type=_State)
    project = msgspec.json.decode(state.projects.get(str(root)) or b"{}", type=_Project)
    read_servers(source, state.mcp_servers | project.mcp_servers)
    source.disabled_servers += project.disabled_mcp_servers + project.disabled_mcpjson_servers


def _read_permissions(source: Source, table: _Table, anchors: Anchors) -> None:
    _read_rules(source, table, anchors, ("deny", "ask", "allow"))
    if table.get("defaultMode") in ("default", "acceptEdits"):
        is_accepting = table.pop("defaultMode") == "acceptEdits"
        source.grants += [Grant("mode", ACCEPT_EDITS)] if is_accepting else []
    elif table.get("defaultMode") == "plan":
        del table["defaultMode"]
        source.announce('permissions.defaultMode "plan": pass --mode plan')
    for name in source.take(table, "additionalDirectories", list[str]):
        if folder := anchors.folder(name):
            source.grants.append(Grant("folder", str(folder)))
        else:
            source.unused.append(f"the additional directory {name}: it is not a folder")
    source.leave(table, "permissions.")


def _read_rules(source: Source, table: _Table, anchors: Anchors, kinds: tuple[str, ...]) -> None:
    for kind in kinds:
        # A lone rule without its brackets has only one possible meaning.
        if isinstance(table.get(kind), str):
            table[kind] = [table[kind]]
        for rule in source.take(table, kind, list[Any]):
            try:
                rules = translate_rule(str(rule), anchors, restricts=kind != "allow")
            except ValueError as error:
                # To deny a whole tool that Warmline lacks, such as `CronCreate`, changes nothing.
                is_harmless = kind == "allow" or str(rule).isidentifier()
                problems = source.unused if is_harmless else source.faults
                problems.append(f"the {kind} rule {rule} is ignored: {error}")
                continue
            if kind == "allow":
                source.grants.append(Grant("allow", rule, tuple(rules)))
            else:
                source.restrictions.append(Restriction(kind, rule, tuple(rules)))
