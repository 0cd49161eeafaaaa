"""The catalog's settings: `[catalog]`, and the MCP servers of `[mcp.NAME]` and `.mcp.json`."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from warmline.config.other_agents import MCP_SERVERS
from warmline.config.places import Home
from warmline.config.trust import is_trusted
from warmline.errors import InputError
from warmline.text import ENCODING

_SHORTEST_SECRET = 8
_TRANSPORTS = ("stdio", "http", "streamable-http", "streamableHttp")
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class CatalogSettings(Struct, frozen=True, forbid_unknown_fields=True):
    database: Annotated[str, Meta(pattern=r"^postgres(ql)?://")] | None = None
    """The team's PostgreSQL."""
    embeddings: str = "auto"
    """A model's name on Hugging Face, a folder, "auto" or "off"."""
    router: bool = True
    """Suggest entries after each user message, where the catalog is too large to describe."""


class McpServer(Struct, frozen=True, forbid_unknown_fields=True):
    command: tuple[str, ...] = ()
    url: str = ""
    env: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    timeout: Annotated[float, Meta(gt=0)] = 60
    """Seconds to start, and to answer one call."""
    enabled: bool = True

    def __post_init__(self) -> None:
        if self.enabled and bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")

    def expanded(self, environ: Mapping[str, str]) -> "McpServer":
        """With `${NAME}` and `${NAME:-default}` filled in, so that files need hold no secret."""

        def value(match: re.Match[str]) -> str:
            found = environ.get(match[1]) or match[2]
            if found is None:
                raise InputError(f"its settings need the variable {match[1]}, which is not set")
            return found

        return msgspec.structs.replace(
            self,
            command=tuple(_VARIABLE.sub(value, word) for word in self.command),
            url=_VARIABLE.sub(value, self.url),
            env={key: _VARIABLE.sub(value, text) for key, text in self.env.items()},
            headers={key: _VARIABLE.sub(value, text) for key, text in self.headers.items()},
        )

    def without_secrets(self, text: str, environ: Mapping[str, str]) -> str:
        """Put `${NAME}` back in an error that quotes a header or a URL."""
        for name, _ in _VARIABLE.findall(repr(self)):
            if len(secret := environ.get(name, "").strip()) >= _SHORTEST_SECRET:
                text = text.replace(secret, f"${{{name}}}")
        return text


class _JsonServer(Struct):
    """Other agents add keys of their own, which are passed over."""

    type: str = "stdio"
    command: str = ""
    args: tuple[str, ...] = ()
    url: str = ""
    env: dict[str, str | int | float] = {}
    headers: dict[str, str] = {}
    disabled: bool = False


class _JsonFile(Struct):
    servers: dict[str, Any] = field(name="mcpServers")


def repository_servers(home: Home, root: Path, warn: Callable[[str], None]) -> dict[str, McpServer]:
    """Those of `.mcp.json`. The file is shared with other agents, so a fault only warns."""
    path = root / MCP_SERVERS
    if not path.is_file():
        return {}
    if not is_trusted(home, root):
        warn(
            f"Ignored the servers in {path}: this repository is not trusted. "
            "Read the file, then run `warmline trust`."
        )
        return {}
    try:
        listed = msgspec.json.decode(path.read_text(ENCODING), type=_JsonFile).servers
    except (ValueError, RecursionError) as error:
        warn(f'Ignored {path}: {error}. It must be UTF-8 JSON with an "mcpServers" object.')
        return {}
    servers = {}
    for name, fields in listed.items():
        try:
            servers[name] = _from_json(msgspec.convert(fields, _JsonServer))
        except ValueError as error:
            warn(f"Ignored the server {name} in {path}: {error}.")
    return servers


def _from_json(server: _JsonServer) -> McpServer:
    if server.type not in _TRANSPORTS and not server.disabled:
        raise ValueError(f'the type "{server.type}" is not supported. Use stdio or http')
    return McpServer(
        command=(server.command, *server.args) if server.command else (),
        url=server.url,
        env={name: str(value) for name, value in server.env.items()},
        headers=server.headers,
        enabled=not server.disabled,
    )
