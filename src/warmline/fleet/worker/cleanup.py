"""Clears a worker's machine of what tasks leave there, even those whose worker was killed."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from warmline.config.places import Home
from warmline.session.store import checkout_folder
from warmline.storage import make_private_folder, try_lock
from warmline.tools.jobs import list_jobs

WORKTREES = "worktrees"
COMMITS = "commits"
"""Folders of the state folder. The second holds the commits that were sent to this machine."""

_LOCK_POLL_SECONDS = 0.1
_COMMITS_KEPT_SECONDS = 7 * 86400


async def sweep(home: Home) -> None:
    for path in home.state.glob(f"{WORKTREES}/*/[!.]*"):
        with _lock(path) as is_abandoned:
            if is_abandoned:
                await remove_worktree(home, path)
    for path in home.state.glob(f"{COMMITS}/[!.]*"):
        with _lock(path) as is_free, suppress(FileNotFoundError):
            if is_free and time.time() - path.stat().st_mtime > _COMMITS_KEPT_SECONDS:
                _remove(path)


async def remove_worktree(home: Home, path: Path) -> None:
    project = checkout_folder(home, path)
    await end_jobs(project)
    _remove(project)
    _remove(path)


async def end_jobs(project: Path) -> None:
    for job in list_jobs(project / "jobs"):
        await job.kill()


@asynccontextmanager
async def locked(folder: Path) -> AsyncIterator[None]:
    """Hold a lock until the block ends, or the process dies."""
    make_private_folder(folder.parent)
    while True:
        with _lock(folder) as is_ours:
            if is_ours:
                yield
                return
        await asyncio.sleep(_LOCK_POLL_SECONDS)


@contextmanager
def _lock(folder: Path) -> Iterator[bool]:
    path = folder.with_name(f".{folder.name}.lock")
    with path.open("wb") as file:
        # A file that its last holder has removed locks nothing.
        is_ours = try_lock(file) and os.fstat(file.fileno()).st_nlink > 0
        try:
            yield is_ours
        finally:
            if is_ours:
                path.unlink()


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # Some build tools make folders read-only.
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                with suppress(OSError):
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
