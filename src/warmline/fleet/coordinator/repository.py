"""The user's repository. A fleet adds objects and branches to it, and changes nothing else."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from warmline.config.places import git_folders, repository_root
from warmline.errors import InputError, WarmlineError
from warmline.fleet.messages import Source, Work
from warmline.git import git, git_bytes, pinned_to, without_location
from warmline.untrusted import follows_planted_link


class Repository:
    def __init__(self, folder: Path, environ: Mapping[str, str]) -> None:
        self.root = repository_root(folder.resolve())
        if not (folders := git_folders(self.root)):
            raise InputError(f"A fleet works on a git repository, and {folder} is not in one.")
        self._environ = without_location(environ) | pinned_to(self.root, folders)
        self._shared = folders[-1]

    async def head(self) -> str:
        if commit := await self._git(
            "rev-parse", "--verify", "--quiet", "HEAD^{commit}", ok_codes=(0, 1)
        ):
            return commit
        raise InputError("This repository has no commit yet, and tasks start from one.")

    async def has_changes(self) -> bool:
        return bool(await self._git("status", "--porcelain", "--untracked-files=no"))

    async def source(self, commit: str, *, local: bool) -> Source:
        name, email = "Warmline", "warmline@localhost"
        with suppress(WarmlineError):
            name, email, _ = re.split(" ?[<>]", await self._git("var", "GIT_AUTHOR_IDENT"))
        identity: dict[str, str] = {}
        for person in ("AUTHOR", "COMMITTER"):
            identity |= {f"GIT_{person}_NAME": name, f"GIT_{person}_EMAIL": email}
        if not local:
            return Source(commit, identity)
        return Source(commit, identity, str(self.root), str(git_folders(self.root)[-1].resolve()))

    async def unused_branches(self, name: str) -> str:
        """A start for the names of a new fleet's branches, which no branch has yet."""
        listed = await self._git("for-each-ref", "--format=%(refname:strip=2)", "refs/heads")
        branches = listed.lower().split()
        # Git cannot hold a branch and a folder of branches under one name.
        start = f"warmline-{name}" if "warmline" in branches else f"warmline/{name}"
        candidates = (start if number == 1 else f"{start}-{number}" for number in count(1))
        return next(
            f"{each}/"
            for each in candidates
            if not any(f"{branch}/".startswith(f"{each.lower()}/") for branch in branches)
        )

    async def pack(self, commit: str) -> bytes:
        """The commit and its files, without its history."""
        listing = ("rev-list", "--objects", "--no-walk", commit)
        objects = await git_bytes(self.root, self._environ, *listing)
        return await git_bytes(
            self.root, self._environ, "pack-objects", "--quiet", "--stdout", stdin=objects
        )

    async def add_branch(self, branch: str, work: Work) -> None:
        """A branch that exists is never moved: it may hold the user's work, or be checked out."""
        reference = f"refs/heads/{branch}"
        tip = await self._git("rev-parse", "--verify", "--quiet", reference, ok_codes=(0, 1))
        if tip == work.tip:
            return
        if tip:
            raise WarmlineError(f"The branch {branch} exists already. Rename or delete it.")
        for path in (self._shared / reference, self._shared / "logs" / reference):
            if follows_planted_link(path, [self._shared / "refs", self._shared / "logs"]):
                raise WarmlineError(f"{path} is a link, or lies behind one. Remove the link.")
        if work.pack:
            # Strict, since a model could have made a tree that is unsafe to check out.
            await self._git("unpack-objects", "-q", "--strict", stdin=work.pack)
        await self._git("update-ref", reference, work.tip, "")

    async def _git(
        self, *arguments: str, stdin: bytes = b"", ok_codes: tuple[int, ...] = (0,)
    ) -> str:
        return (
            await git(self.root, self._environ, *arguments, stdin=stdin, ok_codes=ok_codes)
        ).strip()
