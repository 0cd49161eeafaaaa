"""Switches of effort and model. Each is appended where it can be, and else priced and declared."""

from pathlib import Path

from msgspec.structs import replace

from warmline.agent.model.client import ModelClient
from warmline.agent.model.routes import check_effort, new_route, same_server_route
from warmline.agent.model.url_trust import require_trusted_url, url_source
from warmline.agent.questions import WORTH_ASKING
from warmline.agent.runtime import Runtime
from warmline.agent.scope import AgentScope
from warmline.session.conversation import Conversation
from warmline.session.events import EffortChanged, RouteChanged, UrlSource
from warmline.session.live import Notice
from warmline.session.recorder import Recorder
from warmline.text import dollars

# For an unpriced model: about what five cents buys at a mid-priced one.
_WORTH_ASKING_TOKENS = 20_000


def break_warning(
    client: ModelClient,
    action: str,
    tokens: int,
    model: str | None = None,
    extra_dollars: float = 0,
) -> str | None:
    """What to say before breaking a warm cache, if the price is worth a question."""
    price = client.break_price(tokens, model)
    price = None if price is None else price + extra_dollars
    is_small = tokens < _WORTH_ASKING_TOKENS if price is None else price < WORTH_ASKING
    if is_small or not client.is_warm:
        return None
    return f"{action} breaks the warm cache: about {tokens:,} tokens again, {dollars(price)}."


def effort_breaks(conversation: Conversation, client: ModelClient, effort: str) -> bool:
    changes = effort != (conversation.effort or client.rules.default_effort)
    has_sent = conversation.ancestor is not None
    return changes and has_sent and not conversation.route.capabilities.appends_effort


def switch_effort(recorder: Recorder, client: ModelClient, effort: str) -> None:
    conversation = recorder.conversation
    check_effort(client.rules, conversation.route.model, effort)
    current = conversation.effort or client.rules.default_effort
    if effort == current:
        return
    appended = conversation.route.capabilities.appends_effort and bool(conversation.history.turns)
    if effort_breaks(conversation, client, effort):
        reason = f"effort went from {current or 'the default'} to {effort}"
        client.declare_break("parameter", reason, client.prepare().tokens)
    recorder.record(EffortChanged(effort, appended))


def switch_route(
    runtime: Runtime,
    recorder: Recorder,
    client: ModelClient,
    scope: AgentScope,
    model: str,
    base_url: str | None,
) -> None:
    conversation = recorder.conversation
    current = conversation.route
    endpoint = runtime.endpoints.of(model)
    endpoint.check()
    same_provider = endpoint is runtime.endpoints.of(current.model)
    chosen = endpoint.chosen_url(model, base_url)
    keeps_url = same_provider and not chosen
    if keeps_url:
        require_trusted_url(runtime, current, Path(recorder.log.header.workspace))
    if model == current.model:
        if chosen:
            _switch_url(recorder, chosen, url_source(runtime, model, base_url))
        return
    if keeps_url:
        route = same_server_route(runtime, current, model, scope.role, scope.kind)
    else:
        route = new_route(runtime, model, base_url, scope.role, scope.kind)
    if conversation.ancestor is not None:
        reason = f"the model went from {current.model} to {model}"
        client.declare_break("model", reason, client.prepare().tokens, model)
    recorder.record(RouteChanged(route))
    if conversation.effort and conversation.effort not in client.rules.efforts:
        usual = client.rules.default_effort or "medium"
        recorder.record(EffortChanged(usual if usual in client.rules.efforts else "", False))


def _switch_url(recorder: Recorder, url: str, source: UrlSource) -> None:
    current = recorder.conversation.route
    moved = url != current.base_url
    # A URL that the user has once chosen stays theirs, though a repository names it too.
    if moved or current.url_source not in ("user", source):
        recorder.record(RouteChanged(replace(current, base_url=url, url_source=source)))
    if moved:
        recorder.show(Notice(f"Now using {url}, not {current.base_url}.", "info"))
