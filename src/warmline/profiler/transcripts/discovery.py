"""Where agents keep their transcripts, and which files in a folder may be some."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from warmline.config.other_agents import UserFolders
from warmline.config.places import Home
from warmline.errors import InputError

_ENDINGS = (
    ".jsonl",
    ".ndjson",
    ".jsonl.zst",
    ".jsonl.zstd",
    ".jsonl.record",
    ".db",
    ".csv",
    ".tsv",
)
# Beside the stores, and large: git snapshots, tool output, and the text of each message.
_PASSED_OVER = {".git", "node_modules", "tool-results"}
_OPENCODE_PASSED_OVER = {"snapshot", "worktree", "bin", "log", "tool-output"}


def default_folders(environ: Mapping[str, str] = os.environ) -> list[Path]:
    """Whether they exist or not."""
    own = Home.find(environ).state / "projects"
    return list(dict.fromkeys([*UserFolders(environ).transcript_folders(), own]))


def nothing_found(paths: Sequence[Path], skipped: Iterable[Mapping[str, int]]) -> InputError:
    """`skipped` has each file's skipped records, by reason."""
    counts: Counter[str] = sum(map(Counter, skipped), Counter())
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())
    places = "".join(f"\n  {place}" for place in paths or default_folders())
    return InputError(
        f"Found no model calls. Looked in:{places}\n"
        + (f"Skipped: {reasons}.\n" if reasons else "")
        + "Name the folder that holds an agent's transcripts, a capture, or a usage table with the "
        "columns timestamp, model, prompt and output."
    )


def find_files(paths: Sequence[Path], warn: Callable[[str], None]) -> list[Path]:
    """Each once. A file that is named is taken whatever it is called. No paths: the defaults."""

    def on_error(error: OSError) -> None:
        warn(f"Cannot read {error.filename}: {error.strerror}")

    found: dict[Path, None] = {}
    for path in paths or filter(os.path.exists, default_folders()):
        if path.is_dir():
            found |= dict.fromkeys(_walk(path.resolve(), on_error))
        elif path.is_file():
            found[path.resolve()] = None
        elif path.exists():
            raise InputError(f"{path} is not a regular file. Save its content to one first.")
        else:
            raise InputError(f"There is no file or folder {path}.")
    return list(found)


def _walk(root: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    visited = set()
    for top, folders, names in os.walk(root, onerror=on_error, followlinks=True):
        folder = Path(top)
        status = folder.stat()
        if (status.st_dev, status.st_ino) in visited:
            folders.clear()
            continue
        visited.add((status.st_dev, status.st_ino))
        folders[:] = sorted(set(folders) - _passed_over(folder, folders, names))
        if folder.parts[-3:-1] == ("storage", "message"):
            yield folder
        else:
            yield from (folder / name for name in sorted(names) if _may_be_one(top, name))


def _passed_over(folder: Path, folders: list[str], names: list[str]) -> set[str]:
    if folder.name == "storage" and "message" in folders:
        return set(folders) - {"message"}
    if "opencode.db" in names or "kilo.db" in names:
        return _PASSED_OVER | _OPENCODE_PASSED_OVER
    return _PASSED_OVER


def _may_be_one(folder: str, name: str) -> bool:
    if name.endswith(".json"):
        is_chat = name.startswith("session-") or f"{os.sep}chats{os.sep}" in f"{folder}{os.sep}"
        return is_chat or name.endswith(".messages.json")
    return name.lower().endswith(_ENDINGS)
