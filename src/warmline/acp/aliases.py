"""Maps the editor's session ids to ours: a rewind forks, but the editor keeps the old id."""

from pathlib import Path

import msgspec

from warmline.config.places import Home
from warmline.errors import InputError
from warmline.storage import check_format, write_private

_FORMAT = 1


class _Alias(msgspec.Struct):
    format: int
    session: str | None
    """None for a session in which nothing was said, and which therefore was not kept."""


def session_behind(home: Home, editor_id: str) -> str | None:
    if not (editor_id.isalnum() and (path := _path(home, editor_id)).exists()):
        return editor_id
    try:
        alias = msgspec.json.decode(path.read_bytes(), type=_Alias)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it, and load again.") from error
    check_format(path, alias.format, _FORMAT)
    return alias.session


def set_alias(home: Home, editor_id: str, session: str | None) -> None:
    if session != session_behind(home, editor_id):
        write_private(_path(home, editor_id), msgspec.json.encode(_Alias(_FORMAT, session)))


def _path(home: Home, editor_id: str) -> Path:
    return home.state / "editor" / f"{editor_id}.json"
