"""What every source of entries needs to know."""

from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct

from warmline.clock import Clock
from warmline.config.places import Home


class CatalogContext(Struct, frozen=True):
    home: Home
    root: Path
    """The top of the repository."""
    environ: Mapping[str, str]
    clock: Clock
    warn: Callable[[str], None]
    """Tells the user."""
    may_read: Callable[[Path], bool]
    """False for a file that a permission rule hides."""
    other_agents: bool
    """Look in other agents' folders too."""
