"""The state of a session, derived from its events. Pure: the same log gives the same state."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from warmline.cache.difference import Outline
from warmline.cache.folding import FoldSetting
from warmline.errors import InputError
from warmline.session import events
from warmline.session.events import FileView, LoggedEvent, RequestSent, Started
from warmline.session.history import History
from warmline.wire.messages import Image, Text, Turn
from warmline.wire.usage import Usage


class Cached(Struct, frozen=True):
    """The last answered step, which is what the provider should be holding."""

    turns: int
    size: int
    usage: Usage | None
    base_url: str


class _Left(Struct, frozen=True):
    """A model that was switched away from, kept until another one answers."""

    route: events.Route
    turns: list[Turn]
    effort: str | None
    base_effort: str | None
    cached: Cached | None


class Conversation:
    def __init__(self, logged: Iterable[LoggedEvent]) -> None:
        started, *rest = logged
        assert isinstance(started, Started)
        self.head = started.head
        self.started = started
        self.route = started.route
        self.effort = self.base_effort = started.effort
        """The effort in force, and the one at the top of the request."""
        self.history = History()
        self.ancestor: Outline | None = None
        """What the next request must extend. None after a declared break."""
        self.cached: Cached | None = None
        self.touched_at: float | None = None
        """When the last request that was answered began: a lifetime counts from there."""
        self.requested_at = 0.0
        """When the last request began, answered or not."""
        self.checkpoint: events.Summarised | None = None
        self.steps = 0
        self.unanswered_messages = 0
        self.started_calls: set[str] = set()
        self.running: list[str] = []
        """Jobs and background subagents whose end the model has not been told of."""
        self.topics: dict[str, str] = {}
        """The latest value of every note, whether or not it is still visible."""
        self.todos: tuple[events.TodoItem, ...] = ()
        self.shortens = started.shortens
        self.chosen_fold: FoldSetting | None = None
        self.just_forked = False
        """No step has been answered since a fork, so others may be keeping its prefix warm."""
        self.texts_shown: list[tuple[str, str | None]] = [(started.head.project, None)]
        """All that the model was ever given, each with the path of the file that it shows."""
        self._events = 1
        self._digests: dict[str, str] = {}
        self._requests: dict[str, RequestSent] = {}
        self._left: _Left | None = None
        self._last_cached: Cached | None = None
        for line, event in enumerate(rest, start=3):
            try:
                self.apply(event)
            except (AssertionError, LookupError, ValueError) as error:
                problem = (
                    f"The session log is damaged: line {line} does not follow from the others."
                )
                raise InputError(f"{problem} A copy cut off before it will open.") from error

    @property
    def instructions(self) -> str:
        """The repository's, as the head has them."""
        project = self.head.project
        return project[: len(project) - self.started.overview_length]

    def shows(self, key: str) -> bool:
        return self.history.shows(key)

    def visible_views(self, path: str) -> Sequence[FileView]:
        return self.history.visible_views(path)

    def last_digest(self, path: str) -> str | None:
        return self._digests.get(path)

    def apply(self, event: LoggedEvent) -> None:
        history, handle = self.history, self._events
        self._events += 1
        match event:
            case RequestSent():
                self._on_request(event)
            case events.Replied():
                self._on_reply(event)
            case events.ToolStarted():
                self.started_calls.add(event.call_id)
            case events.ToolFinished():
                self._on_result(handle, event)
            case events.UserMessage():
                history.add_message(handle, event)
                self._on_content(event.content)
                self._digests |= {view.path: view.digest for view in event.views}
                self.unanswered_messages += 1
            case events.Note():
                self._on_note(handle, event)
            case events.Unanswered():
                history.add_reply((Text(event.text),), real=False)
            case events.Break():
                self.cached = None
                if event.declared:
                    self.ancestor = None
            case events.EffortChanged():
                self._on_effort(event)
            case events.RouteChanged():
                self._on_route(event.route)
            case events.Summarised():
                self.checkpoint = event
            case events.Compacted():
                assert self.checkpoint
                history.replace_start(self.checkpoint.covers, self.checkpoint.text)
                self._on_new_start()
            case events.Folded():
                history.fold(handle, event)
                self._on_content(event.content)
                self.shortens = True
                self._on_new_start()
            case events.Unfolded():
                history.unfold()
                self._on_new_start()
            case events.FoldChosen():
                self.chosen_fold = event.fold
                self.shortens |= event.fold != "off"
            case events.Detached():
                self.running = []
                self.todos = ()
                self.chosen_fold, self.just_forked = None, True
            case events.Simplified():
                history.simplify()
                self._left = self._last_cached = None
            case events.Withdrawn():
                history.withdraw(event.text)
                self._left = self._last_cached = None
                self.unanswered_messages = 0
                self._restate_effort()

    def _on_request(self, request: RequestSent) -> None:
        self._requests[request.purpose] = request
        self.requested_at = request.at
        if request.purpose == "step":
            # Extended in place: a copy for each request would make resuming quadratic.
            digests = self.ancestor.digests if self.ancestor else []
            assert isinstance(digests, list)
            digests[request.kept :] = request.digests
            self.ancestor = Outline(request.model, request.parameters, digests)
            self.history.sent = len(self.history.turns)

    def _on_reply(self, reply: events.Replied) -> None:
        request = self._requests[reply.purpose]
        self.touched_at = max(request.at, self.touched_at or 0)
        if reply.purpose == "step":
            turns = len(self.history.turns)
            self.cached = Cached(turns, request.size, reply.usage, self.route.base_url)
            self.history.add_reply(reply.parts, real=True)
            self.unanswered_messages = 0
            self._last_cached, self._left = self.cached, None
            self.steps += 1
            self.just_forked = False
            self.started_calls = set()
            self.checkpoint = None

    def _on_content(self, content: Sequence[Text | Image]) -> None:
        self.texts_shown += [(part.text, None) for part in content if isinstance(part, Text)]

    def _on_note(self, handle: int, note: events.Note) -> None:
        self.history.add_note(handle, note)
        self.texts_shown.append((note.text, None))
        self.topics[note.topic] = note.value
        if note.topic == "job":
            self._on_job_end(note.value)

    def _on_result(self, handle: int, finished: events.ToolFinished) -> None:
        self.history.add_result(handle, finished)
        path = finished.view.path if finished.view else None
        self.texts_shown.append((finished.result.text, path))
        if finished.todos is not None:
            self.todos = finished.todos
        self._digests |= {view.path: view.digest for view in finished.views}
        if finished.job and finished.job not in self.running:
            self.running.append(finished.job)
        self._on_job_end(finished.ended_job)

    def _on_job_end(self, job: str | None) -> None:
        if job in self.running:
            self.running.remove(job)

    def _on_effort(self, change: events.EffortChanged) -> None:
        self.effort = change.effort
        if change.appended:
            self.history.add_effort(change.effort)
        else:
            self.base_effort = change.effort

    def _on_route(self, route: events.Route) -> None:
        if (left := self._left) and route.model == left.route.model != self.route.model:
            # No other model has answered since, as after a typo: all is as it was, cache included.
            self.history.restore(left.turns)
            self.base_effort, self.cached, self._left = left.base_effort, left.cached, None
            route = replace(left.route, base_url=route.base_url, url_source=route.url_source)
            if self.effort != left.effort:
                self._restate_effort()
        elif route.model != self.route.model:
            self._left = left or _Left(
                self.route,
                list(self.history.turns),
                self.effort,
                self.base_effort,
                self._last_cached,
            )
            self.history.strip_reasoning()
            self.history.drop_efforts()
            self.base_effort = self.effort
        elif self.route.capabilities.appends_effort and not route.capabilities.appends_effort:
            self.history.drop_efforts()
            self.base_effort = self.effort
        if not route.capabilities.appends_tools:
            self.history.spell_out_tools()
        self.route = route

    def _on_new_start(self) -> None:
        """The history's first turns were replaced."""
        self.checkpoint = self._left = self._last_cached = None
        if self.route.capabilities.binds_reasoning:
            self.history.strip_reasoning()
        if not self.route.capabilities.appends_tools:
            self.history.spell_out_tools()
        self._restate_effort()

    def _restate_effort(self) -> None:
        if self.effort and self.effort != self.base_effort:
            self.history.add_effort(self.effort)
