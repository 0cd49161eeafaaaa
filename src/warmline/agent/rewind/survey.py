"""Lists the working tree for a snapshot: the files to store, and a manifest of everything else."""

import asyncio
import os
import stat
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from warmline.errors import WarmlineError
from warmline.git import git, without_location
from warmline.untrusted import trusted_path
from warmline.wire.prompt import digest

FORMAT = 1
# Every version of a file is stored whole, so a database or a log that grows would fill the disk.
LARGEST_UNTRACKED = 5_000_000
LARGEST_TRACKED = 100_000_000
ALL_UNTRACKED = 200_000_000
# Ignored folders are looked at only to tell what a turn did there, and some hold a million files.
_MOST_IN_FOLDER = 500
_MOST_SKIPPED = 5_000


class Manifest(Struct, omit_defaults=True):
    """What a git tree cannot say. Paths are relative to the repository's root."""

    format: int
    usual_modes: tuple[int, int, int] = (0o644, 0o755, 0o755)
    """Of files, executable files and folders."""
    modes: dict[str, int] = {}
    """The permissions that differ from those."""
    empty_folders: list[str] = []
    skipped: dict[str, str] = {}
    """The stamp of each file that is not stored: ignored, too large, unreadable or special."""
    unlisted: list[str] = []
    """Skipped folders that hold more than `skipped` lists."""
    heads: dict[str, str] = {}
    """The commit that each repository has checked out, by its folder."""
    staged: dict[str, str] = {}
    """The digest of what each of them has in its index."""


class Survey(Struct, frozen=True):
    files: list[str]
    too_large: list[str]
    manifest: Manifest


def stamp_of(path: Path) -> str | None:
    """A file's size, time and mode, which tell that it changed. None if it does not exist."""
    try:
        return _stamp(path.lstat())
    except OSError:
        return None


def folders_above(path: str) -> list[str]:
    """Outermost first, without the root."""
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]


async def survey(root: Path, environ: Mapping[str, str]) -> Survey:
    environ = without_location(environ) | {"PATH": trusted_path(environ, root)}
    tracked: dict[str, bool] = {}
    manifest = Manifest(FORMAT)
    await _list_repository(root, "", environ, tracked, manifest)
    return await asyncio.to_thread(_Walk(root, tracked, manifest).survey)


async def _list_repository(
    root: Path,
    prefix: str,
    environ: dict[str, str],
    tracked: dict[str, bool],
    manifest: Manifest,
) -> None:
    """Add the files that a repository does not ignore, and those of the repositories inside it."""
    folder = root / prefix
    pinned = environ | {"GIT_WORK_TREE": str(folder)}
    options = ("-z", "-t", "--stage", "--cached", "--others", "--exclude-standard")
    listing, head = await asyncio.gather(
        git(folder, pinned, "ls-files", *options),
        git(folder, pinned, "rev-parse", "--quiet", "--verify", "HEAD", ok_codes=(0, 1, 128)),
    )
    entries = listing.split("\0")[:-1]
    index = "\0".join(entry for entry in entries if entry[0] != "?")
    manifest.heads[prefix], manifest.staged[prefix] = head.strip(), digest(os.fsencode(index))
    for entry in entries:
        is_tracked = entry[0] != "?"
        name = prefix + (entry.partition("\t")[2] if is_tracked else entry[2:])
        if "/.git/" in f"/{name.lower()}/":
            # Git stores no such path, in any case, so it counts as ignored.
            continue
        if not (name.endswith("/") or (is_tracked and entry[2:8] == "160000")):
            tracked[name] = is_tracked
        elif (inner := root / name).resolve() == inner and os.path.lexists(inner / ".git"):
            # A broken one counts as ignored.
            with suppress(WarmlineError, OSError):
                await _list_repository(root, f"{name.rstrip('/')}/", environ, tracked, manifest)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_mode:o}"


class _Walk:
    """Goes through the folders that git listed files in, without following links."""

    def __init__(self, root: Path, tracked: dict[str, bool], manifest: Manifest) -> None:
        self._root, self._tracked, self._manifest = root, tracked, manifest
        self._files: dict[str, os.stat_result] = {}
        self._folders: dict[str, os.stat_result] = {}

    def survey(self) -> Survey:
        self._walk()
        too_large = self._too_large()
        for name in too_large:
            self._manifest.skipped[name] = _stamp(self._files.pop(name))
        parents = {name.rpartition("/")[0] for name in (*self._files, *self._folders)}
        self._manifest.empty_folders = sorted(self._folders.keys() - parents)
        self._note_modes()
        return Survey(sorted(self._files), too_large, self._manifest)

    def _walk(self) -> None:
        parents = {name.rpartition("/")[0] for name in (*self._tracked, *self._manifest.heads)}
        known = {folder for parent in parents for folder in folders_above(f"{parent}/")}
        waiting = deque([""])
        while waiting:
            for name, status in self._entries(waiting.popleft()):
                is_storable = stat.S_ISLNK(status.st_mode) or (
                    stat.S_ISREG(status.st_mode) and os.access(f"{self._root}/{name}", os.R_OK)
                )
                if name.rpartition("/")[2] == ".git":
                    self._manifest.skipped[name] = "0"
                elif stat.S_ISDIR(status.st_mode) and name in known:
                    self._folders[name] = status
                    waiting.append(name)
                elif stat.S_ISDIR(status.st_mode):
                    self._sample(name, status)
                elif is_storable and name in self._tracked:
                    self._files[name] = status
                else:
                    self._manifest.skipped[name] = _stamp(status)

    def _sample(self, top: str, status: os.stat_result) -> None:
        """Stamp the first files of a folder that git lists nothing in, as ignored or empty."""
        skipped = self._manifest.skipped
        skipped_before = len(skipped)
        room = max(min(_MOST_IN_FOLDER, _MOST_SKIPPED - skipped_before), 1)
        folders, waiting = {top: status}, deque([top])
        while waiting and room > 0:
            entries = self._entries(waiting.popleft(), most=room + 1)
            room -= len(entries)
            for name, status in entries:
                if stat.S_ISDIR(status.st_mode):
                    folders[name] = status
                    waiting.append(name)
                else:
                    skipped[name] = _stamp(status)
        if waiting or room < 0:
            self._manifest.unlisted.append(top)
        elif len(skipped) == skipped_before:
            self._folders |= folders

    def _entries(self, folder: str, most: int | None = None) -> list[tuple[str, os.stat_result]]:
        try:
            names = sorted(os.listdir(self._root / folder))[:most]  # noqa: PTH208
        except OSError:
            self._manifest.unlisted.append(folder)
            return []
        found = []
        for name in (f"{folder}/{name}" if folder else name for name in names):
            with suppress(OSError):
                found.append((name, os.lstat(f"{self._root}/{name}")))
        return found

    def _too_large(self) -> list[str]:
        """Where the untracked files are too much together, the largest go."""
        found, room = [], ALL_UNTRACKED
        for size, name in sorted((status.st_size, name) for name, status in self._files.items()):
            if size > (LARGEST_TRACKED if self._tracked[name] else min(LARGEST_UNTRACKED, room)):
                found.append(name)
            elif not self._tracked[name]:
                room -= size
        return sorted(found)

    def _note_modes(self) -> None:
        groups: tuple[dict[str, int], ...] = ({}, {}, {})
        for name, status in (self._files | self._folders).items():
            if not stat.S_ISLNK(mode := status.st_mode):
                group = 2 if stat.S_ISDIR(mode) else bool(mode & stat.S_IXUSR)
                groups[group][name] = stat.S_IMODE(mode)
        usual = list(self._manifest.usual_modes)
        for index, modes in enumerate(groups):
            for commonest, _ in Counter(modes.values()).most_common(1):
                usual[index] = commonest
            self._manifest.modes |= {n: mode for n, mode in modes.items() if mode != usual[index]}
        self._manifest.usual_modes = (usual[0], usual[1], usual[2])
