"""What a session is opened with: the user's choices, and the services that a front end supplies."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from warmline.agent.questions import Ask
from warmline.agent.runtime import Gate
from warmline.cache.folding import FoldSetting
from warmline.clock import Clock, SystemClock
from warmline.config.catalog import McpServer
from warmline.config.settings import Settings
from warmline.tools.base import Tool
from warmline.transport.http import Transport


class Options(Struct, frozen=True, kw_only=True):
    """The user's choices, mostly flags. None leaves one to the session, or to the settings."""

    workspace: Path = field(default_factory=Path.cwd)
    model: str | None = None
    base_url: str | None = None
    resume: str | None = None
    continue_latest: bool = False
    mode: Literal["build", "plan"] | None = None
    effort: str | None = None
    role: str | None = None
    context: str | None = None
    fold: FoldSetting | None = None
    kind: Literal["interactive", "headless"] = "headless"
    folders: Sequence[str] = ()
    max_steps: int | None = None
    max_dollars: float | None = None
    approve_all: bool = False
    accept_edits: bool = False
    accept_sandboxed: bool = False
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    """Added to those of the settings, replacing any of the same name."""

    @property
    def resumes(self) -> bool:
        return self.resume is not None or self.continue_latest


class Services(Struct, frozen=True, kw_only=True):
    """What a front end, a fleet or a test injects. The defaults are this process's own."""

    ask: Ask | None = None
    tools: Sequence[Tool] = ()
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    clock: Clock = field(default_factory=SystemClock)
    transport: Transport | None = None
    settings: Settings | None = None
    """Replaces the settings files and `.mcp.json`, for a copy of a checkout."""
    gate: Gate | None = None
    protected: Sequence[Path] = ()
    """Folders that no command may change, beside Warmline's own."""
