"""Frozen views of an agent's state, for front ends to show."""

from pathlib import Path

from msgspec import Struct

from warmline.agent.parts import Parts
from warmline.cache.policy import Decision
from warmline.session.breakdown import window_shares
from warmline.session.events import Route, TodoItem


class Status(Struct, frozen=True, kw_only=True):
    """Cheap enough for a status line: no request is encoded, and no price list loaded."""

    workspace: Path
    route: Route
    mode: str
    effort: str | None
    efforts: tuple[str, ...]
    """The levels that the model offers."""
    steps: int
    has_history: bool
    used_tokens: int | None
    """The last request's prompt, as billed. None until one is known."""
    context_window: int
    is_warm: bool
    warm_seconds: float | None
    """Until the cache entry expires. None where that is not known."""
    at_expiry: Decision | None
    """What the keeper plans. None when it is not at work."""
    has_checkpoint: bool
    todos: tuple[TodoItem, ...]
    jobs: dict[str, str]
    """The title of each running job and subagent, by name."""


class NextRequest(Struct, frozen=True):
    """An estimate of what the next step would send."""

    tokens: int
    shares: dict[str, float]
    """What fills the window, as shares of `tokens`."""


def current_status(parts: Parts) -> Status:
    conversation, client = parts.conversation, parts.client
    cached, until = conversation.cached, client.warm_until
    return Status(
        workspace=parts.runtime.workspace,
        route=conversation.route,
        mode=parts.notes.mode,
        effort=conversation.effort or client.rules.default_effort,
        efforts=tuple(client.rules.efforts),
        steps=conversation.steps,
        has_history=bool(conversation.history.turns),
        used_tokens=cached.usage.prompt if cached and cached.usage else None,
        context_window=client.context_window,
        is_warm=client.is_warm,
        warm_seconds=None if until is None else max(until - parts.runtime.clock.now(), 0),
        at_expiry=parts.keeper.outlook(),
        has_checkpoint=bool(conversation.checkpoint),
        todos=tuple(conversation.todos),
        jobs=parts.background.running(),
    )


def next_request(parts: Parts) -> NextRequest:
    return NextRequest(parts.client.prepare().tokens, window_shares(parts.conversation))
