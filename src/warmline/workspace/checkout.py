"""The files of a workspace, as committed and as they are now. Names are relative to it."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from warmline.config.places import repository_root
from warmline.errors import WarmlineError
from warmline.git import git_sync
from warmline.storage import make_private_folder
from warmline.untrusted import RefusedFileError, find_program, read_untrusted
from warmline.workspace.context import WorkspaceContext

# Larger files are data, or generated.
LARGEST_SOURCE = 500_000
# Several times the Linux kernel. Past these, the workspace is more likely a home folder.
_MOST_FILES = 300_000
_GIT_SECONDS = 60
_BLOBS_AT_ONCE = 200


class Checkout:
    """Lists and reads files through git, leaving out those that a permission rule hides."""

    def __init__(self, context: WorkspaceContext) -> None:
        if not find_program("git", context.environ, context.workspace):
            raise WarmlineError("git is not installed, and is needed to list the files.")
        self._context = context
        self.folder = context.workspace

    def head(self) -> str:
        """The commit's id, or "" where there is none."""
        return self._git("rev-parse", "--quiet", "--verify", "HEAD^{commit}").decode().strip()

    def committed(self, commit: str) -> dict[str, str]:
        """Each name, with its blob's id. A link or a submodule has "" for one."""
        blobs = {}
        for record in self._records("ls-tree", "-r", "-z", commit) if commit else ():
            details, name = record.split("\t", 1)
            mode, _, blob = details.split()
            blobs[name] = blob if mode.startswith("100") else ""
        return {name: blobs[name] for name in self._allowed(blobs)}

    def present(self) -> list[str]:
        """The files that exist now, except untracked ones that git ignores."""
        listed = self._records("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = {name.rstrip("/") for name in listed}
        return self._allowed(name for name in names if os.path.lexists(f"{self.folder}/{name}"))

    def sources(self) -> dict[str, str]:
        """The regular files that may be indexed, each with a stamp that changes when it does."""
        ignored = self._records("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        names = sorted(set(self.present()).difference(ignored))
        # Git still lists a tracked file after its folder was replaced by a link.
        folders = {str(self.folder / folder) for folder in folders_of(names)}
        linked = tuple(f"{folder}/" for folder in folders if Path(folder).is_symlink())
        stamps = {}
        for name in names:
            path = f"{self.folder}/{name}"
            found = status(path)
            if found and stat.S_ISREG(found.st_mode) and not path.startswith(linked):
                stamps[name] = f"{found.st_ino} {found.st_size} {found.st_ctime_ns}"
        return stamps

    def read(self, name: str) -> bytes:
        """A file's content, or nothing if it is too large, unreadable or gone."""
        try:
            content = read_untrusted(self.folder / name, inside=self.folder, limit=LARGEST_SOURCE)
        except RefusedFileError:
            return b""
        return content or b""

    def blobs(self, ids: Sequence[str]) -> Iterator[bytes]:
        """Their contents, in order. Empty for one that is too large or missing."""
        for start in range(0, len(ids), _BLOBS_AT_ONCE):
            asked = "\n".join(ids[start : start + _BLOBS_AT_ONCE]).encode()
            output, offset = self._git("cat-file", "--batch", stdin=asked), 0
            while offset < len(output):
                body = output.index(b"\n", offset) + 1
                last_word = output[offset:body].split()[-1]
                size = int(last_word) if last_word.isdigit() else -1
                yield output[body : body + size] if size <= LARGEST_SOURCE else b""
                offset = body + size + 1

    def not_ignored(self, names: Iterable[str]) -> set[str]:
        # Without ./ a leading colon would be read as pathspec magic.
        asked = {f"./{name}": name for name in names}
        stdin = b"".join(os.fsencode(name) + b"\0" for name in asked)
        ignored = self._records("check-ignore", "-z", "--stdin", stdin=stdin) if asked else []
        return {asked[name] for name in asked.keys() - ignored}

    def _allowed(self, names: Iterable[str]) -> list[str]:
        ordered = sorted(names)
        if len(ordered) > _MOST_FILES:
            raise WarmlineError(f"The workspace has over {_MOST_FILES:,} files. Use a subfolder.")
        return [name for name in ordered if self._context.may_read(self.folder / name)]

    def _records(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        return os.fsdecode(self._git(*arguments, stdin=stdin)).split("\0")[:-1]

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        environ = {**self._context.environ, **self._location}
        try:
            # Exit code 1 only says that nothing was found.
            return git_sync(
                self.folder, environ, *arguments, stdin=stdin, ok_codes=(0, 1), seconds=_GIT_SECONDS
            )
        except WarmlineError as error:
            cause = str(error).rstrip(".")
            raise WarmlineError(f"git cannot list the files ({cause}).") from error

    @cached_property
    def _location(self) -> dict[str, str]:
        """Outside a repository an empty one stands in, so that .gitignore files still count."""
        if (repository_root(self.folder) / ".git").exists():
            return {}
        stand_in = self._context.index_folder / "empty.git"
        if not (stand_in / "HEAD").exists():
            make_private_folder(stand_in)
            git_sync(stand_in, self._context.environ, "init", "--quiet", "--bare", "--template=")
        return {"GIT_DIR": str(stand_in), "GIT_WORK_TREE": str(self.folder)}


def folders_of(names: Iterable[str]) -> set[str]:
    """Every folder above these files, each ending in a slash, and "" for the top."""
    folders = {""}
    for name in names:
        while (name := name.rpartition("/")[0]) and f"{name}/" not in folders:
            folders.add(f"{name}/")
    return folders


def status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None
