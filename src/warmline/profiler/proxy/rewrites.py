"""The changes behind `--ttl` and `--keep-warm`: pure functions from body to body.

Neither touches the prompt.
"""

import msgspec

from warmline.cache.rules import Rules
from warmline.wire.dialects.registry import DIALECTS


def with_lifetime(body: bytes, dialect: str, rules: Rules, ttl: str) -> bytes:
    """Give every marker with a shorter lifetime this one. The same bytes if there is none."""
    fields = msgspec.json.decode(body)
    markers = DIALECTS[dialect].lifetime_holders(fields)
    wanted = rules.seconds(ttl) or 0
    shorter = [marker for marker in markers if (rules.seconds(marker.get("ttl")) or 0) < wanted]
    for marker in shorter:
        marker["ttl"] = ttl
    return msgspec.json.encode(fields) if shorter else body


def as_keepalive(body: bytes, dialect: str) -> bytes | None:
    """The same prompt, asking for no output. None where the API would refuse that."""
    fields = DIALECTS[dialect].keepalive(msgspec.json.decode(body))
    return None if fields is None else msgspec.json.encode(fields)
