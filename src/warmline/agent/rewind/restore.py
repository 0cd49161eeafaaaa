"""Carries out a rewind of files. Whatever it removes or replaces is first copied aside."""

import asyncio
import errno
import os
import shutil
import time
from pathlib import Path

from msgspec import Struct

from warmline.agent.rewind.plan import FileRewind, by_reason, is_folder
from warmline.agent.rewind.snapshots import Entry, Snapshots
from warmline.agent.rewind.survey import folders_above, stamp_of
from warmline.storage import make_private_folder
from warmline.text import plural


class Restored(Struct, frozen=True):
    files: list[str]
    not_restored: dict[str, str]
    """With the reason for each."""
    kept_in: Path | None
    """The folder of the versions that were removed or replaced."""

    @property
    def summary(self) -> str:
        return f"restored {plural(len(self.files), 'file')}"

    @property
    def warnings(self) -> list[str]:
        return [f"Not restored. {line}" for line in by_reason(self.not_restored)]


async def restore(snapshots: Snapshots, plan: FileRewind) -> Restored:
    entries = filter(None, plan.targets.values())
    contents = await snapshots.contents(entry.blob for entry in entries if entry.blob)
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    restorer = _Restorer(snapshots.root, snapshots.store.with_name("rewound") / name, contents)
    return await asyncio.to_thread(restorer.carry_out, plan)


class _Restorer:
    def __init__(self, root: Path, aside: Path, contents: dict[str, bytes]) -> None:
        self._root, self._aside, self._contents = root, aside, contents
        self._files: set[str] = set()

    def carry_out(self, plan: FileRewind) -> Restored:
        # The user may have saved a file while the question was open.
        failed = {
            path: "Changed just now"
            for path in plan.targets
            if stamp_of(self._root / path) != plan.stamps[path] and not is_folder(self._root / path)
        }
        paths = sorted(plan.targets)
        # Inner paths are cleared first and put back last, and only then may a folder be locked.
        stages = (self._clear, paths[::-1]), (self._put_back, paths), (self._set_mode, paths[::-1])
        for stage, order in stages:
            for path in (path for path in order if path not in failed):
                try:
                    stage(path, plan.targets[path])
                except OSError as error:
                    failed[path] = error.strerror or str(error)
        kept_in = self._aside if self._aside.exists() else None
        return Restored(sorted(self._files - failed.keys()), plan.not_restored | failed, kept_in)

    def _clear(self, path: str, entry: Entry | None) -> None:
        file = self._root / path
        if not (self._is_reachable(path) and os.path.lexists(file)):
            return
        if not is_folder(file):
            make_private_folder((self._aside / path).parent)
            shutil.copy2(file, self._aside / path, follow_symlinks=False)
            self._files.add(path)
            if entry is None or entry.kind == "folder":
                file.unlink()
        elif (entry is None or entry.kind != "folder") and not any(file.iterdir()):
            file.rmdir()

    def _put_back(self, path: str, entry: Entry | None) -> None:
        if entry is None:
            return
        file = self._root / path
        if not self._is_reachable(path) or (entry.kind != "folder" and is_folder(file)):
            raise OSError(errno.EEXIST, "Other files are in the way")
        (file if entry.kind == "folder" else file.parent).mkdir(parents=True, exist_ok=True)
        if entry.kind == "folder":
            return
        # Through a new file, so that nothing is written to the target of a link.
        draft = file.with_name(f".warmline-{os.urandom(4).hex()}")
        try:
            if entry.kind == "link":
                draft.symlink_to(os.fsdecode(self._contents[entry.blob]))
            else:
                draft.touch(0o600, exist_ok=False)
                draft.write_bytes(self._contents[entry.blob])
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
        self._files.add(path)

    def _set_mode(self, path: str, entry: Entry | None) -> None:
        if entry and entry.kind != "link":
            (self._root / path).chmod(entry.mode)

    def _is_reachable(self, path: str) -> bool:
        """False if a link or a file stands in place of one of the path's folders."""
        above = (self._root / up for up in folders_above(path))
        return all(is_folder(up) or not os.path.lexists(up) for up in above)
