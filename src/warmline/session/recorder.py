"""The one way to change a session: log the event, apply it, then tell whoever listens."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from warmline.clock import Clock
from warmline.session.conversation import Conversation
from warmline.session.events import LoggedEvent, Note, Replied, Unanswered, UserMessage
from warmline.session.live import AnyEvent, Listener, Notice
from warmline.session.log import SessionLog

_NO_REPLY = "(No reply: the request was interrupted or failed.)"


class Recorder:
    def __init__(self, log: SessionLog, clock: Clock) -> None:
        self.log = log
        self.conversation = Conversation(log.events)
        self.listeners: list[Listener] = []
        self._clock = clock
        self._warned: set[str] = set()

    @property
    def id(self) -> str:
        return self.log.header.id

    @property
    def project_folder(self) -> Path:
        """Jobs and spilled output are kept by project, so that a fork finds its parent's."""
        return self.log.path.parent.parent

    def record(self, event: LoggedEvent) -> None:
        # Adding to a message that was sent would alter it, and a system message must be followed
        # by a reply. A stand-in reply meets both rules.
        if isinstance(event, UserMessage | Note) and self.conversation.history.sealed:
            self.record(Unanswered(_NO_REPLY))
        if isinstance(event, Replied) and event.purpose == "step":
            conversation = self.conversation
            event = replace(event, step=conversation.steps + 1, model=conversation.route.model)
        stamped = replace(event, at=round(self._clock.now(), 3))
        self.log.append(stamped)
        self.conversation.apply(stamped)
        self.show(stamped)

    def on_log(self, log: SessionLog) -> "Recorder":
        return Recorder(log, self._clock)

    def adopt(self, drafted: Sequence[AnyEvent]) -> None:
        """Take over what happened in a draft of this session, with its own times."""
        for event in drafted:
            if isinstance(event, LoggedEvent):
                self.log.append(event)
                self.conversation.apply(event)
            self.show(event)

    def show(self, event: AnyEvent) -> None:
        for listener in self.listeners:
            listener(event)

    def warn(self, text: str) -> None:
        """Once for each text."""
        if text not in self._warned:
            self._warned.add(text)
            self.show(Notice(text))
