"""Notices when the server read less from its cache than it should have."""

from warmline.cache.rules import Rules
from warmline.session.conversation import Conversation
from warmline.session.events import Miss
from warmline.text import duration
from warmline.wire.messages import Text, UserTurn
from warmline.wire.usage import Usage


def find_miss(
    conversation: Conversation, rules: Rules, turns: int, usage: Usage, started: float
) -> Miss | None:
    """Asked before the reply is logged, while `cached` still describes the request before."""
    cached = conversation.cached
    if not (cached and cached.usage and usage.cache_reported) or turns < cached.turns:
        return None
    lost = min(cached.usage.prompt, usage.prompt) - usage.cache_read
    if cached.usage.prompt < rules.min_tokens or lost <= rules.allowance:
        return None
    idle = started - (conversation.touched_at or started)
    lifetime = rules.seconds(conversation.route.ttl)
    if lifetime and idle >= lifetime:
        return Miss("expired", f"idle {duration(idle)}, past its {duration(lifetime)}", lost)
    if cached.base_url != conversation.route.base_url:
        return Miss("route", f"the base URL is now {conversation.route.base_url}", lost)
    if not rules.keeps_reasoning and usage.cache_read and _user_spoke(conversation, cached.turns):
        return Miss("thinking_dropped", "this model drops its reasoning at a user message", lost)
    is_marked = conversation.route.capabilities.markers != "none"
    if rules.caching == "markers" and not is_marked:
        return Miss("no_marker", "this model caches only at markers, and none was sent", lost)
    if rules.caching == "markers" and not (usage.cache_read or usage.cache_write):
        return Miss("marker_stripped", "nothing was cached, so a gateway drops the markers", lost)
    return Miss("unexplained", "the server missed, although the request extended the last", lost)


def _user_spoke(conversation: Conversation, since: int) -> bool:
    turns = [turn for turn in conversation.history.turns[since:] if isinstance(turn, UserTurn)]
    return any(isinstance(part, Text) for turn in turns for part in turn.content)
