"""Chat Completions, as OpenAI defined it and as everyone else extended it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from warmline.wire import blocks
from warmline.wire.dialects import responses
from warmline.wire.dialects.anthropic import cache_control
from warmline.wire.dialects.dialect import Codec, Dialect, has_messages
from warmline.wire.failures import stream_failure
from warmline.wire.messages import (
    AssistantTurn,
    Delta,
    Image,
    Json,
    NoteText,
    Reasoning,
    ReplyPart,
    Text,
    UserTurn,
    is_json_object,
)
from warmline.wire.parser import ReplyParser, arguments_text, parsed_call
from warmline.wire.prompt import Block, Section
from warmline.wire.request import Capabilities, Request
from warmline.wire.usage import Usage, billed_dollars, inclusive_usage

# Gemini documents this stand-in for calls that it did not make itself.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_BETWEEN_TOOL_AND_USER = AssistantTurn((Text("(I have the results.)"),))
# The names that OpenAI, DeepSeek, OpenRouter, vLLM and LiteLLM give the same two counts.
_READ_COUNTS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
_WRITE_COUNTS = (
    "cache_write_tokens",
    "created_cache_tokens",
    "cache_creation_tokens",
    "cache_creation_input_tokens",
)
_SIGNS = (
    rb'"(?:tool_calls|tool_call_id|image_url|reasoning_content|reasoning_effort|stream_options'
    rb'|max_completion_tokens|prompt_cache_key)"\s*:|"type"\s*:\s*"function"'
)


def encode(request: Request) -> Json:
    body: Json = {
        "model": request.model,
        "tools": [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                },
            }
            for tool in request.head.tools
        ],
        "messages": list(_messages(request)),
        "stream": True,
    }
    if not request.capabilities.refuses_stream_options:
        body["stream_options"] = {"include_usage": True}
    if request.effort:
        body["reasoning_effort"] = request.effort
    if request.keepalive:
        # The dialect has no request that generates nothing.
        body["max_tokens"] = 1
    elif request.max_output:
        body["max_tokens"] = request.max_output
    if request.capabilities.cache_key_field:
        body[request.capabilities.cache_key_field] = request.cache_key
    return body


def _messages(request: Request) -> Iterator[Json]:
    capabilities = request.capabilities
    system = _message("system", [Text(tier) for tier in request.head.tiers], capabilities)
    if capabilities.markers == "cache_control":
        for tier in system["content"]:
            tier["cache_control"] = cache_control(request.markers.head_ttl)
    yield system
    for index, turn in enumerate(request.turns):
        if isinstance(turn, AssistantTurn):
            yield _assistant_message(turn, capabilities)
            continue
        messages = list(_user_messages(turn, capabilities))
        if index in request.markers.turns and capabilities.markers == "cache_control":
            messages[-1]["content"][-1]["cache_control"] = cache_control(request.markers.ttl)
        yield from messages


def _user_messages(turn: UserTurn, capabilities: Capabilities) -> Iterator[Json]:
    content, notes = turn.split(capabilities.system_notes)
    # A tool message holds text alone, so its images follow as the user's.
    content[:0] = [image for result in turn.results for image in result.images]
    texts: list[list[Text | NoteText | Image]] = [[result.parts[0]] for result in turn.results]
    needs_reply = capabilities.strict_turns and texts and content
    if needs_reply and all(isinstance(part, NoteText) for part in content):
        texts[-1] += content
        content = []
    for result, parts in zip(turn.results, texts, strict=True):
        yield _message("tool", parts, capabilities) | {"tool_call_id": result.call_id}
    if needs_reply and content:
        yield _assistant_message(_BETWEEN_TOOL_AND_USER, capabilities)
    if content:
        yield _message("user", content, capabilities)
    if notes:
        yield _message("system", notes, capabilities)


def _message(
    role: str, parts: Sequence[Text | NoteText | Image], capabilities: Capabilities
) -> Json:
    """A string where that will do, since not every chat template takes a list of parts."""
    texts = [part.text for part in parts if not isinstance(part, Image)]
    if capabilities.markers != "cache_control" and len(texts) == len(parts):
        return {"role": role, "content": "\n\n".join(texts)}
    return {"role": role, "content": [_part(part) for part in parts]}


def _part(part: Text | NoteText | Image) -> Json:
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "text", "text": part.text}


def _assistant_message(turn: AssistantTurn, capabilities: Capabilities) -> Json:
    message: Json = {"role": "assistant", "content": turn.text or None}
    if capabilities.requires_reasoning == "reasoning_content":
        message["reasoning_content"] = ""
    for part in turn.parts:
        if isinstance(part, Reasoning):
            message |= part.native
    calls: list[Json] = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
            **(call.native or {}),
        }
        for call in turn.calls
    ]
    if calls:
        if capabilities.requires_reasoning == "thought_signature" and not turn.calls[0].native:
            calls[0] |= _UNSIGNED
        message["tool_calls"] = calls
    return message


def read_usage(raw: Json) -> Usage:
    details = raw.get("prompt_tokens_details") or {}
    prompt = int(raw.get("prompt_tokens") or 0)
    # Gemini leaves thinking out of the completion count, but not out of the total.
    output = max(raw.get("completion_tokens") or 0, (raw.get("total_tokens") or 0) - prompt)
    counts = [*details.items(), *raw.items()]
    reads = [count for name, count in counts if name in _READ_COUNTS and count is not None]
    split = details.get("cache_creation_token_details") or raw.get("cache_creation") or {}
    return inclusive_usage(
        prompt,
        int(output),
        read=max(reads, default=None),
        written=max((count or 0 for name, count in counts if name in _WRITE_COUNTS), default=0),
        writes_by_ttl={
            ttl: split.get(f"ephemeral_{ttl}_input_tokens") or 0 for ttl in ("5m", "1h")
        },
        dollars=billed_dollars(raw),
    )


def _read_timings(timings: Json) -> Usage:
    """llama.cpp sends these even to a client that did not ask for usage."""
    read = timings["cache_n"]
    return inclusive_usage(
        read + timings["prompt_n"], timings["predicted_n"], read=read, written=None
    )


def _content_deltas(content: Any, kind: Literal["text", "reasoning"] = "text") -> Iterator[Delta]:
    """Mistral and Databricks send a list of parts, whose thinking they do not need back."""
    if isinstance(content, list):
        for part in content:
            yield from _content_deltas(part, kind)
    elif isinstance(content, dict):
        thought = content.get("thinking") or content.get("summary")
        yield from _content_deltas(thought, "reasoning")
        is_thought = content.get("type") in ("thinking", "reasoning")
        yield from _content_deltas(content.get("text"), "reasoning" if is_thought else kind)
    elif content:
        yield Delta(kind, content)


class Parser(ReplyParser):
    def __init__(self) -> None:
        super().__init__()
        self._text = ""
        self._refused = False
        self._reasoning: Json = {}
        self._calls: list[Json] = []
        self._raw_usage: Json | None = None
        self._timings: Json = {}

    def _is_ping(self, event: Json) -> bool:
        """Also a chunk that holds nothing, which is how some gateways keep a connection open."""
        values = [event.get(key) for key in ("usage", "timings", "error", "energy")]
        for choice in event.get("choices") or ():
            values += [value for key, value in choice.items() if key not in ("index", "delta")]
            values += [value for key, value in (choice.get("delta") or {}).items() if key != "role"]
        return not any(values)

    def _read_event(self, event: Json) -> Iterator[Delta]:
        self._note_usage(event)
        self._timings = event.get("timings") or self._timings
        if event.get("error"):
            raise stream_failure(event["error"])
        for choice in event.get("choices") or ():
            self._note_usage(choice)
            yield from self._extend(choice.get("delta") or choice.get("message") or {})
            reason = choice.get("finish_reason")
            if reason == "error":
                raise stream_failure(choice.get("error") or "the server gave up on the reply")
            # A gateway's closing chunk may say "stop" after the real reason.
            if reason and (reason != "stop" or not self._stop_reason):
                self._stop_reason = "refusal" if self._refused else reason

    def _note_usage(self, holder: Json) -> None:
        usage = holder.get("usage")
        if usage and (usage.get("prompt_tokens") or not self._raw_usage):
            self._raw_usage = usage

    def _read_done(self) -> None:
        """Some servers state no reason. Half a call shows that a gateway closed a cut stream."""
        whole = all(is_json_object(call["arguments"] or "{}") for call in self._calls)
        if self._stop_reason is None and whole:
            self._stop_reason = "refusal" if self._refused else ""

    def _read_whole(self, body: Json) -> None:
        for choice in body.get("choices") or ():
            # Only streamed calls are numbered, and not every server gives them ids.
            for index, call in enumerate(choice["message"].get("tool_calls") or ()):
                call["index"] = index
        list(self._read_event(body))
        if body["choices"]:
            self._read_done()

    def _extend(self, delta: Json) -> Iterator[Delta]:
        for field in ("reasoning_content", "reasoning"):
            if isinstance(piece := delta.get(field), str):
                self._reasoning[field] = self._reasoning.get(field, "") + piece
        details = delta.get("reasoning_details") or ()
        detailed = "".join(each.get("text") or each.get("summary") or "" for each in details)
        thought = delta.get("reasoning_content") or delta.get("reasoning") or detailed
        if thought and isinstance(thought, str):
            yield Delta("reasoning", thought)
        for detail in details:
            self._extend_details(detail)
        self._refused |= bool(delta.get("refusal"))
        for piece in _content_deltas(delta.get("content") or delta.get("refusal")):
            if piece.kind == "text":
                self._text += piece.text
            yield piece
        for fragment in delta.get("tool_calls") or ():
            yield from self._extend_call(fragment)

    def _extend_details(self, detail: Json) -> None:
        """OpenRouter streams each signed block in fragments, and wants it back whole."""
        details = self._reasoning.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail["type"])
        if field and (last.get("type"), last.get("index")) == (detail["type"], detail.get("index")):
            joined = (last.get(field) or "") + (detail.get(field) or "")
            last |= {key: value for key, value in detail.items() if value} | {field: joined}
        else:
            details.append(detail)

    def _extend_call(self, fragment: Json) -> Iterator[Delta]:
        index, call_id = fragment.get("index"), fragment.get("id") or ""
        function = fragment.get("function") or {}
        name, arguments = function.get("name"), arguments_text(function.get("arguments"))
        call = self._continued_call(index, call_id, name, arguments)
        if call is None:
            call = {"index": index, "id": "", "name": "", "arguments": "", "native": None}
            self._calls.append(call)
        self.is_working = True
        call["id"] = call["id"] or call_id
        if name and not call["name"]:
            call["name"] = name
            yield Delta("tool_call", str(name))
        call["arguments"] += arguments
        if fragment.get("extra_content"):
            call["native"] = {"extra_content": fragment["extra_content"]}

    def _continued_call(
        self, index: int | None, call_id: str, name: str | None, arguments: str
    ) -> Json | None:
        """The call that a fragment adds to, or None if it starts one.

        Neither the index nor the id can be trusted: servers number every call 0, leave out either,
        or make up a new id for each fragment. A name, though, comes with the start of every call.
        """
        latest_first = self._calls[::-1]
        at_index = [call for call in latest_first if index in (None, call["index"])]
        if not name:
            with_id = [
                call for call in at_index or latest_first if call_id and call["id"] == call_id
            ]
            return next(iter(with_id or at_index), None)
        if not at_index or not (call := at_index[0])["name"]:
            return next(iter(at_index), None)
        if name != call["name"]:
            return None
        if call_id and call_id != call["id"]:
            return call if arguments and not arguments.lstrip().startswith("{") else None
        starts_again = arguments.lstrip().startswith("{") and is_json_object(call["arguments"])
        return None if starts_again else call

    def _parts(self) -> Iterator[ReplyPart]:
        if any(self._reasoning.values()):
            yield Reasoning(self._reasoning)
        if self._text:
            yield Text(self._text)
        for call in self._calls:
            yield parsed_call(call["id"], call["name"], call["arguments"], call["native"])

    def _usage(self) -> Usage | None:
        if self._raw_usage:
            return read_usage(self._raw_usage)
        return _read_timings(self._timings) if "cache_n" in self._timings else None


def _recognises(fields: Json, body: bytes) -> bool:
    return has_messages(fields) and "system" not in fields and bool(re.search(_SIGNS, body))


def _message_blocks(message: Json, path: str, section: Section) -> Iterator[Block]:
    role = message["role"]
    if role == "tool":
        yield blocks.make_block(message, path, section, role, "tool_result")
        return
    if message.get("name"):
        yield blocks.make_block({"name": message["name"]}, f"{path}.name", section, role, "other")
    for field in ("reasoning_content", "reasoning", "reasoning_details"):
        if message.get(field):
            yield blocks.make_block(
                {field: message[field]}, f"{path}.{field}", section, role, "reasoning"
            )
    yield from blocks.content(message.get("content"), f"{path}.content", section, role)
    for index, call in enumerate(message.get("tool_calls") or ()):
        call.pop("index", None)
        yield blocks.make_block(call, f"{path}.tool_calls[{index}]", section, role, "tool_call")


DIALECT = Dialect(
    name="chat",
    usual_provider="chat",
    path_pattern=r"/chat/completions/*$",
    recognises=_recognises,
    layout=(("tools", "tools", blocks.tool), ("messages", "messages", _message_blocks)),
    error_body=responses.error_body,
    lifetime_holders=lambda body: list(blocks.markers_in(body)),
    marked_part=blocks.with_cache_control,
    free_system_messages=True,
    codec=Codec("/chat/completions", responses.headers, encode, Parser),
)
