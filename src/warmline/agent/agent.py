"""`Agent`: all that a front end may do with an open session. The loop itself is in `loop.py`."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from warmline.agent import known_models
from warmline.agent.access import Access
from warmline.agent.costs.ledger import Statement
from warmline.agent.loop import Loop, Message
from warmline.agent.model import routes, switching
from warmline.agent.notes.mentions import Mention, find_mentions
from warmline.agent.parts import Parts
from warmline.agent.result import ENDINGS, Ending, Result
from warmline.agent.shared_prefix import SharedPrefix
from warmline.agent.status import NextRequest, Status, current_status, next_request
from warmline.cache.folding import FoldSetting
from warmline.catalog.catalog import Catalog
from warmline.config.settings import Settings
from warmline.session.events import LoggedEvent, Replied, UserMessage
from warmline.session.store import fork_log
from warmline.tools.base import ToolOutcome
from warmline.tools.sandbox import why_unavailable
from warmline.tools.shell import Shell
from warmline.transport.providers.registry import Endpoints
from warmline.wire.messages import AssistantTurn, Image, Text

if TYPE_CHECKING:
    from warmline.agent.user_commands import UserCommands


class Agent:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        """For this package and its tests. A front end that needs more gets a method here."""
        self.access = Access(parts.runtime)
        self.prefix = SharedPrefix(parts)
        self._loop = Loop(parts)

    # Looking at the session

    @property
    def id(self) -> str:
        return self.parts.recorder.id

    @property
    def events(self) -> Sequence[LoggedEvent]:
        return self.parts.recorder.log.events

    @property
    def last_words(self) -> str:
        return self._loop.last_words

    @property
    def settings(self) -> Settings:
        return self.parts.runtime.settings

    def status(self) -> Status:
        return current_status(self.parts)

    def sandbox_fault(self) -> str | None:
        """Why commands run without a sandbox, if they do."""
        return why_unavailable(self.parts.tool_context())

    def next_request(self) -> NextRequest:
        return next_request(self.parts)

    def ended_jobs(self) -> list[str]:
        """How each job ended, of those that the model has not heard about yet."""
        return self.parts.background.ended_jobs()

    @property
    def catalog(self) -> Catalog:
        """For the MCP servers: their state, and signing in."""
        return self.parts.runtime.catalog

    def commands(self) -> dict[str, str]:
        """The help of each skill, command file and MCP prompt that the user can type, by name."""
        return self._commands.summaries()

    async def expand_command(self, name: str, arguments: str) -> list[Text | Image] | None:
        """What to send after the line `/name arguments`. None if there is no such command."""
        self._loop.require_idle()
        return await self._commands.expand(name, arguments)

    @property
    def _commands(self) -> "UserCommands":
        from warmline.agent.user_commands import UserCommands

        return UserCommands(self.parts)

    # Costs

    async def load_prices(self) -> None:
        """Load the price list in a thread. The first price would otherwise block for a second."""
        await asyncio.to_thread(self.parts.client.rates, 0)

    def statement(self) -> Statement:
        return self.parts.ledger.statement()

    def cold_price(self, tokens: int) -> float | None:
        """The dollars that writing this many tokens to the cache would cost."""
        rates = self.parts.client.rates(tokens)
        return tokens * rates.write_for(self.parts.conversation.route.ttl) if rates else None

    def result(self, ending: Ending, error: str | None = None) -> Result:
        statement = self.statement()
        return Result(self.id, self.last_words, statement.total.usage, ending, statement, error)

    # Working

    async def turn(self, *content: Text | Image) -> Ending:
        """Work on a message or, given none, carry on from where the session was cut off."""
        try:
            return await self._loop.turn(*content)
        finally:
            self.parts.runtime.permissions.approvals.for_turn = []

    def allow_recovery(self) -> None:
        """Let the next turn leave out whatever makes the provider refuse it."""
        self.parts.recovery.begin()

    async def finish_task(self, prompt: str) -> Ending:
        """Do whatever is left of a session's one turn: all of it, the rest of it, or nothing."""
        log, conversation = self.parts.recorder.log, self.parts.conversation
        own = log.events[log.header.inherited :]
        if not any(isinstance(event, UserMessage) for event in own):
            return await self.turn(Text(prompt))
        if conversation.history.awaits_reply or conversation.history.open_calls:
            return await self.turn()
        if any(name.startswith("agent-") for name in conversation.running):
            # The turn was waiting for a subagent, which died with its process.
            await self.parts.background.append_news()
            return await self.turn()
        last = [each for each in own if isinstance(each, Replied) and each.purpose == "step"][-1]
        self._loop.last_words = AssistantTurn(last.parts).text
        return ENDINGS.get(last.stop, "done")

    @property
    def queued(self) -> list[Message]:
        """Messages typed during a turn. They join the history at its next step."""
        return self._loop.queued

    def queue(self, message: Message) -> None:
        """Add a message to the turn under way, and end any wait for a job or a subagent."""
        self._loop.queue(message)

    def mentions(self, typed: str) -> Iterator[Mention]:
        """What a typed message attaches."""
        runtime = self.parts.runtime
        return find_mentions(typed, runtime.workspace, runtime.permissions.may_read)

    async def ask_aside(self, question: str) -> str:
        """Answer a question in a read-only fork, so that it stays out of the history."""
        return (await self.parts.subagents.ask_aside(question)).text

    async def run_check(self, command: str, timeout: float) -> ToolOutcome:
        """Run a command that judges the work. It runs the model's code, so it is sandboxed."""
        context = replace(self.parts.tool_context(), read_only=False)
        outcome = await Shell().prepare({"command": command, "timeout": timeout}, context).run()
        return replace(outcome, text=self.parts.runtime.redact(outcome.text))

    def warn(self, text: str) -> None:
        """Show a warning, once for each text."""
        self.parts.recorder.warn(text)

    # Switching

    def set_mode(self, mode: Literal["build", "plan"]) -> None:
        self.parts.notes.mode = mode

    def effort_warning(self, effort: str) -> str | None:
        """Check an effort, and say what switching to it would cost if that is worth a question."""
        conversation, client = self.parts.conversation, self.parts.client
        routes.check_effort(client.rules, conversation.route.model, effort)
        if not switching.effort_breaks(conversation, client, effort):
            return None
        return switching.break_warning(client, "Switching effort", client.prepare().tokens)

    def set_effort(self, effort: str) -> None:
        self._loop.require_idle()
        switching.switch_effort(self.parts.recorder, self.parts.client, effort)

    @property
    def endpoints(self) -> Endpoints:
        """The user's providers, for a front end that finds a model or asks for a key."""
        return self.parts.runtime.endpoints

    def model_choices(self) -> list[str]:
        return known_models.model_choices(self.endpoints, self.parts.conversation.route.model)

    def model_warning(self, model: str) -> str | None:
        """Check a model's key, and say what switching would cost if that is worth a question."""
        client = self.parts.client
        self.endpoints.of(model).check()
        return switching.break_warning(client, "Switching model", client.prepare().tokens, model)

    def set_model(self, model: str, base_url: str | None = None) -> None:
        self._loop.require_idle()
        parts = self.parts
        switching.switch_route(
            parts.runtime, parts.recorder, parts.client, parts.scope, model, base_url
        )

    # Folding

    def set_fold(self, setting: FoldSetting) -> None:
        self.parts.folds.choose(setting)

    def fold_warning(self) -> str | None:
        """Say what folding now would cost, if that is worth a question."""
        parts = self.parts
        return switching.break_warning(parts.client, "Folding", parts.folds.rewritten_now())

    async def fold(self) -> bool:
        """Fold all but the last few steps now. False where none is old enough."""
        self._loop.require_idle()
        await self.parts.keeper.finish_ping()
        return self.parts.folds.fold_now()

    def unfold_warning(self) -> str | None:
        """Say what unfolding would cost, if that is worth a question."""
        parts = self.parts
        return switching.break_warning(parts.client, "Unfolding", parts.folds.unfolded_tokens())

    async def unfold(self) -> None:
        self._loop.require_idle()
        await self.parts.keeper.finish_ping()
        self.parts.folds.unfold()

    # Forking and ending

    def fork(self, events: int | None = None) -> str:
        """Copy the log, or its first events, into a new session. Returns that session's id."""
        log, now = self.parts.recorder.log, self.parts.runtime.clock.now()
        copy = fork_log(log.path, log.header, log.events[:events], now)
        copy.close()
        return copy.header.id

    async def stop_keepalives(self) -> None:
        """Stop spending on the cache, so that a statement taken next is final."""
        await self.parts.keeper.stop()

    async def close(self) -> None:
        await self._loop.close()
