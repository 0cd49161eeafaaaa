"""Glob patterns, such as `src/**/*.{ts,tsx}`, as tests of a path."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from warmline.patterns import lazy_pattern
from warmline.tools.base import ToolError

Matcher: TypeAlias = Callable[[str], bool]

# Each `*` in a name multiplies the time that a failing match takes.
_TOO_MANY_STARS = lazy_pattern(r"(?:\*+[^*/,]+){6}\*")


def glob_matcher(pattern: str) -> Matcher:
    """As in .gitignore: a pattern with a slash is anchored, and one without matches any name."""
    from wcmatch import glob

    if _TOO_MANY_STARS.search(pattern[:2_000]) or pattern.count("**/") > 5:
        raise ToolError("The glob has too many wildcards. Use fewer.")
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NEGATE | glob.NEGATEALL
    if "/" not in pattern:
        flags |= glob.MATCHBASE
    pattern = pattern.removeprefix("/").removeprefix("./") or "*"
    # Web frameworks put brackets in names, as in `[id].tsx`, so they also stand for themselves.
    literal = re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", pattern)
    try:
        return glob.compile(list({pattern, literal}), flags=flags).match
    except Exception as error:  # wcmatch has no public type for a pattern that expands too far.
        raise ToolError(f"The glob cannot be used: {error}") from error


def split_pattern(pattern: str, base: Path) -> tuple[str, str]:
    """The folder that a pattern names outright, and the pattern within it."""
    parts = pattern.split("/")
    plain = 0
    while plain < len(parts) - 1 and (
        not set(parts[plain]) & set("*?[{\\!") or os.path.isdir(base / "/".join(parts[: plain + 1]))  # noqa: PTH112
    ):
        plain += 1
    if not plain:
        return ".", pattern
    return "/".join(parts[:plain]) + "/", "/" + "/".join(parts[plain:])
