"""Where agents keep their transcripts, and which files in a folder may be some."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from warmline.config.other_agents import UserFolders
from warmline.config.places import Home
from warmline.errors import InputError
from warmline.profiler.transcripts.problems import Problems

_STORE_ENDINGS = (".jsonl", ".ndjson", ".jsonl.record", ".db", ".csv", ".tsv")
_EXPORT_ENDINGS = (".json", ".har")
_COMPRESSED = re.compile(r"\.(gz|zstd?)$")
# Files that readers open beside a store, or that nobody would take for usage.
_COMPANIONS = re.compile(
    r"\..*|.*\.(meta\.json|db-wal|db-shm|lock)|sessions-index\.json|(readme|licen[cs]e)(\.\w+)?"
)
# Beside the stores, and large: git snapshots, tool output, and the text of each message.
_NOT_ENTERED = {".git", "node_modules", "tool-results"}
_OPENCODE_NOT_ENTERED = {"snapshot", "worktree", "bin", "log", "tool-output"}


def default_folders(environ: Mapping[str, str] = os.environ) -> list[Path]:
    """Whether they exist or not."""
    own = Home.find(environ).state / "projects"
    return list(dict.fromkeys([*UserFolders(environ).transcript_folders(), own]))


def nothing_found(paths: Sequence[Path], skipped: Iterable[Mapping[str, int]]) -> InputError:
    """`skipped` has each file's skipped records, by reason."""
    counts: Counter[str] = sum(map(Counter, skipped), Counter())
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())
    folders = "".join(f"\n  {folder}" for folder in paths or default_folders())
    return InputError(
        f"Found no model calls. Looked in:{folders}\n"
        + (f"Skipped: {reasons}.\n" if reasons else "")
        + "Name the folder that holds an agent's transcripts, a capture, or a usage export. For "
        "a table of your own, name its columns, as in --column timestamp=Date --column prompt=In."
    )


def find_files(paths: Sequence[Path], problems: Problems) -> list[Path]:
    """Each once. A file that is named is taken whatever it is called. No paths: the defaults."""

    def on_error(error: OSError) -> None:
        problems.unreadable.append(f"Cannot read {error.filename}: {error.strerror}")

    found: dict[Path, None] = {}
    for path in paths or filter(os.path.exists, default_folders()):
        if path.is_dir():
            for file, is_store in _walk(path.resolve(), on_error):
                # A default folder holds an agent's other files too; a named one may hold anything.
                if is_store or (paths and _plain_name(file.name).endswith(_EXPORT_ENDINGS)):
                    found[file] = None
                elif paths:
                    problems.passed_over.append(file)
        elif path.is_file():
            found[path.resolve()] = None
        elif path.exists():
            raise InputError(f"{path} is not a regular file. Save its content to one first.")
        else:
            raise InputError(f"There is no file or folder {path}.")
    problems.passed_over[:] = {file: None for file in problems.passed_over if file not in found}
    return list(found)


def _walk(root: Path, on_error: Callable[[OSError], None]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it is named as an agent's store is."""
    visited = set()
    for top, folders, names in os.walk(root, onerror=on_error, followlinks=True):
        folder = Path(top)
        status = folder.stat()
        if (status.st_dev, status.st_ino) in visited:
            folders.clear()
            continue
        visited.add((status.st_dev, status.st_ino))
        folders[:] = sorted(set(folders) - _not_entered(folder, folders, names))
        if folder.parts[-3:-1] == ("storage", "message"):
            yield folder, True
            continue
        for name in sorted(names):
            is_manifest = name == f"{folder.name}.json" and f"{folder.name}.messages.json" in names
            is_store = _is_named_as_store(top, _plain_name(name))
            if is_store or not (is_manifest or _COMPANIONS.fullmatch(name.lower())):
                yield folder / name, is_store


def _not_entered(folder: Path, folders: list[str], names: list[str]) -> set[str]:
    if folder.name == "storage" and "message" in folders:
        return set(folders) - {"message"}
    if "opencode.db" in names or "kilo.db" in names:
        return _NOT_ENTERED | _OPENCODE_NOT_ENTERED
    return _NOT_ENTERED


def _plain_name(name: str) -> str:
    return _COMPRESSED.sub("", name.lower())


def _is_named_as_store(folder: str, name: str) -> bool:
    if name.endswith(".json"):
        is_chat = name.startswith("session-") or f"{os.sep}chats{os.sep}" in f"{folder}{os.sep}"
        return is_chat or name.endswith(".messages.json")
    return name.endswith(_STORE_ENDINGS)
