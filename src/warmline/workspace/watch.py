"""Knows which files exist without asking git at every step."""

import os
import time
from contextlib import suppress

from warmline.workspace.checkout import Checkout, folders_of, status

# File systems stamp coarsely (FAT to two seconds), so a fresh stamp may hide a second change.
_SETTLED_NANOSECONDS = 2_000_000_000


class FileWatcher:
    """Checks only folders and ignore files: adding or removing a file changes its folder's time."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._names: frozenset[str] = frozenset()
        self._stamps: dict[str, int] = {}

    def files(self) -> frozenset[str]:
        if self._stamps and all(_stamp(path) == old for path, old in self._stamps.items()):
            return self._names
        settled = time.time_ns() - _SETTLED_NANOSECONDS
        self._names = frozenset(self._checkout.present())
        ignore_files = (name for name in self._names if name.endswith(".gitignore"))
        paths = (f"{self._checkout.folder}/{name}" for name in (*self._folders(), *ignore_files))
        stamps = {path: _stamp(path) for path in paths}
        self._stamps = stamps if max(stamps.values()) < settled else {}
        return self._names

    def _folders(self) -> set[str]:
        """The folders to check, with those that hold no file yet, which git does not list."""
        folders = folders_of(self._names)
        newest = set(folders)
        while newest:
            inner = {name for folder in newest for name in self._subfolders(folder)}
            unknown = {name for name in inner - self._names if f"{name}/" not in folders}
            newest = {f"{name}/" for name in self._checkout.not_ignored(unknown)}
            folders |= newest
        return folders

    def _subfolders(self, folder: str) -> list[str]:
        with suppress(OSError), os.scandir(self._checkout.folder / folder) as entries:
            inner = (entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
            return [folder + name for name in inner if name != ".git"]
        return []


def _stamp(path: str) -> int:
    found = status(path)
    return found.st_ctime_ns if found else 0
