"""Where Warmline keeps its own files, and where a repository begins."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from warmline.untrusted import RefusedFileError, read_untrusted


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

    @property
    def consent_file(self) -> Path:
        return self.state / "consent.json"


def repository_root(folder: Path) -> Path:
    """The top of the git checkout that holds a folder, or else the folder itself."""
    return next((up for up in (folder, *folder.parents) if (up / ".git").exists()), folder)


def git_folders(root: Path) -> list[Path]:
    """A checkout's own git folder and, for a linked worktree, the one that it shares.

    A `commondir` file is never followed, since a sandboxed command can write one.
    """
    own = root / ".git"
    if pointer := _first_line(own):
        own = Path(os.path.realpath(root / pointer.removeprefix("gitdir:").strip()))
    shared = [own.parent.parent] if own.parent.name == "worktrees" and own.name != ".git" else []
    return [folder for folder in (own, *shared) if os.path.isfile(folder / "HEAD")]  # noqa: PTH113


def verified_git_folders(root: Path) -> list[Path]:
    """The git folders that may be made writable: those that name this checkout as theirs.

    A command can write a `.git` file or link that names any repository, but not the way back.
    """
    folders = [Path(os.path.realpath(folder)) for folder in git_folders(root)]
    if all(folder.is_relative_to(root) for folder in folders):
        return folders
    own = folders[0]
    if len(folders) == 2:
        back = _first_line(own / "gitdir").removesuffix(".git")
    else:
        # A submodule's.
        setting = re.search(r'(?m)^\s*worktree = "?(.*?)"?$', _text(own / "config"))
        back = setting[1] if setting else ""
    leads_back = back and not own.is_relative_to(root) and os.path.realpath(own / back) == str(root)
    return folders if leads_back else []


def _first_line(path: Path) -> str:
    return _text(path).partition("\n")[0].strip()


def _text(path: Path) -> str:
    try:
        return os.fsdecode(read_untrusted(path) or b"").replace("\0", "")
    except RefusedFileError:
        return ""
