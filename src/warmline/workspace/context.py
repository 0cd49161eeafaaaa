"""The interface of a strategy, which decides how the model sees the repository."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from warmline.config.catalog import CatalogSettings
from warmline.config.places import Home
from warmline.session.store import project_folder
from warmline.tools.base import Tool


class WorkspaceContext(Struct, frozen=True, kw_only=True):
    """What every strategy is given: the folder, the settings and ways to tell the user."""

    workspace: Path
    home: Home
    environ: Mapping[str, str]
    """For git and tmux. Provider keys are already gone."""
    may_read: Callable[[Path], bool]
    search: CatalogSettings
    """The database and the embedding model."""
    warn: Callable[[str], None]
    progress: Callable[[str], None]
    """Tells the user how indexing is going. Like `warn`, it is called on the event loop."""

    @property
    def index_folder(self) -> Path:
        return project_folder(self.home, self.workspace) / "index"


class NoteUpdate(NamedTuple):
    """A note to append."""

    topic: str
    value: str
    text: str


class Strategy:
    """The base class, and `jit`, which adds nothing. An agent shares one with its subagents."""

    name = "jit"
    entries: Sequence[Tool] = ()
    """Tools that join the catalog, and are called through `use`."""
    tools: Sequence[Tool] | None = None
    """The whole tool list, where it is not the usual one."""

    def system_prompt(self, usual: str) -> str:
        return usual

    async def prepare(self) -> None:
        """Do the slow part of `project_text` while the front end stays alive."""

    def project_text(self) -> str:
        """The text that follows the instructions in a new session's project tier, if any."""
        return ""

    def notes(self, visible: Mapping[str, str], told: Mapping[str, str]) -> list[NoteUpdate]:
        """The notes to append before a step.

        `visible` and `told` give the latest value by topic: of the notes that the model can still
        see, and of all that it was ever sent.
        """
        return []

    async def close(self) -> None:
        pass
