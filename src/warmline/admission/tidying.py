"""Removes noise from a result: colours, redrawn lines and repeated paths."""

import re
from collections.abc import Iterator
from itertools import groupby

from warmline.admission.calls import OutputKind
from warmline.admission.screen import rendered, without_colours
from warmline.patterns import lazy_pattern

RELATIVE_PATHS = "[Paths omit the workspace's prefix.]"
NEW_OUTPUT = " New output:\n"
"""Stands between a job's state and what the job printed."""
_PATH = r"([^\s:]{1,300}?(?P<suffix>\.[A-Za-z]\w{0,8})|[^\s:]{0,300}/[\w.]{1,80})"
_MATCH = lazy_pattern(rf"{_PATH}:\d+:")
_CONTEXT = lazy_pattern(rf"{_PATH}-\d+-")
_NUMBERED = lazy_pattern(r"\d+[:-]")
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
            return _relative(_rendered_output(text), workspace, after=r"(?<![\w./~-])")


def _rendered_output(text: str) -> str:
    """A program that moves its cursor up must not write over a job's state or an exit code."""
    output, _, last = text.rpartition("\n")
    parts = [output, last] if output and last.startswith("[") and last.isprintable() else [text]
    return "\n".join(NEW_OUTPUT.join(map(rendered, part.split(NEW_OUTPUT))) for part in parts)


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
    after_group = False
    for path, group in groupby(_with_paths(lines), lambda pair: pair[0]):
        found = [line for _, line in group]
        if path and len(found) - found.count(_BETWEEN_CONTEXTS) > 1:
            yield path
            yield from (line[len(path) + 1 :] or line for line in found)
            after_group = True
            continue
        if after_group and _NUMBERED.match(found[0]):
            # Another search's lines, without paths, would read as more of the group.
            yield ""
        yield from found
        after_group = False


def _with_paths(lines: list[str]) -> Iterator[tuple[str | None, str]]:
    """Names hold hyphens too, so the file of a line of context needs a suffix or a match."""
    matches = [match and match[1] for match in map(_MATCH.match, lines)]
    matched, path = set(matches), None
    for line, match in zip(lines, matches, strict=True):
        if line != _BETWEEN_CONTEXTS:
            context = None if match else _CONTEXT.match(line)
            path = context[1] if context and (context["suffix"] or context[1] in matched) else match
        yield path, line
