"""Reads `mcpServers`, as `.mcp.json` and Claude Code's own files hold it."""

from typing import Any

import msgspec
from msgspec import Struct

from warmline.config.catalog import McpServer, OAuthSettings
from warmline.config.importers.source import Grant, Source, converted

_TRANSPORTS = ("stdio", "http", "streamable-http", "streamableHttp", "sse")


class _OAuth(Struct, rename="camel"):
    client_id: str = ""
    callback_port: int = 0
    scopes: str | list[str] = ""


class _Server(Struct):
    type: str = "stdio"
    command: str = ""
    args: tuple[str | int | float, ...] = ()
    url: str = ""
    env: dict[str, str | int | float] = {}
    headers: dict[str, str] = {}
    cwd: str = ""
    oauth: _OAuth | None = None
    disabled: bool = False


def read_servers_file(source: Source, content: bytes) -> None:
    table = msgspec.json.decode(content, type=dict[str, Any])
    if "mcpServers" not in table:
        raise ValueError('it needs an "mcpServers" object')
    read_servers(source, source.take(table, "mcpServers", dict[str, Any]))
    source.leave(table)


def read_servers(source: Source, listed: dict[str, Any]) -> None:
    for name, fields in listed.items():
        try:
            server = _translated(converted(fields, _Server))
        except ValueError as error:
            source.faults.append(f"the server {name} is ignored: {error}")
            continue
        source.leave(sorted(fields.keys() - _Server.__struct_fields__), f"mcpServers.{name}.")
        if server.enabled:
            source.grants.append(Grant("server", name, server=server))


def _translated(server: _Server) -> McpServer:
    if server.type not in _TRANSPORTS and not server.disabled:
        raise ValueError(f'the type "{server.type}" is not supported. Use stdio, http or sse')
    oauth = server.oauth or _OAuth()
    scopes = oauth.scopes.split() if isinstance(oauth.scopes, str) else oauth.scopes
    return McpServer(
        command=(server.command, *map(str, server.args)) if server.command else (),
        url=server.url,
        env={name: str(value) for name, value in server.env.items()},
        headers=server.headers,
        enabled=not server.disabled,
        sse=server.type == "sse",
        cwd=server.cwd,
        oauth=OAuthSettings(oauth.client_id, scopes=tuple(scopes), port=oauth.callback_port),
    )
