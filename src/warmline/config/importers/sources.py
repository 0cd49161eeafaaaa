"""Finds and reads every settings file of Claude Code and Codex that bears on a repository."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from warmline.config import other_agents
from warmline.config.importers import claude_code, codex
from warmline.config.importers.claude_rules import Anchors
from warmline.config.importers.instructions import InstructionReader, names_in
from warmline.config.importers.mcp_json import read_servers_file
from warmline.config.importers.source import Grant, Source
from warmline.config.other_agents import UserFolders
from warmline.errors import InputError
from warmline.text import without_bom
from warmline.untrusted import MOST_BYTES, RefusedFileError, read_untrusted

_Reader = Callable[[Source, bytes], None]
# Old releases of Claude Code kept every project's history, pastes included, in `~/.claude.json`.
_MOST_PERSONAL_BYTES = 200_000_000
_RESTRICTS = re.compile(rb"""["'](?:deny|forbidden)["']""")


def find_sources(root: Path, workspace: Path, user: UserFolders) -> list[Source]:
    """Read the files that exist, weakest first. Raises `InputError` if deny rules would be lost."""
    sources: dict[Path, Source | None] = {}
    for path, folder, reader in _candidates(root, workspace, user):
        # A repository at the top of the home folder has the user's own files.
        if path not in sources:
            sources[path] = _read(Source(path, folder), reader)
    return [*filter(None, sources.values()), *_outside_imports(root, user)]


def shared_servers(root: Path) -> Source | None:
    """Read `.mcp.json`, which the repository's own trust covers."""
    return _read(Source(root / other_agents.MCP_SERVERS, root), read_servers_file)


def _candidates(
    root: Path, workspace: Path, user: UserFolders
) -> Iterator[tuple[Path, Path | None, _Reader]]:
    yield from ((path, None, reader) for path, reader in _codex_files(user.codex))
    anchors = Anchors(workspace, user.claude, user.home, personal=True)
    yield user.claude_settings, None, partial(claude_code.read_settings, anchors=anchors)
    yield user.claude_state, None, partial(claude_code.read_state, root=root)
    for folder in dict.fromkeys([root, workspace]):
        yield from (
            (path, folder, read) for path, read in _codex_files(folder / other_agents.CODEX)
        )
        reader = partial(claude_code.read_settings, anchors=Anchors(workspace, folder, user.home))
        yield from ((folder / name, folder, reader) for name in other_agents.CLAUDE_SETTINGS)
    if workspace != root:
        yield workspace / other_agents.MCP_SERVERS, workspace, read_servers_file
    managed = _managed_files(user.claude_managed, Anchors(workspace, root, user.home))
    yield from ((path, None, reader) for path, reader in managed)


def _managed_files(folder: Path, anchors: Anchors) -> Iterator[tuple[Path, _Reader]]:
    reader = partial(claude_code.read_managed_settings, anchors=anchors)
    yield folder / other_agents.MANAGED_SETTINGS, reader
    drop_ins = folder / other_agents.MANAGED_DROP_INS
    try:
        paths = sorted(drop_ins.iterdir())
    except OSError:
        # Read as a file, it is passed over if missing, and otherwise warned of.
        yield drop_ins, reader
    else:
        yield from ((path, reader) for path in paths if path.match("[!.]*.json"))
    for name in (other_agents.MANAGED_SERVERS, other_agents.CLAUDE_INSTRUCTIONS):
        yield folder / name, lambda source, _: source.unused.append("the whole file")


def _codex_files(folder: Path) -> Iterator[tuple[Path, _Reader]]:
    if os.path.isdir(folder):  # noqa: PTH112 (it raises for a folder that may not be entered)
        yield folder / other_agents.CODEX_SETTINGS, codex.read_config
        yield folder / other_agents.CODEX_HOOKS, codex.read_hooks_file
        for path in sorted(folder.glob(other_agents.CODEX_RULES)):
            yield path, codex.read_rules


def _read(source: Source, reader: _Reader) -> Source | None:
    try:
        limit = _MOST_PERSONAL_BYTES if source.personal else MOST_BYTES
        if (content := read_untrusted(source.path, limit=limit)) is None:
            return None
    except RefusedFileError as error:
        source.faults.append(f"the file is ignored: it {error.reason}")
        return source
    source.content, content = content, without_bom(content)
    try:
        if content.strip():
            reader(source, content)
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        cause = "it is not UTF-8 text" if b"\0" in content else _located(str(error), content)
        if _RESTRICTS.search(content.replace(b"\0", b"")):
            raise InputError(
                f"{source.path} has deny rules, and cannot be read: {cause}. Correct it, or set "
                "`other_agents = false` in your config.toml."
            ) from error
        source.faults.append(f"the file is ignored: {cause}")
    return source


def _located(problem: str, content: bytes) -> str:
    """Turn the byte offset in a JSON error into a line number."""

    def line(offset: re.Match[str]) -> str:
        return "(line {})".format(content.count(b"\n", 0, int(offset[1])) + 1)

    return re.sub(r"\(byte (\d+)\)", line, problem)


def _outside_imports(root: Path, user: UserFolders) -> Iterator[Source]:
    """Make a grant of each file outside the repository that its instructions import."""
    for path in filter(os.path.isfile, names_in(root, other_agents=True)):
        if outside := InstructionReader(user.home, root).read([path]).outside:
            yield Source(path, root, grants=[Grant("import", str(each)) for each in outside])
