"""Keeps the file tools inside the workspace and the folders that the user added."""

import os
from collections.abc import Callable
from pathlib import Path

from warmline.config.places import git_folders
from warmline.text import valid_text
from warmline.tools.base import ToolContext, ToolError
from warmline.tools.near_names import near_names

_MOST_FILE_BYTES = 20_000_000
# Whoever writes these can run commands as the user, outside any sandbox. Compared in lower case,
# because macOS takes `.GIT` for `.git`.
_GUARDED_NAMES = frozenset({".git", ".warmline", ".mcp.json"})


def readable_path(name: str, context: ToolContext) -> Path:
    """Put it in `Action.paths`: the user is then asked if it lies outside the workspace."""
    return _resolved(name, context)


def is_within_reach(path: Path, context: ToolContext) -> bool:
    """Whether a resolved path can be read without a question."""
    return any(map(path.is_relative_to, (context.workspace, *context.folders, *context.readable)))


def writable_path(name: str, context: ToolContext) -> Path:
    path, root = _inside(name, context, (context.workspace, *context.folders))
    # The guarded names may be links or pointers to folders with other names.
    targets = [Path(os.path.realpath(root / guarded)) for guarded in _GUARDED_NAMES]
    is_ours = any(
        path.is_relative_to(folder) and folder.is_relative_to(root)
        for folder in (*context.protected, *targets, *git_folders(root))
    )
    parts = (*path.relative_to(root).parts, *Path(os.path.normpath(name)).parts[-2:])
    if is_ours or any(part.lower() in _GUARDED_NAMES for part in parts):
        raise ToolError(f"{name} belongs to git or to Warmline's settings. Only the user edits it.")
    return path


def shown(path: Path, workspace: Path) -> str:
    name = path.relative_to(workspace) if path.is_relative_to(workspace) else path
    return valid_text(str(name))


def read_file(path: Path, name: str, may_read: Callable[[Path], bool] | None = None) -> bytes:
    """With `may_read`, the error for a missing file offers near names."""
    if path.is_dir():
        raise ToolError(f"{name} is a folder. List it with glob.")
    if not path.exists():
        advice = may_read and near_names(path, may_read)
        advice = advice or " Find the file with glob, or create it with write."
        raise ToolError(f"{name} does not exist.{advice}")
    if not path.is_file():
        raise ToolError(f"{name} is not a regular file.")
    if path.stat().st_size > _MOST_FILE_BYTES:
        raise ToolError(f"{name} is over {_MOST_FILE_BYTES:,} bytes. Use grep or shell on it.")
    return path.read_bytes()


def _inside(name: str, context: ToolContext, roots: tuple[Path, ...]) -> tuple[Path, Path]:
    """The path with its links resolved, and the deepest root that holds it."""
    path = _resolved(name, context)
    if holders := [root for root in roots if path.is_relative_to(root)]:
        return path, max(holders, key=lambda root: len(root.parts))
    raise ToolError(
        f"{name} is outside the workspace. The user can add its folder with /add-dir or --add-dir."
    )


def _resolved(name: str, context: ToolContext) -> Path:
    if "\0" in name:
        raise ToolError("A path cannot hold a NUL character.")
    # Not the methods of Path: they raise on a loop of links and on an unknown ~user.
    return Path(os.path.realpath(context.workspace / os.path.expanduser(name)))  # noqa: PTH111
