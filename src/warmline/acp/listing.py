"""The sessions that an editor can offer to load, a page at a time."""

from pathlib import Path

from acp import schema

from warmline.acp.aliases import session_behind
from warmline.config.places import Home
from warmline.errors import InputError
from warmline.session.listing import session_rows
from warmline.session.store import list_logs

_PAGE = 50


def session_page(home: Home, cwd: str | None, cursor: str | None) -> schema.ListSessionsResponse:
    """The latest first. A cursor counts the logs that earlier pages covered."""
    if cwd is not None and not Path(cwd).is_absolute():
        raise InputError(f"The folder must be an absolute path, not {cwd!r}.")
    if cursor and not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 10):
        raise InputError(f"{cursor!r} is not a cursor that Warmline gave.")
    folder, start = Path(cwd).resolve() if cwd else None, int(cursor or 0)
    paths = list_logs(home, folder)
    sessions = [
        schema.SessionInfo(
            session_id=row.id, cwd=row.workspace, title=row.title, updated_at=row.updated
        )
        for row in session_rows(paths[start : start + _PAGE], lambda _: None)
        # One that was rewound goes on in a fork, which is listed in its place.
        if folder in (None, Path(row.workspace)) and session_behind(home, row.id) == row.id
    ]
    more = str(start + _PAGE) if len(paths) > start + _PAGE else None
    return schema.ListSessionsResponse(sessions=sessions, next_cursor=more)
