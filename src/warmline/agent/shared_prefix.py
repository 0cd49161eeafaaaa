"""A session as the prefix that a fleet's tasks fork, or as one of those forks."""

from collections.abc import Iterable

from msgspec.structs import replace

from warmline.agent.execution.subagents import detach_from_parent
from warmline.agent.model.client import Outgoing
from warmline.agent.model.lifetimes import longest_ttl, role_ttl
from warmline.agent.parts import Parts
from warmline.session.events import RouteChanged, UserMessage
from warmline.wire.messages import Text, UserTurn
from warmline.wire.usage import Usage

# A request needs a message. This one stands after the last marker, so it is not written.
_PLACEHOLDER = UserTurn(content=(Text("Wait for your task."),))


class SharedPrefix:
    def __init__(self, parts: Parts) -> None:
        self._runtime = parts.runtime
        self._scope = parts.scope
        self._recorder = parts.recorder
        self._conversation = parts.conversation
        self._client = parts.client

    @property
    def ttl(self) -> str | None:
        """The lifetime of the entry that a keep-alive refreshes."""
        route = self._conversation.route
        return route.ttl if self._conversation.history.turns[:-1] else route.head_ttl

    @property
    def tokens(self) -> int:
        """Estimated."""
        return self._keepalive_request().tokens

    def outlast(self, lifetimes: Iterable[tuple[str, str | None]]) -> None:
        """Last as long as each role's lifetime, as a shorter entry cannot start a longer one."""
        route, rules = self._conversation.route, self._client.rules
        wanted = [
            role_ttl(self._runtime, route.model, role, "headless") if ttl == "auto" else ttl
            for role, ttl in lifetimes
        ]
        ttl = longest_ttl(rules, wanted)
        head_ttl = longest_ttl(rules, [ttl, route.head_ttl])
        self._recorder.record(RouteChanged(replace(route, ttl=ttl, head_ttl=head_ttl)))

    def seal(self, last_message: str | None) -> None:
        """End the prefix. Its last reply is cached only once a message has followed it."""
        if last_message:
            self._recorder.record(UserMessage((Text(last_message),)))
        detach_from_parent(self._recorder)

    def join(self, key_suffix: str) -> None:
        """Give a new fork its own cache key and lifetime, which cannot outlast the prefix's."""
        route, scope = self._conversation.route, self._scope
        own = role_ttl(self._runtime, route.model, scope.role, scope.kind)
        ttl = min(own, route.ttl, key=lambda ttl: self._client.rules.seconds(ttl) or 0)
        self._recorder.record(RouteChanged(replace(route, ttl=ttl, key_suffix=key_suffix)))

    async def keep_alive(self, key_suffix: str) -> Usage | None:
        """Write or refresh the prefix under one cache key."""
        route = self._conversation.route
        if key_suffix != route.key_suffix:
            self._recorder.record(RouteChanged(replace(route, key_suffix=key_suffix)))
        return (await self._client.send(self._keepalive_request())).usage

    def _keepalive_request(self) -> Outgoing:
        if briefed := self._conversation.history.turns[:-1]:
            return self._client.prepare("keepalive", briefed)
        return self._client.prepare("keepalive", [_PLACEHOLDER], frozenset())
