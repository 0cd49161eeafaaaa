"""Drops from a result what says nothing: colours, redrawn lines, and paths said over and over."""

import re
from collections.abc import Iterator
from itertools import groupby

from warmline.admission.calls import OutputKind
from warmline.admission.screen import rendered, without_colours
from warmline.patterns import lazy_pattern

RELATIVE_PATHS = "[Paths are relative to the workspace.]"
_MATCH = lazy_pattern(r"([^\s:]{1,300}?\.\w{1,9}|[^\s:]{0,300}/[\w.]{1,80})[:-](?=\d+[:-])")
_BETWEEN_CONTEXTS = "--"


def tidied(text: str, kind: OutputKind, workspace: str) -> str:
    """A file's own text keeps its paths and carriage returns, since an edit may quote it."""
    match kind:
        case "exact":
            return text
        case "files":
            return without_colours(text)
        case "matches":
            lines = _relative(without_colours(text), workspace, after="^").split("\n")
            return "\n".join(_grouped(lines))
        case "messages":
            return _relative(rendered(text), workspace, after=r"(?<![\w./~-])")


def _relative(text: str, workspace: str, after: str) -> str:
    """The model is told, so this is done only where that leaves the text shorter."""
    if not workspace.strip("/"):
        return text
    prefix = re.compile(rf"{after}{re.escape(workspace)}/(?=[\w.@\[(])", re.MULTILINE)
    relative, count = prefix.subn("", text)
    told = f"{RELATIVE_PATHS}\n{relative}"
    return told if count > 1 and len(told) < len(text) else text


def _grouped(lines: list[str]) -> Iterator[str]:
    """Matches of one file come under its path, as `line:text`."""
    for path, group in groupby(_with_paths(lines), lambda pair: pair[0]):
        found = [line for _, line in group]
        if path and len(found) - found.count(_BETWEEN_CONTEXTS) > 1:
            yield path
            yield from (line[len(path) + 1 :] or line for line in found)
        else:
            yield from found


def _with_paths(lines: list[str]) -> Iterator[tuple[str | None, str]]:
    path = None
    for line in lines:
        if line != _BETWEEN_CONTEXTS:
            path = match[1] if (match := _MATCH.match(line)) else None
        yield path, line
