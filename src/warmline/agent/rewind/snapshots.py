"""Snapshots of the working tree, in a git folder of Warmline's own.

A snapshot is a commit whose message is its manifest. The user's index, branches and stash are
never involved, and git is told each file by name, so that it enters no inner repository.
"""

import asyncio
import json
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from warmline.agent.rewind import survey
from warmline.agent.rewind.survey import Manifest, folders_above
from warmline.errors import WarmlineError
from warmline.git import git_bytes, with_settings
from warmline.storage import check_format, make_private_folder, write_private
from warmline.text import file_size, some_of

_SECONDS = 300
# Files are kept as they are on disk, whatever the repository says about line ends and filters.
_VERBATIM = b"* -text -filter -ident -working-tree-encoding\n"
_SIGNATURE = "Warmline <> 0 +0000"
_TOO_LARGE = (
    f"Too large for snapshots, so /rewind will not restore: {{}}. The limits are "
    f"{file_size(survey.LARGEST_UNTRACKED)} for an untracked file, "
    f"{file_size(survey.ALL_UNTRACKED)} for all of them, and "
    f"{file_size(survey.LARGEST_TRACKED)} for a tracked one."
)


class PrunedError(WarmlineError):
    pass


class Entry(NamedTuple):
    kind: Literal["file", "link", "folder"]
    mode: int = 0
    blob: str = ""


class TreeState(Struct, frozen=True):
    """A snapshot, read back."""

    entries: dict[str, Entry]
    manifest: Manifest
    """Has format 0, and says nothing, for a snapshot of the first release."""

    def skips(self, path: str) -> bool:
        """Whether the path held, or may have held, a file that was not stored."""
        manifest = self.manifest
        return path in manifest.skipped or not {path, *folders_above(path)}.isdisjoint(
            manifest.unlisted
        )

    def differences(self, other: "TreeState") -> set[str]:
        stored = self.entries.items() ^ other.entries.items()
        skipped = self.manifest.skipped.items() ^ other.manifest.skipped.items()
        return {path for path, _ in (*stored, *skipped)}


class Snapshots:
    def __init__(
        self,
        root: Path,
        store: Path,
        environ: Mapping[str, str],
        warn: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.root = root
        self.store = store
        self._users_environ = environ
        self._warn = warn

    async def take(self) -> str:
        try:
            async with asyncio.timeout(_SECONDS):
                found = await survey.survey(self.root, self._users_environ)
                self._create_store()
                tree = await self._stored(found.files)
        except OSError as error:
            raise WarmlineError(error.strerror or f"it took over {_SECONDS} s.") from error
        if found.too_large:
            self._warn(_TOO_LARGE.format(some_of(found.too_large)))
        # Not msgspec's encoder, which refuses the names that are not UTF-8.
        message = json.dumps(msgspec.to_builtins(found.manifest), separators=(",", ":"))
        commit = f"tree {tree}\nauthor {_SIGNATURE}\ncommitter {_SIGNATURE}\n\n{message}\n"
        options = ("-w", "-t", "commit", "--stdin")
        return (await self._git("hash-object", *options, stdin=commit.encode())).decode().strip()

    async def read(self, snapshot: str) -> TreeState:
        kind, content = (await self._objects([snapshot]))[snapshot]
        manifest = Manifest(0)
        if kind == "commit":
            fields = json.loads(content.partition(b"\n\n")[2])
            check_format("A snapshot", fields["format"], survey.FORMAT)
            manifest = msgspec.convert(fields, Manifest)
        listing = await self._git("ls-tree", "-r", "-t", "-z", "--full-tree", snapshot)
        return await asyncio.to_thread(_state, os.fsdecode(listing), manifest)

    async def contents(self, blobs: Iterable[str]) -> dict[str, bytes]:
        return {blob: content for blob, (_, content) in (await self._objects(blobs)).items()}

    async def diff(self, before: str, after: str) -> str:
        await self._objects([before])
        options = ("--patch", "-r", "--no-color")
        return os.fsdecode(await self._git("diff-tree", *options, before, after))

    async def objects_of(self, snapshots: Iterable[str]) -> set[str]:
        """The ids of all that these snapshots need."""
        options = ("--objects", "--no-object-names", "--ignore-missing", "--stdin")
        listed = "".join(f"{snapshot}\n" for snapshot in snapshots).encode()
        return set((await self._git("rev-list", *options, stdin=listed)).decode().split())

    def _create_store(self) -> None:
        """Not with `git init`, which leaves a lock behind if it is killed."""
        if not (self.store / "info" / "attributes").exists():
            for name in ("objects", "refs"):
                make_private_folder(self.store / name)
            write_private(self.store / "HEAD", b"ref: refs/heads/main\n")
            write_private(self.store / "info" / "attributes", _VERBATIM)

    async def _stored(self, files: list[str]) -> str:
        """Work on a copy of the index, so that no lock can be left in the way of the next."""
        shared, own = self.store / "index", self.store / f"draft-{os.urandom(5).hex()}"
        try:
            with suppress(FileNotFoundError):
                shutil.copy2(shared, own)
            try:
                tree = await self._tree(files, own)
            except WarmlineError:
                # The index only saves time, and a crash or pruning may have spoiled it.
                own.unlink(missing_ok=True)
                tree = await self._tree(files, own)
            own.replace(shared)
            return tree
        finally:
            own.unlink(missing_ok=True)

    async def _tree(self, files: list[str], index: Path) -> str:
        names = [os.fsencode(name) for name in files]
        indexed = (await self._git("ls-files", "-z", index=index)).split(b"\0")[:-1]
        changes = {"--force-remove": set(indexed).difference(names), "--remove": names}
        for option, listed in changes.items():
            if listed:
                options = ("--add", "--replace", option, "-z", "--stdin")
                await self._git("update-index", *options, stdin=b"\0".join(listed), index=index)
        return (await self._git("write-tree", index=index)).decode().strip()

    async def _objects(self, ids: Iterable[str]) -> dict[str, tuple[str, bytes]]:
        wanted = list(dict.fromkeys(ids))
        gone = PrunedError("The snapshots of those turns were pruned.")
        if not self.store.exists():
            raise gone
        listed = "".join(f"{each}\n" for each in wanted).encode()
        output = await self._git("cat-file", "--batch", stdin=listed)
        found, start = {}, 0
        for each in wanted:
            end = output.index(b"\n", start) + 1
            _, kind, *size = output[start:end].decode().split()
            if not size:
                raise gone
            start = end + int(size[0]) + 1
            found[each] = kind, output[end : start - 1]
        return found

    async def _git(self, *arguments: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
        environ = {name: value for name, value in self._users_environ.items() if name[:4] != "GIT_"}
        environ |= {
            "GIT_DIR": str(self.store),
            "GIT_WORK_TREE": str(self.root),
            "GIT_INDEX_FILE": str(index or self.store / "index"),
            # Settings such as core.fileMode and core.ignoreStat would hide changes.
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        # Or git would pass over names such as `git~1`, which only Windows takes for `.git`.
        environ = with_settings(environ, {"core.protectNTFS": "false"})
        return await git_bytes(self.root, environ, *arguments, stdin=stdin)


def _state(listing: str, manifest: Manifest) -> TreeState:
    plain, executable, folder = manifest.usual_modes
    usual, modes = {"100644": plain, "100755": executable}, manifest.modes
    entries = {}
    for empty in manifest.empty_folders:
        for path in (*folders_above(empty), empty):
            entries[path] = Entry("folder", modes.get(path, folder))
    for line in listing.split("\0")[:-1]:
        details, _, path = line.partition("\t")
        mode, kind, blob = details.split()
        if kind == "tree":
            entries[path] = Entry("folder", modes.get(path, folder))
        elif kind == "commit":
            # The first release stored nothing of an inner repository.
            manifest.unlisted.append(path)
        elif mode in usual:
            entries[path] = Entry("file", modes.get(path, usual[mode]), blob)
        else:
            entries[path] = Entry("link", blob=blob)
    return TreeState(entries, manifest)
