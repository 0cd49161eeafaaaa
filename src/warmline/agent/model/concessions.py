"""Answers a refusal that names its cause, by giving up the feature that the server objects to.

The change is logged, so it holds for the rest of the session, and it is a declared break.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from warmline.agent.model.client import ModelClient, Outgoing
from warmline.session.events import EffortChanged, Route, RouteChanged, Simplified
from warmline.session.history import History, images_in
from warmline.session.recorder import Recorder
from warmline.wire.failures import ProviderError, mentions
from warmline.wire.messages import AssistantTurn, Text, Turn, legal_name


class Concession(Struct, frozen=True):
    phrases: tuple[str, ...]
    """Searched for in the server's error, as `mentions` does."""
    break_kind: str
    reason: str
    change: Callable[[Route], Route]


def with_capabilities(**changes: Any) -> Callable[[Route], Route]:
    return lambda route: replace(route, capabilities=replace(route.capabilities, **changes))


def without_betas(route: Route) -> Route:
    return replace(route, capabilities=route.capabilities.without_betas())


def _dropping_unbound_reasoning(route: Route) -> Route:
    change = with_capabilities(drops_unbound_reasoning=True)
    return change(route) if route.dialect == "anthropic" else route


def _unknown(*fields: str) -> tuple[str, ...]:
    """The ways in which servers say that they do not know a field."""
    words = ("extra", "unknown", "unrecognized", "unsupported", "not supported", "unexpected")
    return tuple(f"{field} … {word}" for field in fields for word in words)


_NO_IMAGES = Concession(
    ("image", "vision", "multimodal", "content must be a string"),
    "image_evicted",
    "the model cannot see images",
    with_capabilities(vision=False),
)
# The first that matches, and changes something, is made.
_CONCESSIONS = (
    Concession(
        ("bound to a different conversation",),
        "thinking_dropped",
        "the provider no longer accepts some earlier reasoning, and will drop it",
        _dropping_unbound_reasoning,
    ),
    Concession(
        ("is_error … true",),
        "history_edit",
        "the provider takes no image in a failed result",
        with_capabilities(text_only_errors=True),
    ),
    Concession(
        ("after role 'tool'", "tool call id was", "roles must alternate", "but got tool"),
        "history_edit",
        "the model is strict about the order of messages and the ids of calls",
        with_capabilities(strict_turns=True, system_notes=False),
    ),
    Concession(
        ("should be non-empty for object type",),
        "tool_set",
        "the provider takes no object without properties in a tool's schema",
        with_capabilities(needs_properties=True),
    ),
    Concession(
        ("reasoning summar", "reasoning.summary", "thinking … display"),
        "parameter",
        "the provider will not show reasoning",
        with_capabilities(shows_reasoning=False),
    ),
    Concession(
        ("max_tokens … maximum", "max_tokens … less than or equal", "max_tokens … valid range"),
        "parameter",
        "the route allows less output than the model does",
        with_capabilities(output_limit=None),
    ),
    Concession(
        _unknown("cache_control … ttl"),
        "parameter",
        "the route takes no lifetime in a marker",
        lambda route: replace(route, ttl=None, head_ttl=None),
    ),
    Concession(
        _unknown("cache_control", "prompt_cache_breakpoint", "prompt_cache_options"),
        "history_edit",
        "the route takes no cache markers",
        with_capabilities(markers="none"),
    ),
    Concession(
        _unknown("prompt_cache_key", "session_id"),
        "parameter",
        "the route takes no cache key",
        with_capabilities(cache_key_field=None),
    ),
    Concession(
        _unknown("stream_options"),
        "parameter",
        "the route cannot be asked for usage, and may report none",
        with_capabilities(refuses_stream_options=True),
    ),
    Concession(
        ('role "system"', "role 'system'", "system message must be at the beginning"),
        "history_edit",
        "the route takes no system message after the first",
        lambda route: with_capabilities(system_notes=False)(without_betas(route)),
    ),
    Concession(
        ("anthropic-beta", "anthropic_beta", "beta flag", "extra inputs", "tool_addition"),
        "parameter",
        "the route does not take the API's beta features",
        without_betas,
    ),
)
# Objections to something that a model wrote earlier, as after a change of account or of gateway.
_ABOUT_REPLIES = (
    "bound to a different conversation",
    "signature … thinking",
    "thought signature … valid",
    "thought signature … corrupt",
    "encrypted content",
    "encrypted_content",
    "item … not found",
    "duplicate item",
    "item … required following item",
    "item … required 'reasoning' item",
    "tool_use … id … pattern",
    "tool_call … id … too long",
    "call_id … too long",
    *_unknown("reasoning_content", "reasoning_details"),
)


class Concessions:
    """Those of one step. None is made twice, so two cannot undo each other for ever."""

    def __init__(self, recorder: Recorder, client: ModelClient) -> None:
        self._recorder = recorder
        self._client = client
        self._made: set[str] = set()

    def make(self, error: ProviderError, outgoing: Outgoing) -> bool:
        """True if the session changed, so that its next request is worth sending."""
        conversation = self._recorder.conversation
        rewritten = max(outgoing.tokens - self._client.head_tokens, 0)
        for concession in _matching(error, conversation.history):
            route = concession.change(conversation.route)
            if route != conversation.route and self._is_first(concession.reason):
                self._client.declare_break(concession.break_kind, concession.reason, rewritten)
                change_route(self._recorder, route)
                return True
        if error.kind not in ("rejected", "reasoning_bound", "not_found"):
            return False
        effort = conversation.base_effort
        if effort and effort not in self._client.rules.efforts:
            self._client.declare_break("parameter", f"the model has no effort {effort}", rewritten)
            self._recorder.record(EffortChanged("", appended=False))
            return True
        turns = conversation.history.turns
        is_odd = error.kind == "rejected" and _has_odd_replies(turns)
        reason = "the provider refuses something in the model's earlier replies"
        about_replies = len(turns) > 1 and mentions(str(error), _ABOUT_REPLIES)
        if (is_odd or about_replies) and self._is_first(reason):
            self._client.declare_break("thinking_dropped", reason, rewritten)
            self._recorder.record(Simplified())
            return True
        return False

    def _is_first(self, reason: str) -> bool:
        is_first = reason not in self._made
        self._made.add(reason)
        return is_first


def change_route(recorder: Recorder, route: Route) -> None:
    """Reasoning that is bound to the old prefix goes, unless the provider will drop it itself."""
    recorder.record(RouteChanged(route))
    if route.capabilities.binds_reasoning and not route.capabilities.drops_unbound_reasoning:
        recorder.record(Simplified())


def _matching(error: ProviderError, history: History) -> Iterator[Concession]:
    if error.kind == "no_images":
        yield _NO_IMAGES
    # A local server reports what its chat template refuses as a failure of its own.
    elif error.kind in ("rejected", "reasoning_bound") or error.status == 500:
        yield from (each for each in _CONCESSIONS if mentions(str(error), each.phrases))
        # Whatever its words, a server that has never taken an image probably takes none.
        is_first = images_in(history.turns) and not images_in(history.turns[: history.accepted])
        if is_first and mentions(str(error), _NO_IMAGES.phrases):
            yield _NO_IMAGES


def _has_odd_replies(turns: Sequence[Turn]) -> bool:
    """The first release logged these as they came."""
    replies = [turn for turn in turns if isinstance(turn, AssistantTurn)]
    calls = [call for reply in replies for call in reply.calls]
    texts = [part.text for reply in replies for part in reply.parts if isinstance(part, Text)]
    return (
        len({call.id for call in calls}) < len(calls)
        or any(word != legal_name(word) for call in calls for word in (call.name, call.id))
        or not all(text.strip() for text in texts)
    )
