"""Finds skills, commands, agents and policies where Warmline and other agents keep them."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from warmline.catalog.context import CatalogContext
from warmline.catalog.entries import Entry, Kind, plain_name
from warmline.config import other_agents
from warmline.errors import InputError
from warmline.text import ENCODING, valid_text
from warmline.untrusted import RefusedFileError, read_untrusted

_KINDS: dict[str, Kind] = {
    "skills": "skill",
    "commands": "skill",
    "agents": "agent",
    "rules": "policy",
}
_MARKDOWN = (".instructions.md", ".md", ".mdc")
_LEAVES = "it is a link that leaves the repository"


class _Folder(Struct, frozen=True):
    path: Path
    kind: Kind
    personal: bool

    @property
    def holds_commands(self) -> bool:
        """A command is a skill in one file, with no folder of its own."""
        return self.kind == "skill" and self.path.name != "skills"

    def files(self) -> list[Path]:
        if self.kind == "skill" and not self.holds_commands:
            return sorted(self.path.glob("*/SKILL.md"))
        suffixes = (*_MARKDOWN, ".toml") if self.kind == "agent" else _MARKDOWN
        paths = (path for path in self.path.rglob("*") if path.name.endswith(suffixes))
        return sorted(path for path in paths if path.name != "README.md")


class EntryFiles:
    """Reads entries. A file is parsed again only when it changes, so looking often is cheap."""

    def __init__(self, context: CatalogContext) -> None:
        self._context = context
        self._folders = list(_folders(context))
        self._refused: set[Path] = set()
        self._parsed: dict[Path, tuple[tuple[int, int], Entry | None]] = {}

    def entries(self) -> list[Entry]:
        """The project's come first, and so win a clash of names."""
        folders = filter(self._may_list, self._folders)
        found = (self._entry(path, folder) for folder in folders for path in folder.files())
        return [entry for entry in found if entry]

    def passed_over(self) -> Iterator[str]:
        """Name what looks meant as an entry and is not read as one, for `doctor`."""
        for folder in filter(self._may_list, self._folders):
            for path in sorted(folder.path.glob("[!.]*")):
                if not os.path.exists(path):  # noqa: PTH110
                    yield f"{path}: it is a link to nothing"
                elif folder.kind == "skill" and not folder.holds_commands and _is_misplaced(path):
                    yield f"{path}: a skill must be at {folder.path.name}/NAME/SKILL.md"

    def _may_list(self, folder: _Folder) -> bool:
        # Unlike the methods of Path, this does not raise for a folder that may not be entered.
        if not os.path.isdir(folder.path):  # noqa: PTH112
            return False
        if folder.personal or folder.path.resolve().is_relative_to(self._context.root):
            return True
        # Behind such a link may lie the whole disk.
        if folder.path not in self._refused:
            self._refused.add(folder.path)
            self._context.warn(valid_text(f"Skipped {folder.path}: {_LEAVES}."))
        return False

    def _entry(self, path: Path, folder: _Folder) -> Entry | None:
        try:
            status = path.stat()
        except OSError:
            return None
        stamp = (status.st_mtime_ns, status.st_size)
        if path not in self._parsed or self._parsed[path][0] != stamp:
            try:
                entry = _parsed(self._read(path, folder), path, folder)
                self._parsed[path] = stamp, replace(entry, file=valid_text(str(path.resolve())))
            except (InputError, OSError) as error:
                noun = "command" if folder.holds_commands else folder.kind
                self._context.warn(valid_text(f"Skipped the {noun} {path}: {error}."))
                self._parsed[path] = stamp, None
        return self._parsed[path][1]

    def _read(self, path: Path, folder: _Folder) -> str:
        real = path.resolve()
        # A repository must not be able to put any file of the user's before the model.
        inside = None if folder.personal else self._context.root
        if inside and not real.is_relative_to(inside):
            raise InputError(_LEAVES)
        if not real.name.endswith((*_MARKDOWN, path.suffix)):
            raise InputError("it is a link to a file that is not Markdown")
        try:
            content = read_untrusted(path, inside=inside, may_read=self._context.may_read) or b""
            return content.decode(ENCODING).replace("\r\n", "\n").replace("\r", "\n")
        except RefusedFileError as error:
            raise InputError(f"it {error.reason}") from error
        except UnicodeDecodeError as error:
            raise InputError("it is not UTF-8 text; save it as UTF-8") from error


def _is_misplaced(path: Path) -> bool:
    """For what lies directly in a `skills` folder."""
    if os.path.isdir(path):  # noqa: PTH112
        return not os.path.isfile(path / "SKILL.md")  # noqa: PTH113
    return path.name.endswith(_MARKDOWN) and path.name != "README.md"


def _folders(context: CatalogContext) -> Iterator[_Folder]:
    user = other_agents.UserFolders(context.environ, context.home.config)
    project, personal = [context.root / ".warmline"], [context.home.config]
    if context.other_agents:
        # In a large repository, a package may have a set-up of its own.
        tops = (context.workspace, context.root)
        project += [top / name for top in tops for name in other_agents.ENTRY_FOLDERS]
        personal += user.entry_folders
    for base in dict.fromkeys([*project, *personal]):
        yield from (_Folder(base / name, kind, base in personal) for name, kind in _KINDS.items())
    if context.other_agents:
        yield _Folder(context.root / other_agents.COPILOT_RULES, "policy", personal=False)
        yield _Folder(user.codex / other_agents.CODEX_PROMPTS, "skill", personal=True)


def _parsed(text: str, path: Path, folder: _Folder) -> Entry:
    from warmline.catalog.markdown import parse_codex_agent, parse_entry

    if path.suffix == ".toml":
        return parse_codex_agent(text, path.stem)
    stem = path.name.removesuffix(next(each for each in _MARKDOWN if path.name.endswith(each)))
    if not folder.holds_commands:
        name = path.parent.name if folder.kind == "skill" else stem
        # Claude Code takes a skill with no description as a command.
        is_command = folder.kind == "skill" and folder.path.parent.name == other_agents.CLAUDE
        return parse_entry(text, folder.kind, name, is_command=is_command)
    entry = parse_entry(text, "skill", stem, is_command=True)
    is_codex = folder.path.name == other_agents.CODEX_PROMPTS
    above = path.parent.relative_to(folder.path.parent if is_codex else folder.path).parts
    typed = valid_text(":".join([*above, stem])).replace(" ", "-")
    command = replace(entry.command, typed=typed, codex_syntax=is_codex)
    return replace(entry, name=plain_name(typed), command=command, manual=entry.manual or is_codex)
