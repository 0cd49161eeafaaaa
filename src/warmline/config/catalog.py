"""The catalog's settings: `[catalog]`, and the MCP servers of `[mcp.NAME]`."""

import re
from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from warmline.errors import InputError
from warmline.patterns import lazy_pattern

_SHORTEST_SECRET = 8
_VARIABLE = lazy_pattern(r"\$\{(\w+)(?::-([^}]*))?\}")


class CatalogSettings(Struct, frozen=True, forbid_unknown_fields=True):
    database: Annotated[str, Meta(pattern=r"^postgres(ql)?://")] | None = None
    """The team's PostgreSQL."""
    embeddings: str = "auto"
    """A model's name on Hugging Face, a folder, "auto" or "off"."""
    router: bool = True
    """Suggest entries after each user message, where the catalog is too large to describe."""


class OAuthSettings(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Needed only where the authorization server does not register clients by itself."""

    client_id: str = ""
    client_secret: str = ""
    issuer: str = ""
    """The authorization server that the secret belongs to."""
    scopes: tuple[str, ...] = ()
    port: Annotated[int, Meta(ge=0, le=65535)] = 0
    """Of the registered redirect URI, `http://localhost:PORT/callback`."""
    client_credentials: bool = False
    """Get tokens with the secret alone, with no person and no browser."""

    def __post_init__(self) -> None:
        if self.client_credentials and not self.client_secret:
            raise ValueError("`client_credentials` needs `client_secret`")
        if self.client_secret and not (self.client_id and self.issuer):
            raise ValueError("`client_secret` needs `client_id` and `issuer`")


class McpServer(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    command: tuple[str, ...] = ()
    url: str = ""
    env: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    timeout: Annotated[float, Meta(gt=0)] = 60
    """Seconds to start, and to answer one call."""
    enabled: bool = True
    sse: bool = False
    """The URL speaks the older transport, HTTP with server-sent events."""
    cwd: str = ""
    tools: tuple[str, ...] | None = None
    """The only tools to offer."""
    oauth: OAuthSettings = OAuthSettings()

    def __post_init__(self) -> None:
        if self.enabled and bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")

    def expanded(self, environ: Mapping[str, str]) -> "McpServer":
        """Fill in `${NAME}` and `${NAME:-default}`, so that files need hold no secret."""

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
            oauth=msgspec.structs.replace(
                self.oauth, client_secret=_VARIABLE.sub(value, self.oauth.client_secret)
            ),
        )

    def without_secrets(self, text: str, environ: Mapping[str, str]) -> str:
        """Put `${NAME}` back in an error that quotes a header or a URL."""
        for name, _ in _VARIABLE.findall(repr(self)):
            if len(secret := environ.get(name, "").strip()) >= _SHORTEST_SECRET:
                text = text.replace(secret, f"${{{name}}}")
        return text
