"""Reads files and finds programs in places where a repository or a command can plant things.

Warmline itself runs outside the sandbox, so every file that it reads from a repository, and every
program that it starts for itself, goes through here.
"""

import os
import shutil
import stat
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from warmline.errors import InputError

# Far above any settings, instruction or skill file.
MOST_BYTES = 1_000_000
_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/usr/local/bin")


class RefusedFileError(InputError):
    """A file that exists, and may not or cannot be read. The message names it and the cause."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} {reason}.")
        self.reason = reason


def read_untrusted(
    path: Path,
    *,
    inside: Path | None = None,
    may_read: Callable[[Path], bool] | None = None,
    limit: int = MOST_BYTES,
    cut: bool = False,
) -> bytes | None:
    """A regular file's content, or None if there is no such file. Never blocks.

    Raises `RefusedFileError` for a folder, device or pipe, for a link that leaves `inside`, for a
    file that `may_read` denies under either of its names, and for one over `limit` bytes. With
    `cut`, a longer file gives its first `limit` bytes instead.
    """
    try:
        real = _real(path)
        # Before opening, since to open some devices is already to use them.
        found = real.stat()
        if inside and not real.is_relative_to(os.path.realpath(inside)):
            raise RefusedFileError(path, f"leads outside {inside}")
        if may_read and not (may_read(real) and may_read(path)):
            raise RefusedFileError(path, "is kept from being read by a permission rule")
        if not stat.S_ISREG(found.st_mode):
            raise RefusedFileError(path, "is not a regular file")
        with os.fdopen(os.open(real, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            # A running command can put a link in a folder's place between the check and the use.
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode) or real.resolve() != real:
                raise RefusedFileError(path, "was replaced while it was being read")
            content = file.read(limit + 1)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        raise RefusedFileError(path, f"cannot be read: {error.strerror}") from error
    if len(content) > limit and not cut:
        raise RefusedFileError(path, f"is over {limit:,} bytes")
    return content[:limit]


def trusted_path(environ: Mapping[str, str], workspace: Path) -> str:
    """`PATH` without the folders that commands install into, such as an active `.venv/bin`.

    The sandbox keeps the folders that remain read-only.
    """
    home = Path(environ.get("HOME") or "/")
    # The user's own checkout, where Warmline works in a copy of it or searches elsewhere.
    started_in = []
    with suppress(FileNotFoundError):
        started_in = [] if home.is_relative_to(Path.cwd()) else [Path.cwd()]
    # Every checkout above counts, since a command can make a subfolder look like the top.
    above = {up for folder in (workspace, *started_in) for up in folder.parents if up != home}
    checkouts = [*started_in, *(up for up in above if (up / ".git").exists())]
    caches = [home / ".npm", home / ".cache", home / (environ.get("XDG_CACHE_HOME") or ".cache")]
    planted = {_real(folder) for folder in (workspace, *checkouts, *caches)}

    def is_trusted(folder: str) -> bool:
        if folder in _SYSTEM_FOLDERS:
            return True
        path = Path(folder)
        return path.is_absolute() and all(
            planted.isdisjoint((name, *name.parents)) for name in {path, _real(path)}
        )

    folders = filter(is_trusted, environ.get("PATH", os.defpath).split(os.pathsep))
    # An empty PATH would mean the current folder.
    return os.pathsep.join(folders) or os.devnull


def find_program(name: str, environ: Mapping[str, str], workspace: Path) -> str | None:
    """The path of a program that no sandboxed command can have put there."""
    return shutil.which(name, path=trusted_path(environ, workspace))


def follows_planted_link(path: Path, writable: Sequence[Path]) -> bool:
    """Whether a link that lies in one of the `writable` folders takes a path out of that folder."""
    holders = [_real(each.parent) for each in (path, *path.parents) if each.is_symlink()]
    return any(
        holder.is_relative_to(folder) and not _real(path).is_relative_to(folder)
        for holder in holders
        for folder in map(_real, writable)
    )


def _real(path: Path) -> Path:
    """`Path.resolve` raises on a loop of links."""
    return Path(os.path.realpath(path))
