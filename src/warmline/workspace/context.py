"""The ways to see a repository, behind one interface. Each is imported only when it is chosen."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec import Struct

from warmline.config.catalog import CatalogSettings
from warmline.config.places import Home
from warmline.config.settings import ContextName
from warmline.errors import InputError, WarmlineError
from warmline.session.store import project_folder
from warmline.tools.base import Tool

NAMES: tuple[str, ...] = get_args(ContextName)


class WorkspaceContext(Struct, frozen=True, kw_only=True):
    """Where a strategy works."""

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


class Update(NamedTuple):
    """A note to append."""

    topic: str
    value: str
    text: str


class Strategy:
    """As it stands this is `jit`, which adds nothing. One serves an agent and its subagents."""

    name = "jit"
    entries: Sequence[Tool] = ()
    """To be reached through `use`."""
    tools: Sequence[Tool] | None = None
    """The whole tool list, where it is not the usual one."""

    def system_prompt(self, usual: str) -> str:
        return usual

    async def prepare(self) -> None:
        """Do the slow part of `project_text` while the front end stays alive."""

    def project_text(self) -> str:
        """To follow the instructions in the project tier of a new session. It may be empty."""
        return ""

    def notes(self, visible: Mapping[str, str], told: Mapping[str, str]) -> list[Update]:
        """What to append before a step, all of it.

        Both give the latest value by topic: of the notes that the model can still see, and of
        all that it was ever sent.
        """
        return []

    async def close(self) -> None:
        pass


def strategy(name: str, site: WorkspaceContext) -> Strategy:
    """One that cannot work here gives way to `jit` with a warning, so log the result's `name`."""
    if name not in NAMES:
        raise InputError(f"There is no context {name!r}. Choose one of {', '.join(NAMES)}.")
    try:
        return _build(name, site)
    except WarmlineError as error:
        site.warn(f"{error} Carrying on with --context jit.")
        return Strategy()


def _build(name: str, site: WorkspaceContext) -> Strategy:
    match name:
        case "listing":
            from warmline.workspace.listing import Listing

            return Listing(site)
        case "map":
            from warmline.workspace.repo_map import Map

            return Map(site)
        case "semantic":
            from warmline.workspace.semantic import Semantic

            return Semantic(site)
        case "shell":
            from warmline.workspace.terminal import TerminalOnly

            return TerminalOnly(site)
    return Strategy()
