"""Draws file names as a tree of bounded size. The same names always give the same text."""

import heapq
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from warmline.text import plural

# A constant, not the learned figure: it shapes the prefix.
CHARACTERS_PER_TOKEN = 4
_PLAIN_NAME = re.compile(r"[^\s\"<>]+")


@dataclass
class _Folder:
    depth: int
    files: list[str] = field(default_factory=list)
    folders: dict[str, "_Folder"] = field(default_factory=dict)
    total: int = 0
    is_open: bool = False

    def lines(self) -> Iterator[str]:
        indent = " " * self.depth
        if self.files:
            yield indent + " ".join(self.files)
        for name, inner in self.folders.items():
            if inner.is_open:
                yield f"{indent}{name}/"
                yield from inner.lines()
            else:
                yield f"{indent}{name}/ ({plural(inner.total, 'file')})"


def draw(names: Iterable[str], tokens: int) -> str:
    """Draw the tree, expanding shallow and small folders while they fit. Others show a count."""
    top = _grow(names)
    room = tokens * CHARACTERS_PER_TOKEN
    whole = "\n".join(top.lines())
    if len(whole) > room:
        shown = re.sub(r"\s\S*$", "", whole[:room])
        return f"{shown}\n[Cut here: {plural(top.total, 'file')} in all.]"
    room -= len(whole)
    waiting = [_candidate(name, folder) for name, folder in top.folders.items()]
    heapq.heapify(waiting)
    while waiting:
        _, cost, path, folder = heapq.heappop(waiting)
        if cost <= room:
            folder.is_open = True
            room -= cost
            for name, inner in folder.folders.items():
                heapq.heappush(waiting, _candidate(f"{path}/{name}", inner))
    return "\n".join(top.lines())


def quoted(name: str) -> str:
    """Quote a name that could pass for two, for a line of its own, or for a note's end."""
    if name.isprintable() and _PLAIN_NAME.fullmatch(name):
        return name
    return json.dumps(name, ensure_ascii=not name.isprintable()).replace("<", "\\u003c")


def _candidate(path: str, folder: _Folder) -> tuple[int, int, str, _Folder]:
    """A folder's priority, then the characters that expanding it adds."""
    cost = sum(len(line) + 1 for line in folder.lines()) - len(f" ({plural(folder.total, 'file')})")
    return folder.depth, cost, path, folder


def _grow(names: Iterable[str]) -> _Folder:
    top = _Folder(0)
    for name in sorted(names):
        *parents, file = map(quoted, name.split("/"))
        folder = top
        folder.total += 1
        for parent in parents:
            if parent not in folder.folders:
                folder.folders[parent] = _Folder(folder.depth + 1)
            folder = folder.folders[parent]
            folder.total += 1
        folder.files.append(file)
    return top
