"""Acts on the wait policy, from the start of one step's request to the start of the next."""

import asyncio
from typing import Literal

from warmline.agent.compaction.checkpoints import Checkpoints
from warmline.agent.compaction.folds import Folds
from warmline.agent.model.client import ModelClient
from warmline.agent.runtime import Runtime
from warmline.cache.policy import Decision, Situation, decide, ping_interval
from warmline.cache.waits import Wait, WaitKind
from warmline.config.settings import Role
from warmline.errors import WarmlineError
from warmline.session.events import Miss
from warmline.session.live import Notice
from warmline.session.recorder import Recorder

# A keep-alive under way is paid for, so it is given this long to report its usage.
_PING_GRACE_SECONDS = 5


class Keeper:
    def __init__(
        self,
        runtime: Runtime,
        recorder: Recorder,
        client: ModelClient,
        checkpoints: Checkpoints,
        folds: Folds,
        role_name: str,
        role: Role,
    ) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._conversation = recorder.conversation
        self._client = client
        self._checkpoints = checkpoints
        self._folds = folds
        self._role_name = role_name
        self._role = role
        self._priced = False
        self._wait: _Wait | None = None
        self._task: asyncio.Task[None] | None = None
        self._ping: asyncio.Task[None] | None = None

    @property
    def is_active(self) -> bool:
        return self._task is not None and not self._task.done()

    def begin_wait(self, tokens: int) -> None:
        """Called as a step's request of about this size goes out."""
        cached = self._conversation.cached
        known = cached.usage.prompt if cached and cached.usage else 0
        self._wait = _Wait(self._runtime.clock.now(), tokens, max(tokens - known, 0))
        lifetime = self._client.rules.seconds(self._conversation.route.ttl)
        if lifetime and (self._may_ping or self._may_checkpoint):
            self._task = asyncio.create_task(self._keep(self._wait, ping_interval(lifetime)))

    def pick_up(self) -> None:
        """A resumed session that is still warm is already waiting for its user."""
        cached = self._conversation.cached
        if cached and cached.usage and self._client.is_warm:
            self.begin_wait(cached.usage.prompt)
            self.awaiting("user")

    def outlook(self) -> Decision | None:
        """What it would do at the next expiry, for a status line. None when it is not at work."""
        return self._decide(self._wait) if self._wait and self._priced and self.is_active else None

    def awaiting(self, kind: WaitKind) -> None:
        if self._wait:
            self._wait.turn_to(kind, self._runtime.clock.now())

    async def end_wait(self, *, returned: bool = True) -> None:
        await self.stop()
        if wait := self._wait:
            self._wait = None
            summary = wait.summary(self._runtime.clock.now(), returned)
            self._runtime.learned.observe_wait(self._role_name, summary)

    async def finish_ping(self) -> None:
        """Wait for a keep-alive under way, so that its reply does not follow a break."""
        if self._ping:
            await asyncio.wait([self._ping], timeout=_PING_GRACE_SECONDS)

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
        if self._ping and not self._ping.done():
            try:
                await asyncio.wait([self._ping], timeout=_PING_GRACE_SECONDS)
            finally:
                self._ping.cancel()
        tasks = [task for task in (self._task, self._ping) if task]
        self._task = self._ping = None
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                if self._runtime.strict:
                    raise outcome
                self._recorder.warn(f"The cache was not kept warm during a wait: {outcome!r}")

    @property
    def _may_ping(self) -> bool:
        return self._role.keepalive == "auto" and self._client.rules.keepalive

    @property
    def _may_checkpoint(self) -> bool:
        """With nobody to ask, one that needs asking about could never be used."""
        setting = self._role.checkpoint
        return setting == "auto" or (setting == "ask" and self._runtime.ask is not None)

    async def _keep(self, wait: "_Wait", interval: float) -> None:
        clock = self._runtime.clock
        # Prices take a second to load, which a short lifetime cannot spare at the last moment.
        await clock.sleep(min(interval / 4, 1))
        await asyncio.to_thread(self._client.rates, wait.tokens)
        self._priced = True
        while True:
            while (early := self._touched_at(wait) + interval - clock.now()) > 0:
                await clock.sleep(early)
            match self._decide(wait).action:
                case "keepalive":
                    self._ping = asyncio.create_task(self._send_ping(wait))
                    await asyncio.shield(self._ping)
                case "checkpoint":
                    wait.tried_checkpoint = True
                    await self._checkpoints.write()
                case "nothing":
                    return

    def _touched_at(self, wait: "_Wait") -> float:
        """A request that is still being answered has touched the cache too."""
        answered = self._conversation.touched_at or 0
        return max(answered, wait.began) if wait.kind == "reply" else answered

    def _decide(self, wait: "_Wait") -> Decision:
        conversation, client, now = self._conversation, self._client, self._runtime.clock.now()
        if conversation.ancestor is None:
            return Decision("nothing", "the next request will not read this cache")
        cached = conversation.cached
        replying = wait.kind == "reply"
        tokens = cached.usage.prompt if cached and cached.usage and not replying else wait.tokens
        checkpoint: Literal["off", "allowed", "written"] = "off"
        if conversation.checkpoint:
            checkpoint = "written"
        elif self._may_checkpoint and self._checkpoints.possible:
            checkpoint = "off" if replying or wait.tried_checkpoint else "allowed"
        # Only Anthropic says that an entry can be read before its reply has ended.
        readable = not replying or client.rules.readable_while_streaming
        situation = Situation(
            kind=wait.kind,
            tokens=tokens,
            rules=client.rules,
            ttl=conversation.route.ttl,
            rates=client.rates(tokens),
            can_ping=self._may_ping and readable and not wait.missed,
            checkpoint=checkpoint,
            tokens_after=self._checkpoints.tokens_after(),
            tokens_folded=self._folds.tokens_if_expired(),
            waited=now - wait.began,
            since_touch=now - self._touched_at(wait),
            pings=wait.pings,
            spent=wait.spent,
            cap=self._runtime.settings.limits.keepalive_dollars,
            history=self._runtime.learned.waits(self._role_name),
        )
        return decide(situation)

    async def _send_ping(self, wait: "_Wait") -> None:
        """The last request again, asking for no output. Its reply never joins the history."""
        history = self._conversation.history
        wait.pings += 1
        wait.missed = True
        try:
            outgoing = self._client.prepare("keepalive", history.turns[: history.sent])
            usage = (await self._client.send(outgoing)).usage
        except WarmlineError as error:
            self._recorder.show(Notice(f"A keep-alive failed, and the work goes on: {error}"))
            return
        if usage:
            rates = self._client.rates(usage.prompt)
            wait.spent += rates.cost(usage) if rates else 0
            wait.missed = not usage.cache_read or isinstance(self._recorder.log.events[-1], Miss)


class _Wait:
    def __init__(self, began: float, tokens: int, added: int) -> None:
        self.began = began
        self.tokens = tokens
        self.kind: WaitKind = "reply"
        self.pings = 0
        self.spent = 0.0
        self.missed = False
        self.tried_checkpoint = False
        self._added = added
        self._since = began
        self._seconds: dict[WaitKind, float] = {}

    def turn_to(self, kind: WaitKind, now: float) -> None:
        self._seconds[self.kind] = self._seconds.get(self.kind, 0) + now - self._since
        self.kind, self._since = kind, now

    def summary(self, now: float, returned: bool) -> Wait:
        """It counts as the kind that took the longest."""
        self.turn_to(self.kind, now)
        kind = max(self._seconds, key=self._seconds.__getitem__)
        return Wait(kind, max(now - self.began, 0), returned, self.tokens, self._added)
