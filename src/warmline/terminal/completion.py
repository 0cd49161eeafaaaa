"""Completes /commands, and @files and @folders."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from warmline.errors import WarmlineError
from warmline.git import git_sync
from warmline.patterns import lazy_pattern
from warmline.text import one_line

_MOST_SHOWN = 50
_MENTION = lazy_pattern(r"(?<!\S)@(\S*)\Z")


class InputCompleter(Completer):
    def __init__(self, workspace: Path, commands: Callable[[], Mapping[str, str]]) -> None:
        self._workspace = workspace
        self._commands = commands
        self._files: list[str] | None = None

    def forget_files(self) -> None:
        self._files = None

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        if self._files is None and _MENTION.search(document.text_before_cursor):
            self._files = await asyncio.to_thread(self._list_files)
        for completion in self.get_completions(document, complete_event):
            yield completion

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        before = document.text_before_cursor
        if re.fullmatch(r"/\S*", before):
            for name, summary in self._commands().items():
                if name.startswith(before[1:]):
                    yield Completion(f"/{name}", -len(before), display_meta=one_line(summary, 60))
        elif mention := _MENTION.search(before):
            wanted = mention[1].lower()
            matches = [name for name in self._files or () if wanted in name.lower()]
            for name in sorted(matches, key=len)[:_MOST_SHOWN]:
                text = f'@"{name}"' if " " in name else f"@{name}"
                yield Completion(text, -len(mention[0]), display=name)

    def _list_files(self) -> list[str]:
        arguments = ["ls-files", "--cached", "--others", "--exclude-standard", "-z"]
        try:
            names = os.fsdecode(git_sync(self._workspace, os.environ, *arguments)).split("\0")
        except (OSError, WarmlineError):
            names = [path.name + "/" * path.is_dir() for path in self._workspace.iterdir()]
        folders: set[str] = set()
        for name in names:
            while (name := name.rpartition("/")[0]) and name not in folders:
                folders.add(name)
        names = list(dict.fromkeys([*names, *(f"{folder}/" for folder in sorted(folders))]))
        return [name for name in names if name and name.isprintable()]
