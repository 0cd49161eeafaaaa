"""The settings and services that an agent shares with all its subagents."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct, field

from warmline.agent.costs.learned import Learned
from warmline.agent.questions import Ask
from warmline.cache.price_list import tariff_for
from warmline.cache.prices import Tariff
from warmline.cache.rules import Rules
from warmline.catalog.catalog import Catalog
from warmline.clock import Clock
from warmline.config.places import Home
from warmline.config.settings import Settings
from warmline.tools.base import Tool
from warmline.tools.permissions import Permissions
from warmline.transport.http import Transport
from warmline.transport.providers.registry import Endpoints
from warmline.workspace.context import Strategy

Gate: TypeAlias = Callable[[Callable[[], float]], AbstractAsyncContextManager[None]]
"""Entered around each request, which it may hold back or refuse. It can ask for the likely cost."""


class Runtime(Struct, frozen=True, dict=True):
    home: Home
    workspace: Path
    folders: tuple[Path, ...]
    git_folders: tuple[Path, ...]
    """Both are resolved once, so that no link or pointer that a command writes can add to them."""
    settings: Settings
    environ: Mapping[str, str]
    clock: Clock
    transport: Transport
    endpoints: Endpoints
    permissions: Permissions
    learned: Learned
    catalog: Catalog
    extra_tools: Sequence[Tool]
    ask: Ask | None
    """None where there is nobody to ask."""
    approve_all: bool
    gate: Gate | None = None
    approval_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held from deciding to ask until the answer has taken effect."""
    protected: Sequence[Path] = ()
    """Folders that no command may change, beside Warmline's own."""
    strategy: Strategy = field(default_factory=Strategy)
    """How the model sees the repository."""

    @property
    def strict(self) -> bool:
        """True in tests, which raise on a fault that a user would only be warned of."""
        return bool(self.environ.get("WARMLINE_STRICT_CACHE"))

    def rules(self, model: str) -> Rules:
        return self.endpoints.rules(model)

    def tariff(self, model: str, at: float | None = None) -> Tariff | None:
        """A model's prices. The first call loads the list, so keep it off the start-up path."""
        tariff = tariff_for(model, self.rules(model), self.clock.now() if at is None else at)
        if tariff:
            self.learned.observe_rates(model, tariff.rates(0))
        return tariff

    @property
    def key_variables(self) -> set[str]:
        return self.endpoints.user.redactor.variables

    def redact(self, text: str) -> str:
        """Keep credentials out of the log, whichever way they came."""
        return self.endpoints.user.redactor.redact(text)
