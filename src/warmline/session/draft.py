"""A copy of a session in memory, to try a change before it is logged."""

from warmline.session.events import LoggedEvent
from warmline.session.log import SessionLog


class DraftLog(SessionLog):
    def __init__(self, log: SessionLog) -> None:
        self.path, self.header, self.events = log.path, log.header, list(log.events)

    def append(self, event: LoggedEvent) -> None:
        self.events.append(event)

    def sync(self) -> None:
        pass
