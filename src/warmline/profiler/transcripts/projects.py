"""Gives one name to the clones and worktrees of a repository, and finds a folder's owner."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

from warmline.text import decode_text

# Where agents and people put worktrees. What a match captures names the main checkout.
_WORKTREES = [
    re.compile(pattern)
    for pattern in (
        r"(.*)/\.codex/worktrees/[^/]+(/[^/]+).*",
        r"(.*)/(?:\.cursor/worktrees|\.claude-worktrees|conductor/workspaces)(/[^/]+)/.+",
        r"(/(?:home|Users)/[^/]+)/\.?worktrees(/[^/]+)/.+",
        r"(.+?)(?:/\.\w+)?[/._-]\.?worktrees?/.+",
    )
]
# Too common for two folders of that name to be taken for one repository.
_COMMON_NAMES = re.compile(
    r"apps?|api|src|web|www|backend|frontend|server|client|projects?|repos?|code|work(space)?|"
    r"tests?|docs|main|master|dev|tmp|temp|demo|desktop|documents|downloads"
)
_HOME = re.compile(r"(?:[A-Za-z]:|/mnt/\w)?/(?:home|Users)/([^/]+)")
_ORIGIN = re.compile(r'\[remote "origin"\][^[]*?^\s*url\s*=\s*(.+?)\s*$', re.MULTILINE)
_MOST_CONFIG_BYTES = 2**20


def repository_name(url: str) -> str:
    """HOST/OWNER/NAME, however it is cloned, and without any credentials."""
    address = re.sub(r"^(\w+://)?([^/]*@)?", "", url.strip())
    return re.sub(r":(\d+/)?", "/", address).rstrip("/").removesuffix(".git").lower()


@lru_cache(maxsize=4096)
def home_user(folder: str) -> str:
    """The person in whose home a folder lies, or ""."""
    match = _HOME.match(folder.replace("\\", "/"))
    return match[1] if match else ""


def project_names(folders: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Takes folders with their remotes, or "". Gives the project of each that has another name.

    A folder that is not on this machine can be told only by its name.
    """
    remotes = dict(sorted(set(folders)))
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    """By repository: the main checkout of each folder."""
    absent: dict[str, str] = {}
    for folder, remote in remotes.items():
        path = folder.replace("\\", "/").rstrip("/")
        if not re.match(r"(\w:)?/", path):
            continue
        main = _main_checkout(path)
        if found := _repository_at(Path(path)) or _repository_at(Path(main)):
            groups[found[1] or remote or found[0]][folder] = found[0]
        elif remote or _is_folder(Path(path)):
            groups[remote or main][folder] = main if main != path else folder
        else:
            absent[folder] = main if main != path else folder
    by_name = defaultdict(set)
    for repository, mains in groups.items():
        for name in (repository, *mains.values()):
            by_name[_last_name(name)].add(repository)
    by_main = {main: repository for repository, mains in groups.items() for main in mains.values()}
    for folder, main in absent.items():
        name = _last_name(main)
        if _COMMON_NAMES.fullmatch(name) or _HOME.fullmatch(main) or len(by_name[name]) > 1:
            groups[by_main.get(main, main)][folder] = main
        else:
            groups[next(iter(by_name[name]), name)][folder] = main
    return {
        folder: project
        for mains in groups.values()
        for project in [
            min(mains.values(), key=lambda main: (main not in remotes, len(main), main))
        ]
        for folder in mains
        if folder != project
    }


def _last_name(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).name.lower()


def _main_checkout(path: str) -> str:
    match = next(filter(None, (pattern.fullmatch(path) for pattern in _WORKTREES)), None)
    return "".join(match.groups()) if match else path


def _is_folder(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return path.is_absolute() and path.is_dir()
    return False


def _repository_at(folder: Path, *, follows: bool = True) -> tuple[str, str] | None:
    """Its main checkout and its origin, from git's files: git could run what a folder holds."""
    if not _is_folder(folder):
        return None
    with suppress(OSError, ValueError):
        # A home folder is often a repository of settings, and what lies in it is not part of that.
        above = (each for each in (folder, *folder.parents) if each != Path.home())
        if root := next((each for each in above if (each / ".git").exists()), None):
            store = root / ".git"
            if store.is_file():
                store = root / _read(store).removeprefix("gitdir:").strip()
                store = (store / _read(store / "commondir").strip()).resolve()
            match = _ORIGIN.search(_read(store / "config"))
            url = match[1] if match else ""
            if follows and (source := _repository_at(Path(url), follows=False)):
                return source
            return str(store.parent if store.name == ".git" else root), repository_name(url)
    return None


def _read(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return decode_text(file.read(_MOST_CONFIG_BYTES))
