"""Codex: rollouts, where a call is a `token_usage_record`, a `token_count` event, or both."""

from collections.abc import Iterable
from typing import Any

from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.structs import astuple, replace

from warmline.cache.model_names import resolve_model
from warmline.cache.waits import WaitKind
from warmline.profiler.transcripts.calls import (
    BilledCall,
    Cause,
    Precursor,
    Thread,
    awaited_tool,
    tier_named,
)
from warmline.profiler.transcripts.content import (
    PROMPT,
    REASONING,
    TEXT,
    Added,
    Additions,
    size_of,
)
from warmline.profiler.transcripts.projects import repository_name
from warmline.profiler.transcripts.shapes import Shape, digests, first_change, named_digests
from warmline.profiler.transcripts.source import Count, Source, seconds
from warmline.wire.messages import Json
from warmline.wire.usage import Usage, inclusive_usage

AGENT = "codex"


class _Counts(Struct, frozen=True):
    input_tokens: Count = None
    cached_input_tokens: Count = None
    cache_write_input_tokens: Count = None
    output_tokens: Count = None

    def usage(self) -> Usage:
        return inclusive_usage(
            self.input_tokens or 0,
            self.output_tokens or 0,
            read=self.cached_input_tokens,
            written=self.cache_write_input_tokens,
        )

    def since(self, earlier: "_Counts") -> "_Counts":
        """A total that has fallen was started again."""
        if (self.input_tokens or 0) < (earlier.input_tokens or 0):
            return self
        pairs = zip(astuple(self), astuple(earlier), strict=True)
        return _Counts(*(max((now or 0) - (then or 0), 0) for now, then in pairs))


class _Totals(Struct):
    total_token_usage: _Counts | None = None
    last_token_usage: _Counts | None = None


class _Repository(Struct):
    repository_url: str | None = None


class _Payload(Struct):
    type: str | None = None
    id: str | None = None
    cwd: str | None = None
    source: Any = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    subagent_history_start_ordinal: int | None = None
    base_instructions: Any = None
    model: str | None = None
    effort: str | None = None
    turn_id: str | None = None
    role: str | None = None
    name: str | None = None
    message: Any = None
    tools: list[Json] | None = None
    info: _Totals | None = None
    usage: _Counts | None = None
    response_id: str | None = None
    compaction_response_id: str | None = None
    model_provider: str | None = None
    git: _Repository | None = None
    service_tier: str | UnsetType | None = UNSET
    thread_settings: "_Payload | None" = None
    approval_policy: Any = None
    sandbox_policy: Any = None
    namespace: str | None = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    output: Raw = Raw(b"")
    content: Raw = Raw(b"")


class _Record(Struct):
    type: str | None = None
    timestamp: str | None = None
    ordinal: int | None = None
    payload: _Payload | None = None


def recognises(record: Json) -> bool:
    return record.keys() >= {"type", "payload"}


def read(source: Source) -> Iterable[BilledCall]:
    reader = _Reader(source)
    for record in source.records(_Record):
        if record.payload:
            reader.add(record, record.payload)
    return reader.calls


class _Reader:
    def __init__(self, source: Source) -> None:
        self.calls: list[BilledCall] = []
        self._source = source
        self._thread = Thread(AGENT, "", source.shown.name.partition(".")[0])
        self._has_header = False
        self._family = self._thread.session
        """The first ancestor that is known. A fork's copies are stamped anew, but share this."""
        self._own_from = 0
        self._model: str | None = None
        self._turn: str | None = None
        self._total = _Counts()
        self._by_response: dict[str, BilledCall] = {}
        self._unpaired: tuple[str | None, BilledCall] | None = None
        """The last call and the type of its record, until the other type repeats it."""
        self._shape = Shape()
        self._sent: Shape | None = None
        self._change: Cause | None = None
        self._tool: str | None = None
        self._awaited: WaitKind | None = None
        self._provider: str | None = None
        self._tier: str | None = None
        self._mode: object = None
        self._precursor: Precursor | None = None
        self._additions = Additions()
        self._before_reply: Added | None = None
        """What was added before the reply that is being written, if its count is yet to come."""
        self._counts_first = False
        """Early versions write a call's count before its reply, and later ones after it."""

    def add(self, record: _Record, payload: _Payload) -> None:
        if (tier := (payload.thread_settings or payload).service_tier) is not UNSET:
            self._tier = tier_named(tier)
        if record.type == "response_item":
            self._add_content(payload)
        match record.type, payload.type:
            case "session_meta", _:
                self._add_header(record, payload)
            case "turn_context", _:
                self._model, self._turn = payload.model or self._model, payload.turn_id
                self._shape = replace(self._shape, parameters={"effort": payload.effort})
                mode = payload.approval_policy, payload.sandbox_policy
                if self._mode not in (None, mode):
                    self._precursor = self._precursor or "mode"
                self._mode = mode
            case "response_item", "additional_tools":
                self._shape = replace(self._shape, tools=named_digests(payload.tools or ()))
            case "response_item", "function_call" | "custom_tool_call":
                self._tool = payload.name
            case "response_item", "function_call_output" | "custom_tool_call_output":
                self._awaited = awaited_tool(self._tool)
            case "response_item", "message" if payload.role == "user":
                self._awaited = "user"
            case "event_msg", "user_message":
                self._source.title(self._thread.session, payload.message)
            case "event_msg", "thread_rolled_back":
                self._change = Cause("history_edit", "the thread was rolled back")
            case "event_msg", "token_count" if payload.info:
                self._add_count(record, payload.info)
            case "token_usage_record", _ if payload.usage:
                self._add_response(record, payload, payload.usage.usage())
            case "compacted", _:
                self._change = Cause("compaction", "compacted")
                if summary := self._by_response.get(payload.compaction_response_id or ""):
                    summary.purpose = "summary"

    def _add_content(self, item: _Payload) -> None:
        additions = self._additions
        if item.type in ("function_call_output", "custom_tool_call_output"):
            additions.result(item.call_id, size_of(item.output))
        elif item.type == "message" and item.role != "assistant":
            # The client's instructions before the first call are part of the head.
            if item.role == "user" or self.calls:
                additions.given.append((PROMPT, size_of(item.content)))
        elif item.type in ("message", "reasoning", "function_call", "custom_tool_call"):
            if self._before_reply is None and not self._counts_first:
                self._before_reply = additions.take()
            if item.type == "message":
                additions.written.append((TEXT, len(item.content)))
            elif item.type == "reasoning":
                additions.written.append((REASONING, 0))
            else:
                is_mcp = (item.namespace or "").startswith("mcp__")
                name = f"{item.namespace}__{item.name}" if is_mcp else item.name
                additions.call(item.call_id, name, str(item.arguments or item.input or ""))

    def _add_header(self, record: _Record, header: _Payload) -> None:
        self._family = header.forked_from_id or header.id or self._family
        self._shape = replace(self._shape, system=digests([header.base_instructions]))
        if self._has_header:
            self._precursor = "resume"
            return
        self._has_header = True
        self._source.created = seconds(record.timestamp)
        self._own_from = header.subagent_history_start_ordinal or 0
        spawned = isinstance(header.source, dict) and "subagent" in header.source
        role = "subagent" if spawned or header.parent_thread_id else "main"
        self._thread = Thread(AGENT, header.cwd or "", header.id or self._thread.session, role)
        if header.git and header.git.repository_url:
            self._thread = replace(self._thread, remote=repository_name(header.git.repository_url))
        self._provider = header.model_provider

    def _add_count(self, record: _Record, totals: _Totals) -> None:
        total, before = totals.total_token_usage, self._total
        self._total = total or before
        counts = totals.last_token_usage or self._total.since(before)
        if total == before:
            self._source.skip("repeated count")
        elif not self._partner(record, counts.usage()):
            origin = self._turn or self._family
            self._add_call(f"{origin}{total or record.timestamp}", record, counts.usage())

    def _add_response(self, record: _Record, payload: _Payload, usage: Usage) -> None:
        key = payload.response_id or f"{self._thread.session}{record.timestamp}{usage}"
        if key in self._by_response and self._by_response[key].usage.prompt == usage.prompt:
            return
        if call := self._partner(record, usage) or self._add_call(key, record, usage):
            call.id, call.usage = key, usage
            call.model = resolve_model(payload.model or self._model, self._provider)
            self._by_response[key] = call

    def _partner(self, record: _Record, usage: Usage) -> BilledCall | None:
        if self._unpaired is None:
            return None
        kind, call = self._unpaired
        same = (call.usage.prompt, call.usage.output) == (usage.prompt, usage.output)
        if kind == record.type or not same:
            return None
        self._unpaired = None
        return call

    def _add_call(self, key: str, record: _Record, usage: Usage) -> BilledCall | None:
        if not usage.prompt:
            self._source.skip("nothing billed")
            return None
        if (at := self._source.time(record.timestamp)) is None:
            return None
        call = BilledCall(
            key,
            at,
            self._thread,
            resolve_model(self._model, self._provider),
            usage,
            awaited=self._awaited,
        )
        call.change = self._change or first_change(self._sent, self._shape)
        call.tier, call.precursor, self._precursor = self._tier, self._precursor, None
        self._counts_first |= not self.calls and self._before_reply is None
        call.added, self._before_reply = self._before_reply or self._additions.take(), None
        call.inherited = record.ordinal is not None and record.ordinal < self._own_from
        self._sent, self._change, self._unpaired = self._shape, None, (record.type, call)
        self.calls.append(call)
        return call
