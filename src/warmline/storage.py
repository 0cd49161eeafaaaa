"""What every store needs: private files, a lock, and a check of the format's version."""

import fcntl
import os
from pathlib import Path
from typing import IO

from warmline.errors import InputError


def make_private_folder(folder: Path) -> None:
    """Like `mkdir -p`, but every folder that it creates is the user's alone."""
    for missing in reversed([up for up in (folder, *folder.parents) if not up.exists()]):
        missing.mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, content: bytes) -> None:
    """Replace a file atomically with one that only the user can read."""
    make_private_folder(path.parent)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def try_lock(file: IO[bytes]) -> bool:
    """Lock an open file, unless another process has. The lock ends when the file is closed."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def check_format(what: object, found: int, known: int) -> None:
    """Refuse a store whose format is newer than the one that this release writes."""
    if found > known:
        raise InputError(
            f"{what} has format {found}, from a newer Warmline. Upgrade Warmline to use it."
        )
