"""What every source of entries needs to know."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from warmline.clock import Clock
from warmline.config.places import Home, repository_root


class CatalogContext(Struct, frozen=True, dict=True):
    home: Home
    workspace: Path
    environ: Mapping[str, str]
    clock: Clock
    warn: Callable[[str], None]
    """Tells the user."""
    may_read: Callable[[Path], bool]
    """False for a file that a permission rule hides."""
    other_agents: bool
    """Look in other agents' folders too."""

    @cached_property
    def root(self) -> Path:
        """The top of the repository."""
        return repository_root(self.workspace)
