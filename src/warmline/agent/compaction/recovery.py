"""`--recover` and `/recover`: gets a session going after a refusal whose cause is not known.

Remedies are tried from the least loss to the most, each on a draft of the session. Only the one
that the server accepts is logged, so a refusal that has another cause costs the session nothing.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from warmline.agent.compaction.checkpoint_text import compose
from warmline.agent.model.client import ModelClient
from warmline.agent.model.concessions import change_route, with_capabilities, without_betas
from warmline.session import events
from warmline.session.draft import DraftLog
from warmline.session.events import Replied, Route, UserMessage
from warmline.session.live import AnyEvent, Notice
from warmline.session.recorder import Recorder
from warmline.wire.failures import ProviderError

_WITHDRAWN = "Left out: the provider refused it. Do not fetch it again in the same form."
_FRESH_START = (
    '<note topic="checkpoint">The provider refused the earlier conversation, so it is left out. '
    "The files are as it left them. If no request follows, ask the user what to do.</note>"
)


class _Remedy(Struct, frozen=True):
    """Every remedy also drops the reasoning of earlier replies, and renumbers their calls."""

    outcome: str
    """Completes "Going on ..."."""
    route: Callable[[Route], Route] = lambda route: route
    drops_effort: bool = False
    messages: Sequence[UserMessage] | None = None
    """If given, these take the place of all that followed the last reply."""
    checkpoint: str | None = None
    """If given, this takes the place of the whole history."""


class Recovery:
    def __init__(
        self,
        recorder: Recorder,
        client_for: Callable[[Recorder], ModelClient],
        running: Callable[[], Sequence[str]],
        command: str | None,
    ) -> None:
        """`command` is what this front end's user types to recover. Some sessions have no user."""
        self._recorder = recorder
        self._client_for = client_for
        self._describe_running = running
        self._command = command
        self._asked_at: int | None = None

    def begin(self) -> None:
        """Allow the remedies, until `end`."""
        self._asked_at = len(self._recorder.log.events)

    def end(self) -> None:
        self._asked_at = None

    async def reply_despite(self, error: ProviderError) -> Replied:
        """The reply to the least changed request that the server takes, or else raise."""
        if not (error.may_be_about_request and self._command):
            raise error
        if self._asked_at is None:
            way_out = f"To go on without whatever causes this, use {self._command}."
            raise ProviderError(error.kind, f"{error} {way_out}", error.status) from error
        refused = {self._client_for(self._recorder).prepare().body}
        self._recorder.show(Notice(f"{error} Looking for a request that it takes.", "info"))
        for remedy in self._remedies():
            try:
                if replied := await self._try(remedy, refused):
                    return replied
            except ProviderError as again:
                if not again.may_be_about_request:
                    raise
        raise ProviderError(
            error.kind,
            f"{error} It refuses even a request with no history, so the session is unchanged. "
            "The cause is the model, the account, the new prompt or the project's instructions.",
            error.status,
        ) from error

    def _remedies(self) -> Iterator[_Remedy]:
        logged = self._recorder.log.events
        messages = [(at, each) for at, each in enumerate(logged) if isinstance(each, UserMessage)]
        waiting = messages[len(messages) - self._recorder.conversation.unanswered_messages :]
        unanswered = [message for _, message in waiting]
        fresh = [message for at, message in waiting if at >= (self._asked_at or 0)]
        summary = compose("", logged, self._describe_running()).text
        yield _Remedy("without the model's earlier reasoning")
        yield _Remedy("with only the API's basic features", _basic)
        yield _Remedy("with only the API's basic features, and no effort", _basic, True)
        yield _Remedy("without images", with_capabilities(vision=False))
        yield _Remedy("with only the API's basic features, and no cache markers", _bare, True)
        yield _Remedy("without the latest tool results and notes", messages=unanswered)
        yield _Remedy("without all that followed the model's last reply", messages=fresh)
        yield _Remedy(
            "from a record of your messages and the calls made",
            messages=unanswered,
            checkpoint=summary,
        )
        yield _Remedy("without the history", messages=fresh, checkpoint=_FRESH_START)
        yield _Remedy(
            "without the history, and with only the API's basic features",
            _bare,
            True,
            fresh,
            _FRESH_START,
        )

    async def _try(self, remedy: _Remedy, refused: set[bytes]) -> Replied | None:
        """None if the remedy gives a request that was refused already."""
        draft = self._recorder.on_log(DraftLog(self._recorder.log))
        shown: list[AnyEvent] = []
        draft.listeners.append(
            lambda event: (
                self._recorder.show(event) if isinstance(event, Notice) else shown.append(event)
            )
        )
        client = self._client_for(draft)
        reason = f"the provider refused the request, so it went on {remedy.outcome}"
        client.declare_break("history_edit", reason, client.prepare().tokens)
        _apply(remedy, draft)
        outgoing = client.prepare()
        if outgoing.body in refused:
            return None
        refused.add(outgoing.body)
        try:
            replied = await client.send(outgoing)
        except BaseException:
            # The draft is dropped, but what it was billed for is not.
            for event in shown:
                if isinstance(event, events.RequestFailed) and (event.usage or event.began):
                    self._recorder.record(event)
            raise
        self._recorder.show(Notice(f"Going on {remedy.outcome}. The log keeps everything."))
        self._recorder.adopt(shown)
        return replied


def _apply(remedy: _Remedy, draft: Recorder) -> None:
    conversation = draft.conversation
    state = dict(conversation.history.notes)
    if (route := remedy.route(conversation.route)) != conversation.route:
        change_route(draft, route)
    if remedy.drops_effort and conversation.effort:
        draft.record(events.EffortChanged("", appended=False))
    draft.record(events.Simplified())
    if remedy.messages is None:
        return
    draft.record(events.Withdrawn(_WITHDRAWN))
    if remedy.checkpoint:
        covers, jobs = len(conversation.history.turns), tuple(conversation.running)
        draft.record(events.Summarised(remedy.checkpoint, covers, jobs))
        draft.record(events.Compacted())
    # The next step states the rest again. These two say what the model may do in this one.
    notes = {each.topic: each for each in draft.log.events if isinstance(each, events.Note)}
    for topic in ("role", "mode"):
        if topic in state:
            draft.record(notes[topic])
    for message in remedy.messages:
        draft.record(message)


def _basic(route: Route) -> Route:
    """Without what a gateway or an older server may not know, and to the strictest one's taste."""
    return with_capabilities(
        system_notes=False,
        shows_reasoning=False,
        output_limit=None,
        text_only_errors=True,
        needs_properties=True,
        strict_turns=route.dialect == "chat",
    )(without_betas(route))


def _bare(route: Route) -> Route:
    change = with_capabilities(
        markers="none",
        cache_key_field=None,
        adaptive_thinking=False,
        vision=False,
        refuses_stream_options=route.dialect == "chat",
    )
    return replace(change(_basic(route)), ttl=None, head_ttl=None)
