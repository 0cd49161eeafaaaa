"""What one file of another agent sets, in Warmline's terms."""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from warmline.config.catalog import McpServer
from warmline.config.settings import Hook

_T = TypeVar("_T")


def converted(fields: object, kind: type[_T]) -> _T:
    """Check a table leniently: null stands for unset, and a number may be written as text."""
    if isinstance(fields, dict):
        fields = {key: value for key, value in fields.items() if value is not None}
    return msgspec.convert(fields, kind, strict=False)


class Grant(Struct, frozen=True):
    """A setting that allows a call, opens a path or starts a program. It needs consent."""

    kind: Literal["allow", "mode", "folder", "import", "hook", "server"]
    label: str
    """The rule, path, hook's event or server's name as its file has it, or what a mode does."""
    rules: tuple[str, ...] = ()
    hook: Hook | None = None
    server: McpServer | None = None

    @property
    def digest(self) -> str:
        """Changes with anything that the grant would do."""
        return sha256(
            msgspec.json.encode([self.kind, self.label, self.hook, self.server])
        ).hexdigest()[:32]

    def describe(self, *, with_values: bool) -> str:
        """Say what it would do. The values of variables and headers may be the user's secrets."""
        if hook := self.hook:
            matcher = f" {hook.matcher}" if hook.matcher else ""
            return f"hook {self.label}{matcher}: {hook.command}"
        if server := self.server:
            address = server.url if with_values else server.url.partition("?")[0]
            named = (server.env | server.headers).items()
            extras = [f"{name}={value if with_values else '…'}" for name, value in named]
            extras += [f"in {server.cwd}"] if server.cwd else []
            details = f" ({', '.join(extras)})" if extras else ""
            return f"server {self.label}: {address or ' '.join(server.command)}{details}"
        return f"{self.kind} {self.label}"


class Restriction(Struct, frozen=True):
    """A deny or ask rule. It applies without consent."""

    kind: str
    label: str
    """As its file has it."""
    rules: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.kind} {self.label}"


class Source(Struct):
    path: Path
    folder: Path | None
    """The folder of the repository that the file belongs to. None for the user's own files."""
    content: bytes = b""
    restrictions: list[Restriction] = []
    disabled_servers: list[str] = []
    grants: list[Grant] = []
    unused: list[str] = []
    """What has no counterpart in Warmline. `doctor` lists these."""
    announced: list[str] = []
    """Those of `unused` that the user would count on, such as a hook. One start warns of each."""
    faults: list[str] = []
    """What could not be read, or would have restricted the agent. Each start warns of these."""

    @property
    def personal(self) -> bool:
        return self.folder is None

    def take(self, table: dict[str, Any], key: str, kind: type[_T]) -> _T:
        """Remove a key from a table, so that what is left over can be named as unused."""
        try:
            value = table.pop(key, None)
            return kind() if value is None else msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            self.faults.append(f"`{key}` is ignored: {error}")
            return kind()

    def announce(self, unused: str) -> None:
        self.unused.append(unused)
        self.announced.append(unused)

    def leave(self, keys: Iterable[str], prefix: str = "") -> None:
        """Name the keys that nothing took."""
        if names := [prefix + key for key in keys if key != "$schema"]:
            self.unused.append(", ".join(names))
