"""Turns the conversation into requests, sends them, and logs what happened."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

import msgspec
from msgspec import Struct

from warmline.agent.costs.budget import Budget, input_cost
from warmline.agent.model.delivery import deliver
from warmline.agent.model.guard import Guard
from warmline.agent.model.misses import find_miss
from warmline.agent.model.replies import is_empty, normalised_parts
from warmline.agent.model.routes import explained
from warmline.agent.model.served_window import ServedWindows
from warmline.agent.model.stalls import stall_watch
from warmline.agent.model.turn_index import TurnIndex
from warmline.agent.runtime import Runtime
from warmline.cache.markers import marked_turns
from warmline.cache.price_list import listed_window
from warmline.cache.prices import Rates
from warmline.cache.rules import Rules
from warmline.session.events import Break, Purpose, Replied, RequestFailed
from warmline.session.history import images_in
from warmline.session.live import Notice, Retrying
from warmline.session.recorder import Recorder
from warmline.text import duration
from warmline.transport.retry import Retries
from warmline.wire.dialects.registry import CODECS
from warmline.wire.encoder import RequestEncoder
from warmline.wire.failures import ProviderError, empty_reply, stop_failure
from warmline.wire.messages import Delta, Reply, Turn
from warmline.wire.prompt import IMAGE_SIZE, digest
from warmline.wire.request import Markers, Request


class Outgoing(Struct, frozen=True):
    purpose: Purpose
    body: bytes
    turns: int
    images: int
    size: int
    tokens: int
    """Estimated."""
    extends: bool = True
    """False only for a summary of the early turns, when all of them no longer fit."""


class ModelClient:
    def __init__(self, runtime: Runtime, recorder: Recorder, budget: Budget) -> None:
        self._budget = budget
        self._runtime = runtime
        self._recorder = recorder
        self._conversation = recorder.conversation
        self.served_windows = ServedWindows(runtime, recorder)
        self._encoders: dict[str, RequestEncoder] = {}
        self._guard = Guard(recorder.conversation)
        self._index = TurnIndex()
        head = self._conversation.head
        # From the stable tier alone, so that a whole team lands in one partition.
        self._cache_key = f"warmline-{digest(msgspec.json.encode([head.tools, head.system]))}"
        self._head_size = len(msgspec.json.encode(head))

    @property
    def rules(self) -> Rules:
        return self._runtime.rules(self._conversation.route.model)

    @property
    def context_window(self) -> int:
        """May load the price list, for a model whose window the rules do not state."""
        model = self._conversation.route.model
        served = self.served_windows.of(model)
        return served or listed_window(model, self.rules) or self.rules.context_window

    @property
    def head_tokens(self) -> int:
        return self.tokens_in(self._head_size)

    @property
    def warm_until(self) -> float | None:
        """When the history's cache entry expires; None where that is not known."""
        lifetime = self.rules.seconds(self._conversation.route.ttl)
        touched_at = self._conversation.touched_at
        return touched_at + lifetime if touched_at and lifetime else None

    @property
    def is_warm(self) -> bool:
        expired = (until := self.warm_until) is not None and self._runtime.clock.now() >= until
        return self._conversation.cached is not None and not expired

    def rates(self, tokens: int) -> Rates | None:
        tariff = self._runtime.tariff(self._conversation.route.model)
        return tariff.rates(tokens) if tariff else None

    def tokens_in(self, characters: int) -> int:
        ratio = self._runtime.learned.characters_per_token(self._conversation.route.model)
        return round(characters / ratio)

    def prepare(
        self,
        purpose: Purpose = "step",
        turns: Sequence[Turn] | None = None,
        marked: frozenset[int] | None = None,
    ) -> Outgoing:
        """The next step's request, unless other turns are given. Changes nothing."""
        conversation = self._conversation
        route, cached = conversation.route, conversation.cached
        turns = conversation.history.turns if turns is None else turns
        if marked is None:
            last_entry = cached.turns - 1 if cached else None
            marked = marked_turns(turns, last_entry, route.capabilities, self.rules.look_back)
        request = Request(
            model=route.model.partition("/")[2],
            capabilities=route.capabilities,
            head=conversation.head,
            turns=turns,
            markers=Markers(marked, route.ttl, route.head_ttl),
            cache_key=self._cache_key + route.key_suffix,
            effort=conversation.base_effort,
            max_output=self.rules.max_output or route.capabilities.output_limit,
            keepalive=purpose == "keepalive",
        )
        encoder = self._encoders.setdefault(route.dialect, RequestEncoder(CODECS[route.dialect]))
        body = encoder.encode(request)
        images = self._index.of(turns).images if route.capabilities.vision else []
        size = len(body) + sum(IMAGE_SIZE - len(image.data) for image in images)
        if cached and cached.usage and size >= cached.size:
            tokens = cached.usage.prompt + self.tokens_in(size - cached.size)
        else:
            tokens = self.tokens_in(size)
        return Outgoing(purpose, body, len(turns), len(images), size, tokens)

    async def send(self, outgoing: Outgoing, on_start: Callable[[], None] | None = None) -> Replied:
        """Send, with retries. `on_start` is called when the reply begins to arrive."""
        limits = self._runtime.settings.limits
        most = 0 if outgoing.purpose == "keepalive" else limits.retries
        retries = Retries(most, limits.overload_seconds)
        gate = self._runtime.gate
        while True:
            try:
                async with gate(lambda: self._input_cost(outgoing)) if gate else nullcontext():
                    with self._within_budget(outgoing):
                        replied = await self._attempt(outgoing, on_start)
                await self.served_windows.learn()
                return replied
            except ProviderError as error:
                if (wait := retries.wait_after(error)) is None:
                    raise explained(self._runtime, self._conversation.route, error) from error
                reason = self._runtime.redact(str(error)).rstrip(".")
                text = f"Trying again in {duration(wait)}: {reason}."
                until, attempt = self._runtime.clock.now() + wait, retries.failures + 1
                self._recorder.show(
                    Retrying(text, reason=reason, seconds=wait, until=until, attempt=attempt)
                )
                await self._runtime.clock.sleep(wait)

    def declare_break(self, kind: str, reason: str, tokens: int, model: str | None = None) -> None:
        """Log that the next request will write `tokens` again, and what that is likely to cost."""
        dollars = self.break_price(tokens, model)
        self._recorder.record(Break(kind, reason, True, tokens, dollars))

    def break_price(self, tokens: int, model: str | None = None) -> float | None:
        """A cold cache would be written again anyway, so breaking it is free."""
        route = self._conversation.route
        tariff = self._runtime.tariff(model or route.model)
        if tariff is None:
            return None
        return tariff.rates(tokens).miss(tokens, route.ttl) if self.is_warm else 0.0

    def _within_budget(self, outgoing: Outgoing) -> AbstractContextManager[None]:
        if self._budget.limit is None:
            return nullcontext()
        return self._budget.reserve(self._input_cost(outgoing))

    def _input_cost(self, outgoing: Outgoing) -> float:
        route, cached = self._conversation.route, self._conversation.cached
        read = cached.usage.prompt if cached and cached.usage and self.is_warm else 0
        written = max(outgoing.tokens - read, 0)
        rates = self.rates(outgoing.tokens)
        return input_cost(route.model, rates, route.ttl, read, written)

    async def _attempt(self, outgoing: Outgoing, on_start: Callable[[], None] | None) -> Replied:
        runtime, recorder, route = self._runtime, self._recorder, self._conversation.route
        codec = CODECS[route.dialect]
        self._warn_of_route()
        self._log_request(outgoing)
        parser = codec.parser()
        started = runtime.clock.now()
        first_token: float | None = None

        def on_delta(delta: Delta) -> None:
            nonlocal first_token
            if first_token is None:
                first_token = round(runtime.clock.now() - started, 3)
                if on_start:
                    on_start()
            if outgoing.purpose == "step":
                recorder.show(delta)

        try:
            async with stall_watch(parser, self.rules.stall_seconds, self._tell):
                streams = outgoing.purpose != "keepalive"
                await deliver(runtime, recorder, outgoing.body, parser, on_delta, streams=streams)
            reply = self._checked(parser.finish(), outgoing.purpose)
        except BaseException as error:
            reason = runtime.redact(str(error)) or "interrupted"
            usage = None
            with suppress(ProviderError):
                usage = parser.usage
            recorder.record(RequestFailed(outgoing.purpose, reason, usage, first_token is not None))
            raise
        return self._log_reply(outgoing, reply, started, first_token)

    def _tell(self, text: str) -> None:
        self._recorder.show(Notice(text, "info"))

    def _checked(self, reply: Reply, purpose: Purpose) -> Reply:
        """Raises for a reply that arrived whole, and is a failure all the same."""
        if purpose != "keepalive" and reply.unknown_stop not in (None, *self.rules.normal_stops):
            raise stop_failure(reply.unknown_stop or "")
        if purpose == "step" and is_empty(reply):
            raise empty_reply()
        return reply

    def _warn_of_route(self) -> None:
        route, history = self._conversation.route, self._conversation.history
        if self.rules.caching == "markers" and route.capabilities.markers == "none":
            self._recorder.warn(
                f"{route.model} caches only at markers, and this session sends none, so every "
                "request is billed in full. A new session sends them, over anthropic/ or chat/."
            )
        if not route.capabilities.vision and images_in(history.turns[history.accepted :]):
            self._recorder.warn(f"{route.model} cannot see images, so they are left out.")

    def _log_request(self, outgoing: Outgoing) -> None:
        sent, fault = self._guard.inspect(outgoing.purpose, outgoing.body, outgoing.size)
        if fault and outgoing.extends:
            if self._runtime.strict:
                raise fault
            lost = max(outgoing.tokens - self.tokens_in(fault.intact_bytes), 0)
            self._recorder.record(
                Break(fault.kind, str(fault), False, lost, self.break_price(lost))
            )
        self._recorder.record(sent)
        self._recorder.log.sync()

    def _log_reply(
        self, outgoing: Outgoing, reply: Reply, started: float, first_token: float | None
    ) -> Replied:
        conversation = self._conversation
        is_keepalive = outgoing.purpose == "keepalive"
        earlier = self._index.of(conversation.history.turns)
        parts = () if is_keepalive else normalised_parts(reply, earlier, self.rules)
        replied = Replied(outgoing.purpose, parts, reply.stop, reply.usage, first_token)
        miss = None
        if reply.usage:
            model = conversation.route.model
            self._runtime.learned.observe_prompt(model, outgoing.size, reply.usage.prompt)
            miss = find_miss(conversation, self.rules, outgoing.turns, reply.usage, started)
        self._recorder.record(replied)
        if miss:
            self._recorder.record(miss)
        return replied
