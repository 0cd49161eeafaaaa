"""Claude Code: a line for each content block, each repeating the call's usage."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec import Raw
from msgspec.structs import replace

from warmline.cache.model_names import resolve_model
from warmline.cache.waits import WaitKind
from warmline.profiler.transcripts.calls import (
    BilledCall,
    Cause,
    Passes,
    Precursor,
    Thread,
    awaited_tool,
    tier_named,
)
from warmline.profiler.transcripts.content import (
    SUMMARY,
    Additions,
)
from warmline.profiler.transcripts.readers.blocks import (
    add_input,
    add_reply,
    first_text,
    text_size,
)
from warmline.profiler.transcripts.readers.claude_records import Counts, Message, Record, Sidecar
from warmline.profiler.transcripts.readers.claude_requests import RequestLog
from warmline.profiler.transcripts.shapes import Shape, first_change
from warmline.profiler.transcripts.source import Source
from warmline.wire.messages import Json

AGENT = "claude-code"

_RECORD_TYPES = ("assistant", "user", "summary", "progress", "file-history-snapshot")
_PRECURSOR_TOOLS: dict[str, Precursor] = {
    "Skill": "skill",
    "SlashCommand": "skill",
    "EnterPlanMode": "mode",
    "ExitPlanMode": "mode",
    "ToolSearch": "tools_loaded",
}
_DIAGNOSES = {
    "system_changed": "system_text",
    "tools_changed": "tool_set",
    "messages_changed": "history_edit",
    "model_changed": "model",
}
_RESUME_HOOK = "SessionStart:resume"
# A tool result names itself this early in its line. Results are three quarters of the bytes.
_OPENING_BYTES = 400


# Its fields are set at every line, which a struct makes five times as slow.
@dataclass(slots=True)
class _Branch:
    """The main conversation or one subagent's, and what has happened since its last call."""

    thread: Thread
    has_path: bool = False
    """Its project is a real path, and no longer the folder's name, which has lost its slashes."""
    requests: RequestLog = field(default_factory=RequestLog)
    awaited: WaitKind | None = None
    change: Cause | None = None
    shape: Shape | None = None
    effort: object = None
    additions: Additions = field(default_factory=Additions)
    precursor: Precursor | None = None
    after_command: bool = False
    """The last user record was a slash command, so a hidden one after it is its prompt."""
    skill_loaded: bool = False
    mode: object = None
    process: object = None
    """The client's version and session id, which change only when it is started again."""
    answered: bool = False
    """A prompt or a result has come since the last line of a reply."""


def recognises(record: Json) -> bool:
    is_alike = record.get("type") in _RECORD_TYPES or record.keys() >= {"type", "sessionId"}
    # An export's rows may have a type and a session too.
    return is_alike and record.keys().isdisjoint(("model", "traceId"))


def read(source: Source) -> Iterable[BilledCall]:
    reader = _Reader(source)
    for record in source.records(Record, reader.skim):
        reader.add(record)
    return reader.calls.values()


class _Reader:
    def __init__(self, source: Source) -> None:
        self.calls: dict[str, BilledCall] = {}
        self._source = source
        self._branches: dict[str, _Branch] = {}
        self._roots: dict[str | None, str] = {}
        """Version 1 gave subagents no id, so each is known by its first record."""
        self._side_model: str | None = None
        self._by_message: dict[str, BilledCall] = {}
        self._latest: _Branch | None = None

    def skim(self, line: bytes) -> bool:
        """Says whether a line must be decoded. The lone result of a tool call is only measured.

        A reply can share a result's line, so that is searched, which is faster than decoding.
        """
        branch = self._latest
        if (
            branch is None
            or len(unanswered := branch.additions.unanswered) != 1
            or branch.additions.given
            or len(self._branches) > 1
            or line.find(b'"tool_result"', 0, _OPENING_BYTES) < 0
            or line.rfind(b'"output_tokens"') >= 0
        ):
            return True
        branch.additions.given.append((unanswered.popitem()[1], len(line)))
        branch.answered = True
        return False

    def add(self, record: Record) -> None:
        message = record.message
        match record.type:
            case "assistant" if isinstance(message, Message):
                self._add_reply(record, message)
            case "user" if isinstance(message, Message):
                self._add_prompt(record, message)
            case "permission-mode":
                _note_mode(self._branch(record), record)
            case "system":
                self._add_boundary(record)
            case "progress":
                self._add_progress(record)
            case "attachment":
                self._add_attachment(record)
            case "api-request-shape":
                self._branch(record).requests.add_head(record)
            case "api-request":
                self._branch(record).requests.add_request(record)

    def _branch(self, record: Record) -> _Branch:
        name = record.agent_id or ""
        if record.is_sidechain and not name:
            name = self._roots[record.uuid] = self._roots.get(record.parent_uuid, str(record.uuid))
        if (branch := self._branches.get(name)) is None:
            path = self._source.shown
            role = self._subagent_role() if name else "main"
            thread = Thread(AGENT, path.parent.name, record.session_id or path.stem, role, name)
            branch = self._branches[name] = _Branch(thread)
        if not branch.has_path and record.cwd:
            branch.thread, branch.has_path = replace(branch.thread, project=record.cwd), True
        self._latest = branch
        return branch

    def _subagent_role(self) -> str:
        sidecar = self._source.path.with_suffix(".meta.json")
        described = next(Source(sidecar).document(Sidecar), None) if sidecar.is_file() else None
        kind = described.agent_type if described else None
        return f"subagent:{kind}" if kind else "subagent"

    def _add_prompt(self, record: Record, message: Message) -> None:
        branch = self._branch(record)
        branch.answered = True
        if record.is_compact_summary:
            branch.additions.given.append((SUMMARY, text_size(message.content)))
        elif add_input(branch.additions, message.content):
            return
        text = first_text(message.content)
        if record.is_meta:
            if branch.after_command and not (text or "").startswith("<"):
                branch.precursor, branch.skill_loaded = "skill", True
            return
        # A call that was interrupted never gets its result.
        branch.additions.unanswered.clear()
        branch.after_command = text is not None and text.startswith("<command-")
        if branch.skill_loaded and not branch.precursor:
            branch.precursor, branch.skill_loaded = "turn_after_skill", False
        _note_mode(branch, record)
        branch.awaited = "job" if text and text.startswith("<task-notification") else "user"
        if not record.is_sidechain:
            self._source.title(branch.thread.session, text)

    def _add_boundary(self, record: Record) -> None:
        branch = self._branch(record)
        if record.subtype == "compact_boundary":
            manual = record.compact_metadata and record.compact_metadata.trigger == "manual"
            branch.change = Cause("compaction", "compacted " + ("by hand" if manual else "itself"))
        elif record.subtype == "microcompact_boundary" and not branch.change:
            branch.change = Cause("result_pruned", "old tool results were cleared")

    def _add_progress(self, record: Record) -> None:
        """A subagent's record, nested in its parent's file."""
        data = record.data
        if data and not isinstance(data, str) and data.hook_name == _RESUME_HOOK:
            self._branch(record).precursor = "resume"
        if data and not isinstance(data, str) and isinstance(nested := data.message, Record):
            nested.agent_id = data.agent_id or "nested"
            nested.is_sidechain = True
            nested.cwd, nested.session_id = record.cwd, record.session_id
            nested.timestamp = nested.timestamp or record.timestamp
            self.add(nested)

    def _add_attachment(self, record: Record) -> None:
        branch, attachment = self._branch(record), record.attachment
        if attachment is None:
            return
        if attachment.hook_name == _RESUME_HOOK:
            branch.precursor = "resume"
        elif attachment.type == "deferred_tools_delta":
            branch.precursor = branch.precursor or "tools_loaded"
        elif attachment.type == "prompt_snapshot":
            branch.requests.add_snapshot(attachment)
        elif attachment.sent:
            self._side_model = attachment.sent.model
        elif attachment.came and attachment.came.usage:
            thread = Thread(AGENT, branch.thread.project, branch.thread.session)
            usage, at = attachment.came.usage.usage(), self._source.time(record.timestamp)
            if at and usage.prompt:
                call = BilledCall(
                    f"{record.uuid}", at, thread, resolve_model(self._side_model), usage
                )
                call.purpose = "summary" if attachment.source == "compact" else "side"
                self.calls[call.id] = call

    def _add_reply(self, record: Record, message: Message) -> None:
        branch, counts = self._branch(record), message.usage
        if counts is None or message.model == "<synthetic>":
            self._source.skip("nothing billed")
            return
        key = message.id or record.request_id or record.uuid or f"{record.timestamp}{counts}"
        call = self._by_message.get(key)
        if call is None or _is_another_call(call, record, counts, branch):
            if not (call := self._new_call(key, record, message, counts, branch)):
                return
        elif (counts.output_tokens or 0) > call.usage.output:
            call.usage = counts.usage()
        if call.partial and message.stop_reason:
            call.partial = False
        branch.answered = False
        if tool := add_reply(branch.additions, message.content):
            branch.awaited = awaited_tool(tool)
            if tool in _PRECURSOR_TOOLS:
                branch.precursor = _PRECURSOR_TOOLS[tool]
                branch.skill_loaded |= branch.precursor == "skill"
        if counts.iterations and len(counts.iterations) > 1:
            self._add_iterations(call, counts.iterations)
        if message.diagnostics and (reason := message.diagnostics.cache_miss_reason):
            kind = _DIAGNOSES.get(reason.type or "")
            if kind and not call.change:
                call.change = Cause(kind, f"the API reported {reason.type}", "provider")

    def _new_call(
        self, key: str, record: Record, message: Message, counts: Counts, branch: _Branch
    ) -> BilledCall | None:
        usage = counts.usage()
        if not (usage.cache_read or usage.prompt):
            self._source.skip("nothing billed")
            return None
        if (at := self._source.time(record.timestamp)) is None:
            return None
        branch.has_path = True
        model = resolve_model(message.model)
        call = BilledCall(key, at, branch.thread, model, usage, "step", branch.awaited)
        if key in self._by_message:
            call.id = f"{key}@{at}"
        self.calls[call.id] = self._by_message[key] = call
        call.request_id, call.added = record.request_id, branch.additions.take()
        if not message.stop_reason:
            call.partial = True
        if tier := _tier(counts.speed, counts.service_tier):
            call.tier = tier
        if branch.precursor:
            call.precursor = branch.precursor
        if branch.process != (process := (record.version, record.session_id)):
            call.precursor, branch.process = "resume" if branch.process else call.precursor, process
        if record.prompt_cache_requested in ("5m", "1h"):
            call.ttl = record.prompt_cache_requested
        shape = branch.requests.shape_of(record)
        if change := branch.change or (first_change(branch.shape, shape) if shape else None):
            call.change = change
        if not call.change and branch.effort and record.effort and record.effort != branch.effort:
            call.change = Cause("parameter", f"effort went from {branch.effort} to {record.effort}")
        branch.awaited = branch.change = branch.precursor = None
        branch.shape, branch.effort = shape, record.effort
        return call

    def _add_iterations(self, call: BilledCall, texts: list[Raw]) -> None:
        """The top level sums the `message` passes, and leaves out advisors and compactions."""
        iterations = [each for text in texts for each in self._source.values(bytes(text), Counts)]
        passes = [each.usage() for each in iterations if each.type == "message"]
        if len(passes) > 1 and sum(each.prompt for each in passes) == call.usage.prompt:
            call.passes = Passes(passes[0], passes[-1])
        for number, each in enumerate(iterations):
            if each.type in ("advisor_message", "compaction"):
                key = f"{call.id}/{number}"
                model = resolve_model(each.model) if each.model else call.model
                self.calls[key] = BilledCall(key, call.at, call.thread, model, each.usage(), "side")


@lru_cache(maxsize=64)
def _tier(speed: str | None, service_tier: str | None) -> str | None:
    return tier_named(speed) or tier_named(service_tier)


def _note_mode(branch: _Branch, record: Record) -> None:
    if record.permission_mode:
        if branch.mode not in (None, record.permission_mode):
            branch.precursor = branch.precursor or "mode"
        branch.mode = record.permission_mode


def _is_another_call(call: BilledCall, record: Record, counts: Counts, branch: _Branch) -> bool:
    """Some relays give every reply the same message id."""
    if call.request_id != record.request_id and call.request_id and record.request_id:
        return call.thread.branch == branch.thread.branch or _prompt_differs(call, counts)
    is_finished = not (call.partial or call.request_id)
    may_be_over = branch.answered or is_finished or call.thread is not branch.thread
    return may_be_over and _prompt_differs(call, counts)


def _prompt_differs(call: BilledCall, counts: Counts) -> bool:
    return counts.usage().prompt != call.usage.prompt
