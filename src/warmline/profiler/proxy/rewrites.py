"""Lengthens the cache lifetimes in another client's request. The prompt is not touched."""

from warmline.cache.rules import Rules
from warmline.wire.dialects.registry import DIALECTS
from warmline.wire.messages import Json


def lengthen(body: Json, dialect: str, rules: Rules, ttl: str) -> bool:
    """Gives every marker with a shorter lifetime this one. False if there was none."""
    markers = DIALECTS[dialect].lifetime_holders(body)
    wanted = rules.seconds(ttl) or 0
    shorter = [marker for marker in markers if (rules.seconds(marker.get("ttl")) or 0) < wanted]
    for marker in shorter:
        marker["ttl"] = ttl
    return bool(shorter)
