"""Reads instruction files such as `AGENTS.md` and `CLAUDE.md`, with the files that they import."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from warmline.config.other_agents import (
    FALLBACK_INSTRUCTIONS,
    LOCAL_INSTRUCTIONS,
    SHARED_INSTRUCTIONS,
)
from warmline.patterns import lazy_pattern
from warmline.text import decode_text
from warmline.untrusted import RefusedFileError, read_untrusted

OWN_INSTRUCTIONS = "AGENTS.md"

# Claude Code's limit on imports of imports.
_MOST_DEPTH = 5
_MOST_FILES = 100
# Each word after `@` costs a look at the disk, before every step.
_MOST_NAMES = 500
_CODE = lazy_pattern(
    r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`|<!--.*?(?:-->|\Z)", re.M | re.S
)
_IMPORT = lazy_pattern(r"(?<![^\s(*])@((?:\\ |[^\s@])+)")
# What is surely meant as a file, unlike `@alice` or `@types/node`.
_PATH = lazy_pattern(r"(?:~|\.\.?)/.*|.*\.md")


class InstructionFile(Struct, frozen=True):
    path: Path
    text: str


def names_in(folder: Path, *, other_agents: bool) -> list[Path]:
    """The instruction files that a folder may hold: those for everyone, then the personal ones."""
    if not other_agents:
        return [folder / OWN_INSTRUCTIONS]
    shared = [folder / name for name in (OWN_INSTRUCTIONS, *SHARED_INSTRUCTIONS)]
    if not any(map(os.path.isfile, shared)):
        shared = [folder / FALLBACK_INSTRUCTIONS]
    return [*shared, *(folder / name for name in LOCAL_INSTRUCTIONS)]


class InstructionReader:
    """Collects files, each once, and what stood in the way of others.

    With `inside`, links and imports may not leave that folder, except for `approved` files.
    """

    def __init__(
        self,
        home: Path,
        inside: Path | None,
        approved: Collection[str] = (),
        may_read: Callable[[Path], bool] | None = None,
    ) -> None:
        self.files: list[InstructionFile] = []
        self.faults: list[str] = []
        self.missing: list[str] = []
        """Imports of files that do not exist, which is usual for another person's own file."""
        self.outside: list[Path] = []
        """Imports that leave the folder, whether approved or not."""
        self._home = home
        self._inside = inside
        self._approved = approved
        self._may_read = may_read
        self._visited: set[str] = set()

    def read(self, paths: Iterable[Path]) -> "InstructionReader":
        for path in filter(os.path.lexists, paths):
            self._read(path, self._inside, depth=0)
        return self

    def _read(self, path: Path, inside: Path | None, depth: int) -> None:
        try:
            content = read_untrusted(path, inside=inside, may_read=self._may_read, cut=True)
        except RefusedFileError as error:
            self.faults.append(f"Left out instructions: {error}")
            return
        if content is None or (real := os.path.realpath(path)) in self._visited:
            return
        self._visited.add(real)
        if b"\0" in content:
            self.faults.append(f"Left out instructions: {path} is not UTF-8 text.")
            return
        # Universal newlines, so that a checkout with CRLF shares the head with one without.
        text = decode_text(content).replace("\r\n", "\n").replace("\r", "\n").strip()
        imports, only_imports = _imports(text)
        is_copy = any(text == each.text for each in self.files)
        if text and not is_copy and not only_imports:
            self.files.append(InstructionFile(path, text))
        if len(imports) > _MOST_NAMES:
            self.faults.append(f"Only the first {_MOST_NAMES} @names in {path} can be imports.")
        for name in imports[:_MOST_NAMES]:
            self._import(name, path, depth + 1)

    def _import(self, name: str, importer: Path, depth: int) -> None:
        start = self._home if name.startswith("~/") else Path(os.path.realpath(importer)).parent
        path = Path(os.path.realpath(start / name.removeprefix("~/")))
        if not os.path.isfile(path):  # noqa: PTH113 (it raises on a long word)
            if _PATH.fullmatch(name) and not os.path.isdir(path):  # noqa: PTH112
                self.missing.append(f"{importer} imports {name}, which does not exist")
            return
        if depth > _MOST_DEPTH or len(self._visited) >= _MOST_FILES:
            self.faults.append(
                f"Left out {path}: instructions may import {_MOST_FILES} files, {_MOST_DEPTH} deep."
            )
        elif not self._inside or path.is_relative_to(self._inside):
            self._read(path, self._inside, depth)
        else:
            self.outside.append(path)
            if str(path) in self._approved:
                self._read(path, None, depth)


@lru_cache(maxsize=256)
def _imports(text: str) -> tuple[tuple[str, ...], bool]:
    """The words after `@`, outside code, and whether the text only points to Markdown files."""
    if "@" not in text:
        return (), False
    words = _IMPORT.findall(_CODE.sub(" ", text))
    names = [word.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)*\"'") for word in words]
    only_imports = not _IMPORT.sub("", text).strip() and all(map(_PATH.fullmatch, names))
    return tuple(dict.fromkeys(filter(None, names))), only_imports
