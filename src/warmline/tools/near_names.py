"""Finds the file that was meant, when a path does not exist as it was typed."""

import os
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from warmline.text import valid_text
from warmline.tools.base import ToolContext

_LEAST_SIMILARITY = 80
_MOST_SUGGESTED = 3
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def as_on_disk(given: str, context: ToolContext) -> str:
    """The path with each part that is missing replaced by the only name that looks the same.

    macOS puts a narrow space in the names of screenshots, which a model cannot tell from a space.
    """
    if "\0" in given or os.path.lexists(context.workspace / given):
        return given
    path = Path()
    for part in Path(given).parts:
        names = _names_in(context.workspace / path)
        alike = [name for name in names if _plain(name) == _plain(part)]
        path /= alike[0] if len(alike) == 1 else part
    return str(path) if os.path.lexists(context.workspace / path) else given


def near_names(missing: Path, may_read: Callable[[Path], bool]) -> str:
    """A sentence with names like the first part of the path that does not exist, or ""."""
    from rapidfuzz import fuzz, process

    while not os.path.lexists(missing.parent):
        missing = missing.parent
    names = [name for name in _names_in(missing.parent) if name != missing.name]
    near = process.extract(
        missing.name,
        names,
        scorer=fuzz.ratio,
        processor=lambda name: _plain(name).casefold(),
        score_cutoff=_LEAST_SIMILARITY,
        limit=_MOST_SUGGESTED,
    )
    offered = [valid_text(name) for name, *_ in near if may_read(missing.parent / name)]
    return f" For {valid_text(missing.name)}, did you mean {' or '.join(offered)}?" * bool(offered)


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return sorted(path.name for path in folder.iterdir())
    return []


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", valid_text(name)).translate(_PLAIN_PUNCTUATION)
