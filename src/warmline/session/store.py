"""Where session logs are kept: a folder a repository, under the state folder."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from warmline.config.places import Home, repository_root
from warmline.errors import InputError
from warmline.session.events import FORMAT, Header, LoggedEvent, Note, UserMessage
from warmline.session.log import SessionLog, first_message_line, read_header, read_log


def project_folder(home: Home, workspace: Path) -> Path:
    return checkout_folder(home, repository_root(workspace))


def checkout_folder(home: Home, root: Path) -> Path:
    """The project folder of the checkout at `root`, even once that is gone."""
    name = re.sub(r"[^\w-]", "_", root.name, flags=re.ASCII)[:40]
    return home.state / "projects" / f"{name}-{sha256(os.fsencode(root)).hexdigest()[:8]}"


def create_log(
    folder: Path,
    events: Sequence[LoggedEvent],
    *,
    workspace: Path,
    role: str,
    now: float,
    parent: str | None = None,
    inherited: int = 0,
) -> SessionLog:
    """`folder` is a project's `sessions` or `subagents`."""
    shown = os.fsencode(workspace).decode(errors="replace")
    header = Header(FORMAT, os.urandom(5).hex(), now, shown, role, parent, inherited)
    return SessionLog.create(folder / f"{header.id}.jsonl", header, events)


def fork_log(path: Path, header: Header, events: Sequence[LoggedEvent], now: float) -> SessionLog:
    """A new session that begins with `events`, which are all or the start of the log at `path`."""
    return create_log(
        path.parent.parent / "sessions",
        events,
        workspace=Path(header.workspace),
        role=header.role,
        now=now,
        parent=header.id,
        inherited=len(events),
    )


def list_logs(home: Home, workspace: Path | None = None) -> list[Path]:
    """A repository's sessions, or everyone's, the most recently used first."""
    project = project_folder(home, workspace).name if workspace else "*"
    paths = home.state.glob(f"projects/{project}/sessions/*.jsonl")
    return sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True)


def subagent_logs(parent: Path) -> list[Path]:
    """A log whose first line is damaged is nobody's."""
    found = []
    for path in sorted(parent.parent.parent.glob("subagents/*.jsonl"), key=os.path.getmtime):
        with suppress(InputError):
            found += [path] if read_header(path).parent == parent.stem else []
    return found


def latest_log(home: Home, workspace: Path) -> Path:
    """A start that failed or was killed leaves an empty log, which must not hide the real one."""
    if paths := list_logs(home, workspace):
        return next(filter(_was_used, paths), paths[0])
    raise InputError(
        f"There is no session to continue in {repository_root(workspace)}. "
        "Start one without --continue, or see `warmline sessions list --all`."
    )


def _was_used(path: Path) -> bool:
    with path.open("rb") as file:
        # Parsing a long log only to learn this would double the time to resume it.
        if first_message_line(file):
            return True
    _, events = read_log(path)
    return any(isinstance(event, UserMessage | Note) for event in events)


def find_log(home: Home, id_prefix: str) -> Path:
    """Any unambiguous start of an id will do. Subagents' logs are found too."""
    paths = [
        path
        for folder in ("sessions", "subagents")
        for path in home.state.glob(f"projects/*/{folder}/*.jsonl")
        if id_prefix and path.stem.startswith(id_prefix)
    ]
    if len(paths) > 1:
        ids = ", ".join(sorted(path.stem for path in paths)[:5])
        raise InputError(f"Several sessions start with {id_prefix!r} ({ids}). Give more of the id.")
    if not paths:
        raise InputError(f"No session {id_prefix!r}. See `warmline sessions list --all`.")
    return paths[0]
