"""Everything of the user's that can hold a URL, a header or a credential."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from warmline.clock import Clock, SystemClock
from warmline.config.load import load_settings
from warmline.config.places import Home, repository_root
from warmline.config.settings import Settings
from warmline.transport.credentials.redaction import Redactor
from warmline.transport.credentials.store import SecretStore


class UserSetup:
    def __init__(
        self,
        home: Home,
        workspace: Path,
        settings: Settings,
        environ: Mapping[str, str],
        clock: Clock,
    ) -> None:
        self.home = home
        self.workspace = workspace
        self.settings = settings
        self.environ = environ
        self.clock = clock
        self.store = SecretStore(home, environ)
        self.redactor = Redactor(settings, environ, self.store)

    @classmethod
    def load(cls, workspace: Path, environ: Mapping[str, str], warn: Callable[[str], None]) -> Self:
        """From the settings files, for a command that opens no session."""
        home = Home.find(environ)
        settings = load_settings(home, repository_root(workspace), environ, warn)
        return cls(home, workspace, settings, environ, SystemClock())

    def variable(self, *names: str | None) -> str | None:
        """The value of the first of these environment variables that is not blank."""
        return next(filter(None, (self.environ.get(n, "").strip() for n in names if n)), None)
