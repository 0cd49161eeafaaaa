"""What every source of entries needs to know."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from warmline.clock import Clock
from warmline.config.places import Home


@dataclass(frozen=True)
class Surroundings:
    home: Home
    root: Path
    """The top of the repository."""
    environ: Mapping[str, str]
    clock: Clock
    warn: Callable[[str], None]
    """Tells the user."""
