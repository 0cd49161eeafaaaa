"""The questions that come before a session: trust, and which session to resume."""

from itertools import islice
from pathlib import Path

from warmline.config.places import Home
from warmline.config.trust import guarded_files, is_trusted, set_trust
from warmline.errors import InputError
from warmline.session.listing import session_rows
from warmline.session.store import list_logs
from warmline.terminal.painting import plain
from warmline.terminal.screen import Screen
from warmline.text import ENCODING

_MOST_SESSIONS = 30


async def ask_about_trust(screen: Screen, home: Home, root: Path) -> None:
    files = [path for path in guarded_files(root) if path.resolve() != home.settings_file]
    if not files or is_trusted(home, root):
        return
    for path in files:
        screen.print(plain(f"\n{path.relative_to(root)}", "bold"))
        screen.print(plain(path.read_text(ENCODING, "replace").strip(), "dim"))
    title = "Trust this repository's settings? They can choose servers and run commands."
    if await screen.choose(title, ["No, ignore those parts", "Yes, until they change"]) == 1:
        set_trust(home, root, trusted=True)


async def pick_session(screen: Screen, home: Home, workspace: Path) -> str | None:
    found = session_rows(
        list_logs(home, workspace), lambda text: screen.print(plain(text, "yellow"))
    )
    rows = list(islice((row for row in found if row.title), _MOST_SESSIONS))
    if not rows:
        raise InputError("There are no sessions in this repository yet.")
    choice = await screen.choose(
        "Resume which session?", [f"{row.when} · {row.id} · {row.title}" for row in rows]
    )
    return None if choice is None else rows[choice].id
