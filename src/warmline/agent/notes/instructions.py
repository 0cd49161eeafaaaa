"""Decides which instruction files the model reads, and whether in the head or in a note.

The head holds only what everyone on a commit has, so that a team shares its cache entry.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from warmline.agent.runtime import Runtime
from warmline.config.importers.instructions import (
    OWN_INSTRUCTIONS,
    InstructionFile,
    InstructionReader,
    names_in,
)
from warmline.config.other_agents import (
    CLAUDE,
    CLAUDE_INSTRUCTIONS,
    LOCAL_INSTRUCTIONS,
    UserFolders,
)
from warmline.config.places import Home, git_folders, repository_root
from warmline.config.settings import Settings
from warmline.errors import WarmlineError
from warmline.git import git_sync
from warmline.text import valid_text

# About 16,000 tokens, read again at every step of every session.
_MOST_CHARACTERS = 64_000
_NEVER_SECRET = (".md", ".example", ".sample", ".template")


class Instructions:
    """Reads the files afresh for each question, and keeps a list of what it left out."""

    def __init__(
        self,
        home: Home,
        root: Path,
        settings: Settings,
        environ: Mapping[str, str],
        may_read: Callable[[Path], bool],
    ) -> None:
        self._config = home.config
        self._root = root
        self._environ = environ
        self._rules_allow = may_read
        self._user = UserFolders(environ, home.config)
        self._other_agents = settings.other_agents
        self._approved = settings.imports
        self._is_ignored = cache(self._ask_git)
        self.faults: dict[str, None] = {}
        """What the user should be warned of, in order and each once."""
        self.missing: dict[str, None] = {}

    def project_tier(self) -> str:
        text = self._joined(self.project_files(), self._root)
        return f"# Project instructions\n\n{text}" if text else ""

    def personal_text(self) -> str:
        return self._joined(self.personal_files(), None)

    def text_in(self, folder: Path) -> str:
        """The instructions of a folder below the top, which hold for the files in it."""
        return self._joined(self._in_repository(folder), self._root)

    def project_files(self) -> list[InstructionFile]:
        return [each for each in self._in_repository(self._root) if self._is_shared(each.path)]

    def personal_files(self) -> list[InstructionFile]:
        """The user's own files, then the personal ones in and around the repository."""
        paths = [self._config / OWN_INSTRUCTIONS]
        if self._other_agents:
            above = [up for up in self._root.parents[::-1] if up.is_relative_to(self._user.home)]
            paths = [*names_in(self._config, other_agents=True), *self._user.instructions]
            paths += [up / CLAUDE_INSTRUCTIONS for up in above]
        reader = InstructionReader(self._user.home, None, may_read=self._may_read_own)
        local = [each for each in self._in_repository(self._root) if not self._is_shared(each.path)]
        by_text = {
            each.text: each for each in (*local[::-1], *self._files(reader.read(paths))[::-1])
        }
        return list(by_text.values())[::-1]

    def _in_repository(self, folder: Path) -> list[InstructionFile]:
        paths = names_in(folder, other_agents=self._other_agents)
        reader = InstructionReader(self._user.home, self._root, self._approved, self._may_read)
        files = self._files(reader.read(paths))
        is_top = folder == self._root and self._other_agents
        fix = "run `warmline trust`" if is_top else "add it to `imports` in your settings"
        for path in reader.outside:
            if str(path) not in self._approved:
                fault = (
                    f"Instructions import {path}, from outside the repository. To allow it, {fix}."
                )
                self.faults[fault] = None
        return files

    def _files(self, reader: InstructionReader) -> list[InstructionFile]:
        self.faults |= dict.fromkeys(reader.faults)
        self.missing |= dict.fromkeys(reader.missing)
        return reader.files

    def _may_read_own(self, path: Path) -> bool:
        return path.is_relative_to(self._config) or self._may_read(path)

    def _may_read(self, path: Path) -> bool:
        """Keys and git's own files are never instructions, even with no rule to say so."""
        if path.suffix not in _NEVER_SECRET:
            from warmline.workspace.secrets import is_secret_file

            if is_secret_file(str(path)):
                return False
        return ".git" not in path.parts and self._rules_allow(path)

    def _is_shared(self, path: Path) -> bool:
        if path.name in LOCAL_INSTRUCTIONS or not path.is_relative_to(self._root):
            return False
        # Asking git takes a process, which the usual files are spared.
        return path in names_in(self._root, other_agents=True) or not self._is_ignored(path)

    def _ask_git(self, path: Path) -> bool:
        if not git_folders(self._root):
            return False
        name = f"./{path.relative_to(self._root)}"
        try:
            return bool(git_sync(self._root, self._environ, "check-ignore", name, ok_codes=(0, 1)))
        except WarmlineError:
            # As for a file in a submodule, which everyone on the commit has.
            return False

    def _joined(self, files: list[InstructionFile], base: Path | None) -> str:
        """Join files, naming each after the first so that an `@name` can be followed to it."""
        texts: list[str] = []
        room = _MOST_CHARACTERS
        for file in files:
            inside = base and file.path.is_relative_to(base)
            name = valid_text(str(file.path.relative_to(base) if base and inside else file.path))
            text = file.text
            if len(text) > room:
                text = f"{text[:room]}\n[Cut here. Read {name} for the rest.]".lstrip()
                fault = f"Cut {name}: instructions are sent up to {_MOST_CHARACTERS:,} characters."
                self.faults[fault] = None
            room = max(room - len(file.text), 0)
            texts.append(f"Contents of {name}:\n\n{text}" if texts else text)
        return "\n\n".join(texts)


def session_instructions(runtime: Runtime) -> Instructions:
    root, may_read = repository_root(runtime.workspace), runtime.permissions.may_read
    return Instructions(runtime.home, root, runtime.settings, runtime.environ, may_read)


def folders_below(root: Path, paths: Iterable[Path]) -> Iterator[Path]:
    """The folders from just under the root down to each path, whose instructions apply to it."""
    for path in paths:
        if path.is_relative_to(root):
            folder = root
            for name in path.relative_to(root).parts:
                folder /= name
                # `.claude/CLAUDE.md` belongs to the folder above.
                if os.path.isdir(folder) and name != CLAUDE:  # noqa: PTH112
                    yield folder
