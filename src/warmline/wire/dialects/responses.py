"""OpenAI's Responses API, with the history held by us and not by the server."""

from collections.abc import Iterator

from warmline.wire import blocks
from warmline.wire.dialects.dialect import Codec, Dialect, unstreamed
from warmline.wire.failures import error_type, stream_failure
from warmline.wire.messages import (
    AssistantTurn,
    Delta,
    Image,
    Json,
    NoteText,
    Reasoning,
    ReplyPart,
    Text,
    ToolCall,
    ToolSpec,
    UserTurn,
)
from warmline.wire.parser import ReplyParser, parsed_call
from warmline.wire.prompt import Block, Section
from warmline.wire.request import Capabilities, Request
from warmline.wire.usage import Usage, billed_dollars, inclusive_usage


def headers(capabilities: Capabilities, key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def encode(request: Request) -> Json:
    capabilities = request.capabilities
    body: Json = {
        "model": request.model,
        "tools": [_tool(tool) for tool in request.head.tools],
        "input": list(_items(request)),
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if request.effort:
        body["reasoning"] = {"effort": request.effort}
    if capabilities.shows_reasoning:
        body.setdefault("reasoning", {})["summary"] = "auto"
    if capabilities.tools_as_item:
        body["input"].insert(0, _tools_item(body.pop("tools")))
    if request.max_output and not capabilities.refuses_output_limit:
        body["max_output_tokens"] = request.max_output
    if capabilities.cache_key_field:
        body[capabilities.cache_key_field] = request.cache_key
    if capabilities.markers == "breakpoint":
        body["prompt_cache_options"] = {"mode": "explicit"}
    if request.keepalive:
        body.setdefault("prompt_cache_options", {})["prewarm"] = True
    else:
        body["stream"] = True
    return body


def _tool(tool: ToolSpec) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": False,
    }


def _tools_item(tools: list[Json]) -> Json:
    return {"type": "additional_tools", "role": "developer", "tools": tools}


def _items(request: Request) -> Iterator[Json]:
    # Not `instructions`: some models render that after the input, where it is never cached.
    tiers = [_part(Text(tier)) for tier in request.head.tiers]
    if request.capabilities.markers == "breakpoint":
        for tier in tiers:
            _mark(tier, request.markers.head_ttl)
    yield _message("developer", tiers)
    for index, turn in enumerate(request.turns):
        if isinstance(turn, AssistantTurn):
            yield from map(_output_item, turn.parts)
        else:
            yield from _user_items(turn, request, marked=index in request.markers.turns)


def _user_items(turn: UserTurn, request: Request, *, marked: bool) -> list[Json]:
    content, notes = turn.split(request.capabilities.system_notes)
    # Only a list of parts can carry a marker, and other servers expect a string.
    as_parts = request.capabilities.markers == "breakpoint"
    items: list[Json] = []
    for result in turn.results:
        parts = [_part(part) for part in result.parts]
        output = parts if as_parts or result.images else result.parts[0].text
        items.append({"type": "function_call_output", "call_id": result.call_id, "output": output})
    if content:
        items.append(_message("user", [_part(part) for part in content]))
    if notes:
        items.append(_message("developer", [_part(note) for note in notes]))
    if marked:
        _mark((items[-1].get("content") or items[-1]["output"])[-1], request.markers.ttl)
    if turn.effort:
        # After the results, which belong next to their calls; before the marked end of the turn.
        update = {"type": "configuration_update", "reasoning": {"effort": turn.effort}}
        items.insert(len(turn.results), update)
    if turn.tools:
        items.insert(len(turn.results), _tools_item([_tool(tool) for tool in turn.tools]))
    return items


def _message(role: str, content: list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}


def _part(part: Text | NoteText | Image) -> Json:
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    return {"type": "input_text", "text": part.text}


def _mark(part: Json, ttl: str | None) -> None:
    part["prompt_cache_breakpoint"] = {"mode": "explicit"} | ({"ttl": ttl} if ttl else {})


def _output_item(part: ReplyPart) -> Json:
    match part:
        case Reasoning():
            return part.native
        case ToolCall():
            call = {"call_id": part.id, "name": part.name, "arguments": part.arguments}
            return {"type": "function_call"} | call | (part.native or {})
        case Text(native=dict() as native) if "id" in native:
            content = [{"type": "output_text", "text": part.text, "annotations": []}]
            return _message("assistant", content) | {"status": "completed"} | native
        case Text():
            message = {"type": "message", "role": "assistant", "content": part.text}
            return message | (part.native or {})


def read_usage(raw: Json) -> Usage:
    details = raw.get("input_tokens_details") or {}
    split = details.get("cache_write_tokens_details") or {}
    return inclusive_usage(
        int(raw.get("input_tokens") or 0),
        int(raw.get("output_tokens") or 0),
        read=details.get("cached_tokens"),
        written=details.get("cache_write_tokens") or raw.get("cache_creation_input_tokens"),
        writes_by_ttl={ttl: split.get(f"ttl_{ttl}_tokens") or 0 for ttl in ("30m", "12h")},
        dollars=billed_dollars(raw),
    )


class Parser(ReplyParser):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._streamed_text = ""
        self._raw_usage: Json | None = None

    def _read_event(self, event: Json) -> Iterator[Delta]:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._streamed_text += event["delta"]
                yield Delta("text", event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                yield Delta("reasoning", event["delta"])
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                yield Delta("reasoning", "\n\n")
            case "response.output_item.added":
                self.is_working = event["item"]["type"] in ("reasoning", "function_call")
                if event["item"]["type"] == "function_call":
                    yield Delta("tool_call", str(event["item"].get("name") or ""))
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._read_whole(event["response"])
            case "error":
                raise stream_failure(event)

    def _read_whole(self, body: Json) -> None:
        self._raw_usage = body.get("usage")
        if not body.keys() & {"output", "status", "error", "incomplete_details"}:
            raise LookupError("it has no `output`")
        if body.get("error") or body.get("status") == "failed":
            raise stream_failure(body.get("error") or "the response failed")
        # The streamed items come first: only they are sure to hold the encrypted reasoning.
        self._items += (body.get("output") or [])[len(self._items) :]
        reason = (body.get("incomplete_details") or {}).get("reason")
        contents = [part for item in self._items for part in item.get("content") or ()]
        if any(part["type"] == "refusal" for part in contents):
            reason = "refusal"
        status = body.get("status") or ""
        self._stop_reason = reason or ("length" if status == "incomplete" else status)

    def _parts(self) -> Iterator[ReplyPart]:
        # Some gateways stream the text, and never state it as an item.
        if self._streamed_text and all(item["type"] == "function_call" for item in self._items):
            yield Text(self._streamed_text)
        for item in self._items:
            native = {key: item[key] for key in ("id", "phase") if item.get(key)} or None
            match item["type"]:
                case "reasoning":
                    yield Reasoning(item)
                case "function_call":
                    call_id, name = item.get("call_id"), item.get("name")
                    yield parsed_call(call_id, name, item.get("arguments"), native)
                case "message":
                    contents = item.get("content") or ()
                    texts = (part.get("text") or part.get("refusal") for part in contents)
                    yield Text("".join(filter(None, texts)), native)

    def _usage(self) -> Usage | None:
        return read_usage(self._raw_usage) if self._raw_usage else None


def _item_blocks(item: Json, path: str, section: Section) -> Iterator[Block]:
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind == "message":
        yield from blocks.content(item.get("content"), f"{path}.content", section, item["role"])
    elif kind == "additional_tools":
        for index, definition in enumerate(item["tools"]):
            yield from blocks.tool(definition, f"{path}.tools[{index}]", section)
    else:
        item.pop("status", None)
        # An id is bookkeeping, unless it is all that names the item.
        if "call_id" in item or item.get("encrypted_content"):
            item.pop("id", None)
        by_model = kind == "reasoning" or kind.endswith("_call")
        yield blocks.typed_block(item, path, section, "assistant" if by_model else "user")


def error_body(status: int, message: str) -> Json:
    return {"error": {"message": message, "type": error_type(status), "param": None, "code": None}}


def _keepalive(body: Json) -> Json:
    options = body.get("prompt_cache_options") or {}
    return unstreamed(body) | {"prompt_cache_options": options | {"prewarm": True}}


def _lifetime_holders(body: Json) -> list[Json]:
    options = body["prompt_cache_options"] = body.get("prompt_cache_options") or {}
    # A breakpoint that states no lifetime takes that of the options.
    return [*(marker for marker in blocks.markers_in(body) if "ttl" in marker), options]


DIALECT = Dialect(
    name="responses",
    usual_provider="openai",
    path_pattern=r"/responses/*$",
    recognises=lambda fields, _: "input" in fields or "instructions" in fields,
    layout=(
        ("tools", "tools", blocks.tool),
        ("instructions", "system", blocks.system_part),
        ("input", "messages", _item_blocks),
    ),
    error_body=error_body,
    keepalive=_keepalive,
    lifetime_holders=_lifetime_holders,
    sells_lifetimes=True,
    text_part=lambda text: {"type": "input_text", "text": text},
    free_system_messages=True,
    codec=Codec("/responses", headers, encode, Parser, history_field="input"),
)
