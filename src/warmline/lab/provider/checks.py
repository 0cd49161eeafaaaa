"""What the real APIs refuse. Each check yields the reasons."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

import msgspec

from warmline.cache.rules import Rules
from warmline.lab.provider import signatures
from warmline.lab.script import Exchange
from warmline.wire.messages import Json

_MOST_MARKERS = 4
_NAME = "[a-zA-Z0-9_-]{1,128}"
_EFFORT_BETA = "mid-conversation-output-config"
# Claude Code 2.1.358 asks for the same feature by this name.
_OTHER_EFFORT_BETA = "per-turn-control"
_BINDING_BETA = "thinking-binding-controls"


def rejection(exchange: Exchange, rules: Rules) -> str | None:
    checks = {"anthropic": _anthropic, "responses": _responses, "chat": _chat, "gemini": _gemini}
    reasons = chain(checks[exchange.dialect](exchange, rules), _any_dialect(exchange, rules))
    return next(reasons, None)


def drops_unbound_reasoning(body: Json) -> bool:
    binding = (body.get("thinking") or {}).get("block_binding") or {}
    return binding.get("prefix_mismatch_behavior") == "drop_block"


def _any_dialect(exchange: Exchange, rules: Rules) -> Iterator[str]:
    body = exchange.json
    options = body.get("output_config") or body.get("reasoning") or {}
    effort = options.get("effort") or body.get("reasoning_effort")
    if effort and effort not in rules.efforts:
        yield f"this model does not support the effort {effort!r}"
    if rules.output_limit and body.get("max_tokens", 0) > rules.output_limit:
        yield f"max_tokens is above {rules.output_limit}, the maximum allowed for this model"
    if not rules.takes_betas and "anthropic-beta" in exchange.headers:
        yield "invalid beta flag"


def _call(name: str, call_id: str, rules: Rules) -> Iterator[str]:
    if not re.fullmatch(_NAME, name):
        yield f"a tool's name must match the pattern ^{_NAME}$"
    if not re.fullmatch(f"{_NAME}|{rules.call_id_pattern or _NAME}", call_id):
        yield f"a call's id must match the pattern ^{_NAME}$"


def _anthropic(exchange: Exchange, rules: Rules) -> Iterator[str]:
    body, blocks = exchange.json, exchange.prompt.blocks
    betas = exchange.headers.get("anthropic-beta", "")
    if "max_tokens" not in body or not body.get("messages"):
        yield "max_tokens and at least one message are required"
    if exchange.keepalive and _demands_output(body):
        yield "max_tokens: 0 cannot go with stream, a thinking budget, a format or a forced tool"
    yield from _markers(exchange, rules)
    yield from _automatic_marker(exchange)
    yield from _anthropic_pairs(body["messages"], rules)
    yield from _anthropic_roles(body["messages"], rules, betas)
    for block in blocks:
        if block.type == "text" and not block.content.strip():
            yield f"{block.path}: text content blocks must contain non-whitespace text"
    for block in signatures.altered(blocks):
        yield f"{block.path}: invalid `signature` in `thinking` block"
    if drops_unbound_reasoning(body):
        if _BINDING_BETA not in betas:
            yield f"thinking.block_binding needs the beta {_BINDING_BETA}"
    elif rules.binds_reasoning:
        for block in signatures.unbound(blocks):
            yield f"{block.path}: this `thinking` block is bound to a different conversation"


def _demands_output(body: Json) -> bool:
    return bool(
        body.get("stream")
        or (body.get("thinking") or {}).get("type") == "enabled"
        or (body.get("output_config") or {}).get("format")
        or (body.get("tool_choice") or {}).get("type") in ("any", "tool")
    )


def _markers(exchange: Exchange, rules: Rules) -> Iterator[str]:
    marked = [block for block in exchange.prompt.blocks if block.marker is not None]
    if len(marked) > _MOST_MARKERS:
        yield f"a maximum of 4 blocks with cache_control may be provided; found {len(marked)}"
    for block in marked:
        if block.type == "reasoning" or block.marker not in ("", "5m", "1h"):
            yield f"{block.path}: this cache_control is not permitted"
    for earlier, later in pairwise(marked):
        if later.marker == "1h" and earlier.marker != "1h":
            yield f"{later.path}: a ttl='1h' cache_control must not come after a ttl='5m' one"


def _automatic_marker(exchange: Exchange) -> Iterator[str]:
    """The prompt shows it in place of the last block's own marker, which counts all the same."""
    automatic = exchange.json.get("cache_control")
    content = _listed(exchange.json["messages"][-1].get("content"))
    if not (automatic and content and (own := content[-1].get("cache_control"))):
        return
    if sum(block.marker is not None for block in exchange.prompt.blocks) == _MOST_MARKERS:
        yield "a maximum of 4 blocks with cache_control leaves no room for the top-level one"
    if own.get("ttl", "5m") != automatic.get("ttl", "5m"):
        yield "the last block's cache_control has another ttl than the top-level one"


def _anthropic_pairs(messages: list[Json], rules: Rules) -> Iterator[str]:
    waiting: list[str] = []
    used: set[str] = set()
    for index, message in enumerate(messages):
        content = message.get("content") or []
        for block in content if isinstance(content, list) else [{"type": "text"}]:
            if block["type"] == "tool_result":
                if block["tool_use_id"] not in waiting:
                    yield f"messages.{index}: unexpected `tool_use_id` {block['tool_use_id']}"
                waiting.remove(block["tool_use_id"])
                if {"type": "text", "text": ""} in _listed(block.get("content")):
                    yield f"messages.{index}: text content blocks must be non-empty"
                kinds = {part["type"] for part in _listed(block.get("content"))}
                if block.get("is_error") and kinds - {"text"}:
                    yield f"messages.{index}: all content must be type `text` if `is_error` is true"
            elif waiting and message["role"] != "assistant":
                yield f"messages.{index}: `tool_use` ids lack `tool_result` blocks: {waiting}"
            elif block["type"] == "tool_use":
                if block["id"] in used or not isinstance(block["input"], dict):
                    yield f"messages.{index}: `tool_use` needs a unique id and an object as input"
                yield from _call(block["name"], block["id"], rules)
                used.add(block["id"])
                waiting.append(block["id"])
        if waiting and (message["role"] != "assistant" or index == len(messages) - 1):
            yield f"messages.{index}: `tool_use` ids lack `tool_result` blocks: {waiting}"


def _listed(content: object) -> list[Json]:
    return content if isinstance(content, list) else []


def _anthropic_roles(messages: list[Json], rules: Rules, betas: str) -> Iterator[str]:
    roles = [None, *(message["role"] for message in messages), None]
    takes_effort = rules.appends_effort and (_EFFORT_BETA in betas or _OTHER_EFFORT_BETA in betas)
    if roles[-2] == "assistant":
        yield "the conversation must end with a user message"
    for index, message in enumerate(messages):
        content = message.get("content")
        if not content and not message.get("output_config"):
            yield f"messages.{index}: content must not be empty"
        if isinstance(content, list) and content and content[-1]["type"] == "thinking":
            yield f"messages.{index}: the final block of a message cannot be `thinking`"
        if message["role"] != "system":
            continue
        if not (rules.system_notes or rules.appends_effort):
            yield f"messages.{index}: this model takes no system messages among the others"
        if content and (roles[index] != "user" or roles[index + 2] not in ("assistant", None)):
            yield f"messages.{index}: a system message must follow a user turn and precede a reply"
        if message.get("output_config") and not takes_effort:
            yield f"messages.{index}: output_config needs a newer model and the beta {_EFFORT_BETA}"


def _responses(exchange: Exchange, rules: Rules) -> Iterator[str]:
    items = _listed(exchange.json["input"])
    kinds = [item.get("type", "message") for item in items]
    calls = [
        item["call_id"] for item, kind in zip(items, kinds, strict=True) if kind.endswith("_call")
    ]
    outputs = [item["call_id"] for item in items if item.get("type", "").endswith("_call_output")]
    if sorted(calls) != sorted(outputs) or len(set(calls)) < len(calls):
        yield f"calls and outputs do not pair up: {sorted(set(calls) ^ set(outputs))}"
    for item, kind in zip(items, kinds, strict=True):
        if kind == "function_call":
            yield from _call(item["name"], item["call_id"], rules)
    markers = {block.marker for block in exchange.prompt.blocks} - {None}
    if markers and rules.markers != "breakpoint":
        yield "prompt_cache_breakpoint is not supported with this model"
    for ttl in (markers | {exchange.prompt.implicit_marker}) - {None, "", *rules.lifetimes}:
        yield f"this model has no cache lifetime {ttl!r}"
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=False):
        if item.get("type") == "reasoning":
            if not str(item.get("encrypted_content")).startswith("sealed-"):
                yield f"the encrypted content of item {item.get('id')} could not be verified"
            if following.get("role", "assistant") != "assistant":
                yield f"item {item.get('id')} of type 'reasoning' lacks its required following item"
        repeated = following.get("type") == item.get("type")
        if item.get("type") == "configuration_update" and (repeated or not rules.appends_effort):
            yield "configuration_update needs a newer model, and must not repeat"


def _chat(exchange: Exchange, rules: Rules) -> Iterator[str]:
    if rules.markers == "cache_control":
        yield from _markers(exchange, rules)
    yield from _chat_by_model(exchange, rules)
    waiting: list[str] = []
    messages: list[Json] = [*exchange.json["messages"], {"role": "end"}]
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield f"messages.{index}: a tool message must answer a call just before it"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            yield f"messages.{index}: tool_calls must be followed by their tool messages: {waiting}"
        elif message["role"] == "assistant":
            yield from (f"messages.{index}: {why}" for why in _chat_reply(message, exchange, rules))
            waiting = [call["id"] for call in message.get("tool_calls") or ()]


def _chat_by_model(exchange: Exchange, rules: Rules) -> Iterator[str]:
    """What the model behind a gateway refuses, although the dialect allows it."""
    messages = exchange.json["messages"]
    ids = [call["id"] for message in messages for call in message.get("tool_calls") or ()]
    if len(set(ids)) < len(ids):
        yield "tool call ids must be unique"
    for block in exchange.prompt.blocks if rules.caching == "markers" else ():
        if block.type == "text" and not block.content.strip():
            yield f"{block.path}: text content blocks must contain non-whitespace text"
    if rules.strict_turns:
        if ("tool", "user") in pairwise(message["role"] for message in messages):
            yield "Unexpected role 'user' after role 'tool'"
        for call_id in ids:
            if not re.fullmatch("[a-zA-Z0-9]{9}", call_id):
                yield f"Tool call id was {call_id} but must be a-z, A-Z, 0-9, with a length of 9."


def _chat_reply(message: Json, exchange: Exchange, rules: Rules) -> Iterator[str]:
    calls = message.get("tool_calls") or []
    if not calls and not message.get("content"):
        yield "an assistant message needs content or tool_calls"
    needed = rules.requires_reasoning if exchange.json.get("tools") else None
    if needed == "reasoning_content" and needed not in message:
        yield "reasoning_content must be passed back"
    if needed == "thought_signature" and calls and "extra_content" not in calls[0]:
        yield "a function call is missing its thought_signature"
    for call in calls:
        yield from _call(call["function"]["name"], call["id"], rules)
        try:
            msgspec.json.decode(call["function"]["arguments"])
        except msgspec.DecodeError:
            yield "the arguments of a call are not JSON"


def _gemini(exchange: Exchange, rules: Rules) -> Iterator[str]:
    turns: list[Json] = [*exchange.json["contents"], {"parts": []}]
    for index, (turn, following) in enumerate(pairwise(turns)):
        calls = sum("functionCall" in part for part in turn["parts"])
        if calls != sum("functionResponse" in part for part in following["parts"]):
            yield f"contents.{index}: each function call needs a response in the next turn"
