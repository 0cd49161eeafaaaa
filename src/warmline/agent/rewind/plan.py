"""Works out what a rewind would do to files, and which of them may be the only copy."""

import asyncio
import os
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from hashlib import sha1
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from warmline.agent.rewind.snapshots import Entry, Snapshots, TreeState
from warmline.agent.rewind.survey import LARGEST_TRACKED, Manifest, folders_above, stamp_of
from warmline.session.events import LoggedEvent, Snapshot, ToolFinished, ToolStarted
from warmline.text import some_of
from warmline.tools.paths import shown
from warmline.tools.traits import traits_of
from warmline.wire.prompt import digest

_USER_EDITED = "You also edited"
_CHANGED_SINCE = "Changed after the last edit, by you or a hook"
_MOVED = "Moved here, maybe as the only copy"
_ORIGINAL_GONE = "May hold what is left of files that cannot be restored"
_NOT_STORED = "Ignored or too large, so in no snapshot"
_IN_THE_WAY = "Other files are in the way"
_COMMITS = "Commits and branches are not rewound"
_STAGED = "What was staged stays staged, so see git status before you commit"
# Their programs keep these up to date, so what a snapshot left out of them is no loss.
_CACHES = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
# In seconds. A file's time comes from a coarse clock, and can be a tick behind.
_CLOCK_SLACK = 0.05


class FileRewind(Struct, frozen=True):
    """Only paths that changed while the agent was at work. All others are left as they are."""

    targets: dict[str, Entry | None]
    """What each path goes back to. None removes it."""
    stamps: dict[str, str | None]
    """Of those paths when the plan was made."""
    at_risk: dict[str, str]
    """Those whose present content may exist nowhere else, and why. Ask before they are undone."""
    not_restored: dict[str, str]
    """Changes that cannot be undone, and why."""

    def sparing(self) -> "FileRewind":
        """The same rewind, without the files that are at risk."""
        targets = {path: entry for path, entry in self.targets.items() if path not in self.at_risk}
        return replace(self, targets=targets, at_risk={})


def by_reason(reasons: Mapping[str, str]) -> list[str]:
    """One line for each reason, with its paths."""
    return [
        f"{reason}: {some_of(sorted(path for path in reasons if reasons[path] == reason), 12)}"
        for reason in dict.fromkeys(reasons.values())
    ]


async def plan_rewind(snapshots: Snapshots, undone: Sequence[LoggedEvent]) -> FileRewind | None:
    """None if the first of the turns has no snapshot."""
    marks = [i for i, event in enumerate(undone) if isinstance(event, Snapshot) and event.tree]
    if marks[:1] != [0]:
        return None
    taken = [event for event in undone if isinstance(event, Snapshot) and event.tree]
    planner = _Planner(snapshots.root, await snapshots.read(taken[0].tree))
    taken.append(Snapshot(await snapshots.take(), before_turn=True))
    for number, (start, end) in enumerate(zip(marks, [*marks[1:], len(undone)], strict=True)):
        earlier, later = taken[number : number + 2]
        state = planner.now if later.tree == earlier.tree else await snapshots.read(later.tree)
        await asyncio.to_thread(planner.add, earlier, undone[start + 1 : end], later, state)
    return await asyncio.to_thread(planner.plan)


class _Planner:
    """Is told of each span between two snapshots, and so learns who changed what."""

    def __init__(self, root: Path, target: TreeState) -> None:
        self._root = root
        self._target = self.now = target
        self._by_agent: dict[str, float] = {}
        """When the latest turn that changed each path began."""
        self._by_user: set[str] = set()
        self._edited: dict[str, str] = {}
        """The digests that `edit` and `write` left, where no program has run on the file since."""
        self._not_restored: dict[str, str] = {}
        self._gone: set[str] = set()
        """The stamps of unstored files that a turn removed or shortened. A move keeps a stamp."""
        self._lost_original = not target.manifest.format

    def add(
        self, earlier: Snapshot, events: Sequence[LoggedEvent], later: Snapshot, state: TreeState
    ) -> None:
        before, self.now = self.now, state
        changed = {
            path
            for path in before.differences(state)
            if path in before.entries
            or path in state.entries
            or _CACHES.isdisjoint(path.split("/"))
        }
        finished = (event for event in events if isinstance(event, ToolFinished) and event.diff)
        views = (view for event in finished for view in event.views)
        written = {shown(Path(view.path), self._root): view.digest for view in views}
        tools = [traits_of(event.name) for event in events if isinstance(event, ToolStarted)]
        ran_programs = any(not tool.read_only and tool.kind != "edit" for tool in tools)
        folders = {folder for path in written for folder in folders_above(path)}
        by_agent = changed if ran_programs else changed & {*written, *folders}
        for path in by_agent:
            self._note_loss(path, before)
        self._by_agent |= dict.fromkeys([*by_agent, *written], earlier.at)
        self._edited = {path: left for path, left in self._edited.items() if path not in by_agent}
        self._edited |= {} if ran_programs else written
        # After a crash a turn has no closing snapshot, and the changes could be anyone's.
        is_one_turn = earlier.before_turn and not later.before_turn
        self._by_user |= changed - by_agent if is_one_turn else changed
        # With `auto_commit`, an edit makes a commit too.
        if ran_programs or written:
            self._note_git_changes(before.manifest, state.manifest)

    def plan(self) -> FileRewind:
        targets = dict(self._targets())
        for path in [
            path for path, entry in targets.items() if self._blocked(path, entry, targets)
        ]:
            del targets[path]
            self._not_restored[path] = _IN_THE_WAY
            self._lost_original = True
        present = {stamp_of(self._root / path) for path in self._by_agent}
        self._lost_original |= not self._gone <= present
        risks: dict[str, str] = {}
        # A file that is spared may keep another from coming back, whose copies then matter too.
        while more := self._risks(targets.keys() - risks.keys(), spared=risks.keys()):
            risks |= more
        stamps = {path: stamp_of(self._root / path) for path in targets}
        return FileRewind(targets, stamps, risks, self._not_restored)

    def _risks(self, paths: Set[str], spared: Set[str]) -> dict[str, str]:
        held_back = {*spared, *(up for path in spared for up in folders_above(path))}
        held_back |= self._by_user | self._not_restored.keys()
        returns: dict[str, bool] = {}
        for path, entry in self._target.entries.items():
            is_free = path not in held_back and spared.isdisjoint(folders_above(path))
            returns[entry.blob] = is_free or returns.get(entry.blob, False)
        return {path: reason for path in sorted(paths) if (reason := self._risk(path, returns))}

    def _note_git_changes(self, before: Manifest, after: Manifest) -> None:
        for folder, staged in before.staged.items():
            if after.staged.get(folder, staged) != staged:
                self._not_restored.setdefault(f"{folder}.git", _STAGED)
        for folder, head in before.heads.items():
            if after.heads.get(folder, head) != head:
                self._not_restored[f"{folder}.git"] = _COMMITS

    def _note_loss(self, path: str, before: TreeState) -> None:
        """Note if a turn removed or shortened a file that the rewind will not bring back."""
        if earlier := before.manifest.skipped.get(path):
            stamp = stamp_of(self._root / path)
            if stamp is None or int(stamp.split()[0]) < int(earlier.split()[0]):
                self._gone.add(earlier)
        elif path in self._by_user and path in before.entries and path not in self.now.entries:
            self._lost_original = True

    def _targets(self) -> Iterator[tuple[str, Entry | None]]:
        for path, began in self._by_agent.items():
            wanted, found = self._target.entries.get(path), self.now.entries.get(path)
            if wanted is None and (found is None or self._target.skips(path)):
                if self._differs_unstored(path, began):
                    self._not_restored[self._outermost_unstored(path)] = _NOT_STORED
            elif wanted != (found or self._unstored_entry(path)):
                yield path, wanted

    def _differs_unstored(self, path: str, began: float) -> bool:
        stamp = stamp_of(self._root / path)
        if earlier := self._target.manifest.skipped.get(path):
            return stamp is None if path.endswith(".git") else stamp != earlier
        if self._target.skips(path):
            return not self._is_older(path, began)
        return stamp is not None

    def _outermost_unstored(self, path: str) -> str:
        """So that a folder such as `build/` is named once, and not each file in it."""
        stored = (self._target.entries, self.now.entries)
        outer = (up for up in folders_above(path) if not any(up in each for each in stored))
        return next((f"{up}/" for up in outer), path) if path[0] != "/" else path

    def _unstored_entry(self, path: str) -> Entry | None:
        """What a snapshot would hold of a file that is now ignored."""
        if (content := self._content(path)) is None:
            return None
        blob = sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
        return Entry("file", (self._root / path).stat().st_mode & 0o7777, blob)

    def _blocked(self, path: str, entry: Entry | None, targets: Mapping[str, Entry | None]) -> bool:
        """Whether something that is to stay lies where the path, or one of its folders, goes."""
        if entry is None:
            return False
        for up in folders_above(path):
            if not is_folder(self._root / up):
                return os.path.lexists(self._root / up) and up not in targets
        if entry.kind == "folder" or not is_folder(self._root / path):
            return False
        return any(
            str(inner.relative_to(self._root)) not in targets
            for inner in (self._root / path).rglob("*")
        )

    def _risk(self, path: str, returns: Mapping[str, bool]) -> str | None:
        """`returns` says of each blob from before the turns whether it will be in its place."""
        found = self.now.entries.get(path)
        if found is None:
            file = self._root / path
            is_there = os.path.lexists(file) and os.path.realpath(file.parent) == str(file.parent)
            return _NOT_STORED if is_there and not is_folder(file) else None
        if found.kind == "folder":
            return None
        if path in self._by_user:
            return _USER_EDITED
        if (left := self._edited.get(path)) and left != digest(self._content(path) or b""):
            return _CHANGED_SINCE
        if stamp_of(self._root / path) in self._gone:
            return _MOVED
        if found.blob in returns:
            return None if returns[found.blob] else _ORIGINAL_GONE
        if self._is_older(path, self._by_agent[path]):
            return _MOVED
        # Even what `write` made may be a copy of what the model read, and then deleted.
        return _ORIGINAL_GONE if self._lost_original else None

    def _is_older(self, path: str, began: float) -> bool:
        with suppress(OSError):
            return (self._root / path).lstat().st_mtime < began - _CLOCK_SLACK
        return False

    def _content(self, path: str) -> bytes | None:
        file = self._root / path
        with suppress(OSError, RuntimeError):
            if file.resolve() == file and file.is_file() and file.stat().st_size <= LARGEST_TRACKED:
                return file.read_bytes()
        return None


def is_folder(path: Path) -> bool:
    """A link to a folder is not one."""
    return not path.is_symlink() and path.is_dir()
