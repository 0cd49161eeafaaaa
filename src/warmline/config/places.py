"""Where Warmline keeps its own files, and where a repository begins."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct


class Home(Struct, frozen=True):
    config: Path
    state: Path

    @classmethod
    def find(cls, environ: Mapping[str, str] = os.environ) -> "Home":
        if home := environ.get("WARMLINE_HOME"):
            folder = Path(home).expanduser().resolve()
            return cls(folder, folder)
        import platformdirs

        return cls(
            platformdirs.user_config_path("warmline").resolve(),
            platformdirs.user_state_path("warmline").resolve(),
        )

    @property
    def settings_file(self) -> Path:
        return self.config / "config.toml"


def repository_root(folder: Path) -> Path:
    """The top of the git checkout that holds a folder, or else the folder itself."""
    return next((up for up in (folder, *folder.parents) if (up / ".git").exists()), folder)


def git_folders(root: Path) -> list[Path]:
    """A checkout's own git folder and, for a linked worktree, the one that it shares."""
    own = root / ".git"
    if own.is_file():
        own = root / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
    pointer = own / "commondir"
    shared = [own / os.fsdecode(pointer.read_bytes()).strip()] if pointer.is_file() else []
    return [folder for folder in (own, *shared) if (folder / "HEAD").is_file()]
