"""Finds skills, agents and policies where Warmline and other agents keep them."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from warmline.catalog.entries import Entry, Kind
from warmline.catalog.markdown import parse_entry
from warmline.config.other_agents import COPILOT_RULES, ENTRY_FOLDERS, UserFolders
from warmline.errors import InputError
from warmline.text import ENCODING, valid_text

_FOLDERS: dict[Kind, str] = {"skill": "skills", "agent": "agents", "policy": "rules"}
_SUFFIXES = (".instructions.md", ".md", ".mdc")
# The largest published skills are under a tenth of this.
_MOST_BYTES = 1_000_000
_LEAVES = "it is a link that leaves the repository"


class EntryFiles:
    """A file is parsed again only when it changes, so looking often is cheap."""

    def __init__(
        self, root: Path, config: Path, user: UserFolders, warn: Callable[[str], None]
    ) -> None:
        self._root = root
        self._warn = warn
        project = [root / name for name in (".warmline", *ENTRY_FOLDERS)]
        personal = [config, *user.entry_folders]
        self._folders: list[tuple[Path, Kind, bool]] = [
            (base / name, kind, base in personal)
            for base in dict.fromkeys([*project, *personal])
            for kind, name in _FOLDERS.items()
        ]
        self._folders.append((root / COPILOT_RULES, "policy", False))
        self._refused: set[Path] = set()
        self._parsed: dict[Path, tuple[tuple[int, int], Entry | None]] = {}

    def entries(self) -> list[Entry]:
        """The project's come first, and so win a clash of names."""
        found = (self._entry(*each) for each in self._candidates())
        return [entry for entry in found if entry]

    def _candidates(self) -> Iterator[tuple[Path, Kind, bool]]:
        for folder, kind, personal in self._folders:
            # Not even listed: behind such a link may lie the whole disk.
            if personal or Path(os.path.realpath(folder)).is_relative_to(self._root):
                yield from ((path, kind, personal) for path in _files(folder, kind))
            elif folder not in self._refused and os.path.isdir(folder):  # noqa: PTH112
                self._refused.add(folder)
                self._warn(f"Skipped {_valid_text(folder)}: {_LEAVES}.")

    def _entry(self, path: Path, kind: Kind, personal: bool) -> Entry | None:
        try:
            status = path.stat()
        except OSError:
            return None
        stamp = (status.st_mtime_ns, status.st_size)
        if path not in self._parsed or self._parsed[path][0] != stamp:
            try:
                self._parsed[path] = stamp, self._read(path, kind, personal)
            except (InputError, OSError) as error:
                self._warn(f"Skipped the {kind} {_valid_text(path)}: {error}.")
                self._parsed[path] = stamp, None
        return self._parsed[path][1]

    def _read(self, path: Path, kind: Kind, personal: bool) -> Entry:
        real = path.resolve()
        # A repository must not be able to put any file of the user's before the model.
        if not personal and not real.is_relative_to(self._root):
            raise InputError(_LEAVES)
        if not real.name.endswith(_SUFFIXES):
            raise InputError("it is a link to a file that is not Markdown")
        if not real.is_file() or real.stat().st_size > _MOST_BYTES:
            raise InputError(f"it is not a file of at most {_MOST_BYTES:,} bytes")
        try:
            text = real.read_text(ENCODING)
        except UnicodeDecodeError as error:
            raise InputError("it is not UTF-8 text; save it as UTF-8") from error
        suffix = next(each for each in _SUFFIXES if path.name.endswith(each))
        name = path.parent.name if kind == "skill" else path.name.removesuffix(suffix)
        return replace(parse_entry(text, kind, name), file=_valid_text(real))


def _files(folder: Path, kind: Kind) -> list[Path]:
    # Unlike the methods of Path, this does not raise for a folder that may not be entered.
    if not os.path.isdir(folder):  # noqa: PTH112
        return []
    if kind == "skill":
        return sorted(folder.glob("*/SKILL.md"))
    paths = (path for path in folder.rglob("*") if path.name.endswith(_SUFFIXES))
    return sorted(path for path in paths if path.name != "README.md")


def _valid_text(path: Path) -> str:
    return valid_text(str(path))
