"""The only two changes that the proxy ever makes to a body. Neither touches the prompt."""

from collections.abc import Iterator
from typing import Any

from warmline.cache.rules import Rules
from warmline.wire.messages import Json

# Where blocks are found. A tool's schema or arguments may hold a `cache_control` of their own.
_HOLDERS = ("tools", "system", "messages", "input", "content", "output")


def lengthen(body: Json, dialect: str, rules: Rules, ttl: str) -> bool:
    """Gives every marker with a shorter lifetime this one. False if there was none."""
    markers = list(_markers(body))
    if dialect == "responses":
        body["prompt_cache_options"] = body.get("prompt_cache_options") or {}
        # A breakpoint that states no lifetime takes that of the options.
        markers = [marker for marker in markers if "ttl" in marker] + [body["prompt_cache_options"]]
    wanted = rules.seconds(ttl) or 0
    shorter = [marker for marker in markers if (rules.seconds(marker.get("ttl")) or 0) < wanted]
    for marker in shorter:
        marker["ttl"] = ttl
    return bool(shorter)


def as_keepalive(body: Json, dialect: str) -> Json | None:
    """The same prompt, asking for no output. None where the API would refuse that."""
    quiet = {key: value for key, value in body.items() if key not in ("stream", "stream_options")}
    if dialect == "responses":
        options = body.get("prompt_cache_options") or {}
        return quiet | {"prompt_cache_options": options | {"prewarm": True}}
    # To drop any of these would change the cache's key.
    refused = (
        (body.get("thinking") or {}).get("type") == "enabled"
        or (body.get("output_config") or {}).get("format")
        or (body.get("tool_choice") or {}).get("type") in ("any", "tool")
    )
    return quiet | {"max_tokens": 0} if dialect == "anthropic" and not refused else None


def _markers(holder: Any) -> Iterator[Json]:
    if not isinstance(holder, dict):
        return
    for key in ("cache_control", "prompt_cache_breakpoint"):
        if holder.get(key):
            yield holder[key]
    for key in _HOLDERS:
        if isinstance(members := holder.get(key), list):
            for member in members:
                yield from _markers(member)
