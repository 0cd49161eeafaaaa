"""Measures what the state folder holds, and removes the parts that the user chooses."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from warmline.agent.rewind.snapshots import Snapshots
from warmline.errors import InputError
from warmline.session.listing import index_path
from warmline.session.log import read_header
from warmline.storage import try_lock

KINDS = {
    "sessions": "Conversations, and their subagents'",
    "snapshots": "Earlier versions of files, for /rewind and /diff",
    "output": "Command output that was too long for the model",
    "rewound": "Files that /rewind replaced",
}
LARGE_STATE = 1_000_000_000
"""From this many bytes on, `doctor` suggests pruning."""

_SNAPSHOT = re.compile(rb'"tree": ?"([0-9a-f]{40,64})"')


class Selection(Struct, frozen=True):
    """What pruning would remove."""

    paths: dict[str, list[Path]]
    """By kind."""
    in_use: list[Path]
    """Projects with an open session, whose snapshots and output are therefore left."""


def size_of(paths: Iterable[Path]) -> int:
    """The bytes of these files and folders. Links are not followed."""
    total, waiting = 0, [str(path) for path in paths]
    while waiting:
        with suppress(OSError):
            if os.path.islink(path := waiting.pop()) or not os.path.isdir(path):  # noqa: PTH112, PTH114
                total += os.lstat(path).st_size
            else:
                waiting += [entry.path for entry in list(os.scandir(path))]
    return total


def sizes_by_kind(projects: Sequence[Path]) -> dict[str, int]:
    folders = {kind: [kind] for kind in KINDS} | {"sessions": ["sessions", "subagents"]}
    return {
        kind: size_of(project / name for project in projects for name in names)
        for kind, names in folders.items()
    }


async def select(
    projects: Sequence[Path], kinds: Collection[str], before: float, environ: Mapping[str, str]
) -> Selection:
    """All of these kinds that was last used before a time, and that no open session needs."""
    selection = Selection({kind: [] for kind in KINDS if kind in kinds}, [])
    for project in projects:
        logs = [*project.glob("sessions/*.jsonl"), *project.glob("subagents/*.jsonl")]
        open_logs = list(filter(_is_open, logs))
        recent = {*open_logs, *(log for log in logs if not _is_older(log, before))}
        for kind, paths in selection.paths.items():
            if kind == "sessions":
                paths += _old_logs(logs, recent)
            elif open_logs and kind != "rewound":
                selection.in_use[:] = dict.fromkeys([*selection.in_use, project])
            elif kind == "snapshots":
                paths += await _unneeded_snapshots(project / kind, recent, environ)
            else:
                paths += [path for path in (project / kind).glob("*") if _is_older(path, before)]
    return selection


def remove(selection: Selection) -> None:
    for kind, paths in selection.paths.items():
        for path in paths:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif kind != "sessions":
                path.unlink(missing_ok=True)
            # A session may have been resumed while the question was open.
            elif not _is_open(path):
                for each in (path, path.with_suffix(".torn"), index_path(path.parent)):
                    each.unlink(missing_ok=True)


def _is_open(log: Path) -> bool:
    with suppress(OSError), log.open("rb") as file:
        return not try_lock(file)
    return False


def _is_older(path: Path, time: float) -> bool:
    with suppress(OSError):
        return path.lstat().st_mtime < time
    return False


def _old_logs(logs: Sequence[Path], recent: set[Path]) -> Iterator[Path]:
    """A subagent's log stays as long as its parent's, whose ledger it is part of."""
    parents = {}
    for log in (log for log in logs if log.parent.name == "subagents"):
        with suppress(InputError, OSError):
            parents[log.stem] = read_header(log).parent
    kept = {log.stem for log in recent}
    while children := {child for child, parent in parents.items() if parent in kept} - kept:
        kept |= children
    return (log for log in logs if log.stem not in kept)


async def _unneeded_snapshots(
    store: Path, recent: Collection[Path], environ: Mapping[str, str]
) -> list[Path]:
    ids = {found.decode() for log in recent for found in _SNAPSHOT.findall(log.read_bytes())}
    if not (ids and store.exists()):
        return [store] * store.exists()
    needed = await Snapshots(store, store, environ).objects_of(ids)
    objects = store.glob("objects/??/*")
    unneeded = [path for path in objects if path.parent.name + path.name not in needed]
    return [*unneeded, *store.glob("index*"), *store.glob("draft-*")]
