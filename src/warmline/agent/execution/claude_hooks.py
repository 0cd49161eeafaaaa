"""The protocol of Claude Code's hooks, which Codex shares: what they are given, and may answer."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.agent.execution.hook_process import HookRun, Verdict
from warmline.config.importers.claude_rules import CLAUDE_NAMES
from warmline.config.importers.hooks import matches
from warmline.config.settings import Hook
from warmline.text import valid_text
from warmline.wire.messages import Json

_ARGUMENT_NAMES = {
    "agent": {"task": "prompt", "role": "subagent_type", "background": "run_in_background"},
    "edit": {"path": "file_path", "old": "old_string", "new": "new_string", "all": "replace_all"},
    "read": {"path": "file_path"},
    "shell": {"background": "run_in_background"},
    "write": {"path": "file_path"},
}
# Only at these events does plain output reach the model.
_ADD_CONTEXT = ("SessionStart", "UserPromptSubmit")


class _Specific(Struct, rename="camel"):
    permission_decision: str | None = None
    permission_decision_reason: str | None = None
    additional_context: str | None = None
    updated_input: Json | None = None


class _Answer(Struct, rename="camel"):
    go_on: bool = msgspec.field(name="continue", default=True)
    stop_reason: str | None = None
    decision: str | None = None
    reason: str | None = None
    system_message: str | None = None
    hook_specific_output: _Specific | None = None


def inputs(hook: Hook, facts: Json, workspace: Path) -> list[Json]:
    """Translate Warmline's facts: an input for each time that the hook must run, if any."""
    given: Json = {"hook_event_name": hook.event}
    match hook.on:
        case "session_start":
            names, given["source"] = (facts["source"],), facts["source"]
        case "session_end":
            names, given["reason"] = ("other",), "other"
        case "message":
            return [given | {"prompt": facts["text"]}]
        case "turn_end" | "subagent_end":
            given |= {"last_assistant_message": facts["text"], "stop_hook_active": facts["again"]}
            if hook.on == "turn_end":
                return [given]
            names, given["agent_type"] = (facts["role"],), facts["role"]
        case _:
            return [given | each for each in _tool_inputs(hook, facts, workspace)]
    return [given] if matches(hook.matcher, names) else []


def verdict(hook: Hook, run: HookRun) -> Verdict:
    """Read the answer of a hook that exited with 0."""
    if not (run.output.startswith("{") and run.output.endswith("}")):
        return Verdict(note=run.output if hook.event in _ADD_CONTEXT else "")
    try:
        answer = msgspec.json.decode(run.output, type=_Answer)
    except (ValueError, RecursionError) as error:
        return Verdict(notice=f"A {hook.event} hook's answer is not understood: {error}.")
    specific = answer.hook_specific_output or _Specific()
    reason = specific.permission_decision_reason or answer.reason or answer.stop_reason
    reason = reason or "it gave no reason."
    objects = specific.permission_decision == "deny" or answer.decision == "block"
    if not answer.go_on:
        # At the end of a turn, to object is to go on.
        objects = hook.on not in ("turn_end", "subagent_end")
    return Verdict(
        objection=reason if objects else "",
        note=specific.additional_context or "",
        notice=answer.system_message or answer.stop_reason or "",
        question=reason if specific.permission_decision == "ask" else "",
        replacement=specific.updated_input,
    )


def own_arguments(tool: str, claude_arguments: Json) -> Json:
    """Give a hook's replacement for a call's arguments the names that Warmline's tool takes."""
    names = {theirs: ours for ours, theirs in _ARGUMENT_NAMES.get(tool, {}).items()}
    dropped = ("description", "timeout") if tool == "shell" else ()
    return {names.get(k, k): value for k, value in claude_arguments.items() if k not in dropped}


def _tool_inputs(hook: Hook, facts: Json, workspace: Path) -> list[Json]:
    tool, arguments = facts["tool"], facts["arguments"]
    if facts["subject"] == "(skill)":
        tool, arguments = "skill", {"skill": tool}
    elif tool == "terminal":
        tool, arguments = "shell", {"command": facts["subject"]}
    names = CLAUDE_NAMES.get(tool) or (f"mcp__{tool}" if "__" in tool else tool,)
    failed = facts.get("is_error", False)
    if not matches(hook.matcher, names) or failed != (hook.event == "PostToolUseFailure"):
        return []
    # Claude Code makes one edit a call, and its hooks read one `file_path`.
    edits = arguments.get("edits") if tool == "edit" else None
    shared = {key: value for key, value in arguments.items() if key not in ("edits", "then")}
    calls = [shared | edit for edit in edits] if isinstance(edits, list) else [arguments]
    found = []
    for call in calls:
        tool_input = _claude_arguments(tool, call, workspace)
        given = {"tool_name": names[0], "tool_input": tool_input, "tool_use_id": facts["call"]}
        if failed:
            given["error"] = facts["result"]
        elif "result" in facts:
            path = {"filePath": tool_input["file_path"]} if "file_path" in tool_input else {}
            given["tool_response"] = {
                "success": True,
                "stdout": facts["result"],
                "stderr": "",
            } | path
        found.append(given)
    return found


def _claude_arguments(tool: str, arguments: Json, workspace: Path) -> Json:
    names = _ARGUMENT_NAMES.get(tool, {})
    renamed = {names.get(key, key): value for key, value in arguments.items()}
    if names and isinstance(name := renamed.get("file_path"), str):
        path = os.path.normpath(workspace / os.path.expanduser(name))  # noqa: PTH111
        renamed["file_path"] = valid_text(path)
    if tool == "shell" and isinstance(seconds := renamed.get("timeout"), int | float):
        renamed["timeout"] = round(seconds * 1000)
    return renamed
