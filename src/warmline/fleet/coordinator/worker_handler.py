"""Serves the worker that has one order: admits its requests, and saves its work."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec

from warmline.fleet import messages
from warmline.fleet.coordinator.gate import Gate, Ticket
from warmline.fleet.coordinator.prefix_warmer import Entry, PrefixWarmer
from warmline.fleet.coordinator.saved import SavedWork
from warmline.fleet.messages import Order, Question, Save, Settle, Start
from warmline.fleet.results import Begun, Results
from warmline.session.events import ToolStarted

_decode_question = msgspec.msgpack.Decoder(Question).decode


class FleetServices(msgspec.Struct, frozen=True):
    """What the handlers of all workers share."""

    gate: Gate
    results: Results
    pack: Callable[[], Awaitable[bytes]]
    """The starting commit, as a git pack."""
    warn: Callable[[str], None]


class WorkerHandler:
    """`parent` is the prefix that a task forks, and `entry` the cache key that it was given."""

    def __init__(
        self,
        fleet: FleetServices,
        order: Order,
        saved: SavedWork,
        digest: str,
        warmer: PrefixWarmer,
        parent: SavedWork | None = None,
        entry: Entry | None = None,
    ) -> None:
        self.order = order
        self.saved = saved
        self.activity = "starting"
        self._fleet = fleet
        self._digest = digest
        self._warmer = warmer
        self._parent = parent
        self._entry = entry
        self._attempt: str | None = None
        self._tickets: dict[int, Ticket] = {}
        self._reads_briefing = False
        self._calls_without_usage = self.saved.calls_without_usage

    async def answer(self, encoded: bytes) -> bytes:
        question = _decode_question(encoded)
        if isinstance(question.message, messages.Begin):
            self.disconnect()
            self._attempt = question.attempt
        if question.attempt != self._attempt:
            return b""
        return msgspec.msgpack.encode(await self._answer(question.message))

    def disconnect(self) -> None:
        """Settle the worker's open requests, so that one that died does not hold up the others."""
        self._attempt = None
        while self._tickets:
            self._fleet.gate.settle(self._tickets.popitem()[1])

    async def _answer(self, message: messages.Message) -> object:
        match message:
            case messages.Begin():
                return self._begin()
            case messages.FetchCommit():
                return await asyncio.shield(self._fleet.pack())
            case Save():
                self._save(message)
            case messages.Admit():
                return await self._admit(message)
            case Settle():
                self._settle(message)
            case messages.AwaitPing():
                return await self._warmer.next_ping(message)
        return None

    def _begin(self) -> Start:
        self._reads_briefing = not self.saved.cost.calls
        if self._parent is None:
            self._warmer.restart()
        if self.saved.session:
            return Start(self.saved.log, work=self.saved.work)
        return Start(self._parent.log, forks=True) if self._parent else Start()

    def _save(self, save: Save) -> None:
        fleet, saved = self._fleet, self.saved
        for warning in save.warnings:
            fleet.warn(warning)
        is_new, spent = saved.session is None, saved.spent
        for event in saved.add(save.logs, save.work):
            if isinstance(event, ToolStarted):
                self.activity = f"{event.name} {event.subject[:200]}"
        fleet.gate.spent += saved.spent - spent
        if is_new and saved.session:
            fleet.results.append(Begun(self.order.key, self._digest, saved.session))

    async def _admit(self, admit: messages.Admit) -> str | None:
        if self._parent is None:
            entry = self._warmer.pinged
        else:
            # Any request renews the head, but only a task's first is marked at the briefing's end.
            entry = self._entry if self._reads_briefing or not self.order.prefix.briefing else None
        ticket = self._tickets.setdefault(admit.request, Ticket(admit.dollars, entry))
        self.activity = "waiting its turn"
        refusal = await self._fleet.gate.admit(ticket)
        self.activity = "thinking"
        return refusal

    def _settle(self, settle: Settle) -> None:
        ticket = self._tickets.setdefault(settle.request, Ticket())
        if settle.answered:
            self.activity = "working"
            self._reads_briefing = False
            self._warmer.dequeue(self.order.key)
            if ticket.entry:
                ticket.entry.note_answer(ticket.admitted_at, by_task=self._parent is not None)
        # A call that reported no usage was not free for that.
        if self.saved.calls_without_usage > self._calls_without_usage:
            self._calls_without_usage = self.saved.calls_without_usage
            self._fleet.gate.spent += ticket.estimate
        self._fleet.gate.settle(ticket, settle)
