"""Turns a worktree's files into a git tree, with an index that is not the task's."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from os import fsencode
from pathlib import Path
from typing import TypeAlias

from warmline.git import git, linked_repositories

_Git: TypeAlias = Callable[..., Awaitable[str]]


async def tree_of_files(root: Path, environ: Mapping[str, str]) -> str:
    """All that git does not ignore. `environ` names the index, which is changed."""
    run = partial(git, root, environ)
    if links := await linked_repositories(root, environ):
        await _detach_links(run, links)
    await _open_inner_repositories(run)
    await run("add", "--all", "--ignore-errors", ok_codes=(0, 1))
    return (await run("write-tree")).strip()


async def _detach_links(run: _Git, links: set[str]) -> None:
    """So that git enters none of them."""
    query = ("--file", ".gitmodules", "--null", "--get-regexp", r"^submodule\..*\.path$")
    declared = (await run("config", *query, ok_codes=(0, 1))).split("\0")
    submodules = links & {entry.partition("\n")[2] for entry in declared}
    for option, paths in (
        ("--assume-unchanged", submodules),
        ("--force-remove", links - submodules),
    ):
        await run("update-index", option, "-z", "--stdin", stdin=_listed(*paths))


async def _open_inner_repositories(run: _Git) -> None:
    """Of a clone or a new project, git would store only a link to a commit that is soon deleted.

    It takes a folder for a plain one once the index has an entry in it. Adding then drops that.
    """
    opened: set[str] = set()
    while True:
        untracked = (await run("ls-files", "--others", "--exclude-standard", "-z")).split("\0")
        if not (inner := {path for path in untracked if path.endswith("/")} - opened):
            return
        opened |= inner
        empty = (await run("hash-object", "-w", "--stdin")).strip()
        entries = (f"100644 {empty}\t{folder}.warmline-placeholder" for folder in inner)
        await run("update-index", "-z", "--index-info", stdin=_listed(*entries))


def _listed(*entries: str) -> bytes:
    return b"".join(fsencode(entry) + b"\0" for entry in entries)
