"""The settings outside a request's blocks that its cache depends on.

Session logs hold these, so each has one spelling, and a default is the same as no setting.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from warmline.wire.messages import Json

# Each parameter, with the values that mean the same as leaving it out.
_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "additionalModelRequestFields": (),
    "cache_salt": (),
    "cachedContent": (),
    "chat_template_kwargs": (),
    "inference_geo": ("global",),
    "output_config": (),
    "parallel_tool_calls": (True,),
    "prompt_cache_key": (),
    "reasoning": (),
    "reasoning_effort": (),
    "response_format": ({"type": "text"},),
    "service_tier": ("auto",),
    "session_id": (),
    "speed": ("standard",),
    "text": (),
    "thinking": (),
    "thinkingConfig": (),
    "tool_choice": ("auto", {"type": "auto"}),
    "toolChoice": ({"auto": {}},),
    "functionCallingConfig": ({"mode": "AUTO"},),
}
_MEMBER_DEFAULTS = {
    "disable_parallel_tool_use": False,
    "format": {"type": "text"},
    "verbosity": "medium",
}
# These shape only the reply, or what the server does about a mismatch.
_IGNORED_MEMBERS = frozenset({"block_binding", "display", "includeThoughts", "summary"})


def cache_parameters(fields: Mapping[str, msgspec.Raw]) -> Json:
    parameters = {}
    for name, defaults in _DEFAULTS.items():
        if name in fields:
            value = _without_defaults(msgspec.json.decode(fields[name]))
            if value not in (None, {}, *defaults):
                parameters[name] = value
    return parameters


def _without_defaults(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: member
        for key, member in value.items()
        if key not in _IGNORED_MEMBERS and member not in (None, _MEMBER_DEFAULTS.get(key))
    }
