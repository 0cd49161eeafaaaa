"""Snapshots of the working tree, in a git folder of Warmline's own.

The user's index, branches and stash are never involved. Ignored files are not kept.
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from warmline.git import git, linked_repositories
from warmline.storage import make_private_folder

# Files are kept as they are on disk, whatever the repository says about line ends and filters.
_VERBATIM = "* -text -filter -ident -working-tree-encoding\n"


class Snapshots:
    def __init__(self, root: Path, store: Path, session: str, environ: Mapping[str, str]) -> None:
        self.root = root
        self._store = store
        self._environ = {name: value for name, value in environ.items() if name[:4] != "GIT_"} | {
            "GIT_DIR": str(store),
            "GIT_WORK_TREE": str(root),
            "GIT_INDEX_FILE": str(store / f"index-{session}"),
        }

    async def take(self) -> str:
        if not (self._store / "info" / "attributes").exists():
            make_private_folder(self._store / "info")
            await self._git("init", "--quiet")
            (self._store / "info" / "attributes").write_text(_VERBATIM)
        # Git adds these back without entering them.
        if links := await linked_repositories(self.root, self._environ):
            await self._git("update-index", "--force-remove", "--", *links)
        # A nested repository with no commit, or an unreadable file, must not cost all the rest.
        await self._git("add", "--all", "--ignore-errors", ok_codes=(0, 1))
        return (await self._git("write-tree")).strip()

    async def changed(self, before: str, after: str, only: str = "") -> set[str]:
        """`only` is a git status letter, such as A for added."""
        options = ["--name-only", "-z", "-r", *([f"--diff-filter={only}"] if only else [])]
        return set(
            filter(None, (await self._git("diff-tree", *options, before, after)).split("\0"))
        )

    async def diff(self, before: str, after: str) -> str:
        return await self._git("diff-tree", "--patch", "-r", "--no-color", before, after)

    async def files(self, *options: str) -> set[str]:
        """Those of the latest snapshot."""
        return set((await self._git("ls-files", "--cached", "-z", *options)).split("\0"))

    async def restore(self, tree: str, now: str, paths: Collection[str]) -> None:
        added = (await self.changed(tree, now, "A")).intersection(paths)
        if kept := set(paths) - added:
            listed = os.fsencode("\0".join(kept))
            options = ["--pathspec-from-file=-", "--pathspec-file-nul"]
            await self._git("restore", f"--source={tree}", "--worktree", *options, stdin=listed)
        self._remove({path for path in added if Path(path).name == ".gitignore"})
        # What the restored rules ignore may have been there all along, and only looked new.
        self._remove(added - await self.files("--ignored", "--exclude-standard"))

    def _remove(self, paths: set[str]) -> None:
        for path in paths:
            if (file := self.root / path).is_file() or file.is_symlink():
                file.unlink()

    async def _git(
        self, *arguments: str, stdin: bytes = b"", ok_codes: tuple[int, ...] = (0,)
    ) -> str:
        return await git(self.root, self._environ, *arguments, stdin=stdin, ok_codes=ok_codes)
