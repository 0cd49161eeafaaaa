"""One line's worth of each session, for lists and pickers."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from warmline.errors import InputError
from warmline.session.conversation import Conversation
from warmline.session.events import UserMessage
from warmline.session.log import read_log
from warmline.session.transcript import user_text
from warmline.text import one_line


class SessionRow(Struct, frozen=True):
    id: str
    updated: str
    workspace: str
    model: str
    parent: str | None
    steps: int
    title: str

    @property
    def when(self) -> str:
        return self.updated[:16].replace("T", " ")


def session_rows(paths: Iterable[Path], warn: Callable[[str], None]) -> Iterator[SessionRow]:
    for path in paths:
        try:
            yield session_row(path)
        except InputError as error:
            warn(str(error))


def session_row(path: Path) -> SessionRow:
    header, logged = read_log(path)
    conversation = Conversation(logged)
    first = next((user_text(event) for event in logged if isinstance(event, UserMessage)), "")
    updated = datetime.fromtimestamp(max(logged[-1].at, header.created)).astimezone()
    return SessionRow(
        id=header.id,
        updated=updated.isoformat(timespec="seconds"),
        workspace=header.workspace,
        model=conversation.route.model,
        parent=header.parent,
        steps=conversation.steps,
        title=one_line(first, 60),
    )
