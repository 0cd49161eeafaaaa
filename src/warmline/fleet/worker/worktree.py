"""A task's own checkout, on the worker's machine.

It is a repository of its own that borrows the objects of the source. A linked worktree would share
the user's branches, stash and settings with every task.
"""

import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from warmline.config.places import Home
from warmline.fleet.messages import Order, Work
from warmline.fleet.worker.cleanup import COMMITS, WORKTREES, locked, remove_worktree, sweep
from warmline.fleet.worker.staging import tree_of_files
from warmline.git import git, git_bytes, pinned_to, without_location
from warmline.session.store import checkout_folder
from warmline.storage import make_private_folder
from warmline.text import one_line
from warmline.untrusted import RefusedFileError, read_untrusted

# The index of a few million files.
_MOST_BYTES = 500_000_000


class Worktree:
    def __init__(self, order: Order, environ: Mapping[str, str]) -> None:
        self._home = Home.find(environ)
        self._order = order
        self._commit = order.source.commit
        self._environ = without_location(environ)
        self._last: tuple[str, str] | None = None
        self.path = self._home.state / WORKTREES / order.fleet / order.key
        self.project_folder = checkout_folder(self._home, self.path)
        """Where the agent keeps its logs, jobs and indexes."""
        self._pinned = self._environ | pinned_to(self.path)

    @asynccontextmanager
    async def made(
        self, work: Work | None, fetch_commit: Callable[[], Awaitable[bytes]]
    ) -> AsyncIterator[None]:
        await sweep(self._home)
        # The worker of an earlier attempt may still be clearing up, or have died before it could.
        async with locked(self.path):
            await remove_worktree(self._home, self.path)
            try:
                await self._init(self.path, f"--initial-branch={self._order.branch}")
                await self._borrow(await self._source_folder(fetch_commit))
                await self._restore(work or Work(self._commit, self._commit, b""))
                if work:
                    # So that the same files stay the same commit, which a branch may already have.
                    self._last = work.head, await self._git("rev-parse", f"{work.tip}^{{tree}}")
                yield
            finally:
                await remove_worktree(self._home, self.path)

    async def snapshot(self) -> Work | None:
        """None if nothing has changed since the last. The task's own index is left alone."""
        # Where no command can put a link to another file in its place.
        index = self.project_folder / "snapshot-index"
        own_index = self.path / ".git" / "index"
        if content := _read_git_file(self.path, ".git/index"):
            index.write_bytes(content)
            # Git compares each file's time with the index's.
            shutil.copystat(own_index, index)
        tree = await tree_of_files(self.path, self._pinned | {"GIT_INDEX_FILE": str(index)})
        # An orphan branch has no commit yet.
        head = (
            await self._git("rev-parse", "--verify", "--quiet", "HEAD", ok_codes=(0, 1))
            or self._commit
        )
        if (head, tree) == self._last:
            return None
        committed = await self._git("rev-parse", f"{head}^{{tree}}")
        tip = head if tree == committed else await self._commit_tree(tree, head)
        wanted = f"{tip}\n^{self._commit}\n".encode()
        packing = ("pack-objects", "--quiet", "--revs", "--stdout")
        pack = b""
        if tip != self._commit:
            pack = await git_bytes(self.path, self._pinned, *packing, stdin=wanted)
        self._last = head, tree
        return Work(head, tip, pack)

    async def _commit_tree(self, tree: str, parent: str) -> str:
        task = self._order.task
        message = f"{one_line(task.prompt, 72)}\n\nTask: {task.id}\n" if task else "Briefing\n"
        return await self._git("commit-tree", tree, "-p", parent, stdin=message.encode())

    async def _init(self, folder: Path, *options: str) -> None:
        make_private_folder(folder)
        hashes = "--object-format=" + ("sha256" if len(self._commit) == 64 else "sha1")
        await git(folder, self._environ, "init", "--quiet", "--template=", hashes, *options)

    async def _source_folder(self, fetch_commit: Callable[[], Awaitable[bytes]]) -> Path:
        """A git folder that holds the commit. One machine fetches it once."""
        if self._order.source.git_folder:
            return Path(self._order.source.git_folder)
        folder = self._home.state / COMMITS / self._commit
        async with locked(folder):
            if not (folder / "shallow").exists():
                await self._init(folder, "--bare")
                environ = self._environ | {"GIT_DIR": str(folder)}
                await git(folder, environ, "index-pack", "--stdin", stdin=await fetch_commit())
                (folder / "shallow").write_text(f"{self._commit}\n")
            os.utime(folder)
        return folder

    async def _borrow(self, source: Path) -> None:
        own = self.path / ".git"
        (own / "objects/info/alternates").write_bytes(os.fsencode(source / "objects") + b"\n")
        for name in ("shallow", "info/exclude"):
            if content := _read_git_file(source, name):
                (own / name).parent.mkdir(exist_ok=True)
                (own / name).write_bytes(content)

    async def _restore(self, work: Work) -> None:
        if work.pack:
            await self._git("unpack-objects", "-q", stdin=work.pack)
        await self._git("reset", "--quiet", "--hard", work.tip)
        if work.head != work.tip:
            await self._git("reset", "--quiet", work.head)

    async def _git(
        self, *arguments: str, stdin: bytes = b"", ok_codes: tuple[int, ...] = (0,)
    ) -> str:
        return (
            await git(self.path, self._pinned, *arguments, stdin=stdin, ok_codes=ok_codes)
        ).strip()


def _read_git_file(folder: Path, name: str) -> bytes | None:
    """None, too, where a command has put a pipe or a link to elsewhere in its place."""
    try:
        return read_untrusted(folder / name, inside=folder, limit=_MOST_BYTES)
    except RefusedFileError:
        return None
