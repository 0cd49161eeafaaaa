"""Other agents' tool calls, under Warmline's names for tools and arguments."""

from warmline.profiler.replay.content.recording import RecordedCall
from warmline.wire.messages import Json

_TOOLS = {
    "read": "read read_file notebookread view_image",
    "edit": "edit multiedit notebookedit apply_patch",
    "write": "write",
    "shell": "bash powershell shell shell_command exec_command local_shell",
    "grep": "grep grep_files",
    "glob": "glob find ls list_dir",
    "job": "bashoutput taskoutput killshell killbash taskstop write_stdin wait",
    "todo": "todowrite todoread taskcreate taskupdate tasklist taskget update_plan",
    "plan": "enterplanmode exitplanmode askuserquestion request_user_input",
    "agent": "agent task subagent spawn_agent wait_agent send_input close_agent",
    "web": "webfetch websearch web_search",
}
_TOOL_NAMES = {theirs: ours for ours, names in _TOOLS.items() for theirs in names.split()}
_ARGUMENT_NAMES = {
    **dict.fromkeys(("file_path", "notebook_path"), "path"),
    **dict.fromkeys(("old_string", "oldText"), "old"),
    **dict.fromkeys(("new_string", "newText", "new_source"), "new"),
    "cmd": "command",
}


def recorded_call(name: object, arguments: object) -> RecordedCall:
    tool = _TOOL_NAMES.get(str(name).lower(), "other")
    renamed = _renamed(arguments) if isinstance(arguments, dict) else {"input": arguments}
    if isinstance(edits := renamed.get("edits"), list):
        renamed["edits"] = [_renamed(each) if isinstance(each, dict) else each for each in edits]
    if tool == "edit" and "input" in renamed:
        renamed["patch"] = renamed.pop("input")
    match renamed.get("command"):
        case ["apply_patch", str(patch)]:
            return RecordedCall("edit", {"patch": patch})
        case [_, "-c" | "-lc", str(script)]:
            renamed["command"] = script
        case list(words):
            renamed["command"] = " ".join(map(str, words))
    return RecordedCall(tool, renamed, first_line=first_line(renamed))


def first_line(arguments: Json) -> int:
    offset = arguments.get("offset")
    return offset if isinstance(offset, int) and offset > 1 else 1


def _renamed(arguments: Json) -> Json:
    return {_ARGUMENT_NAMES.get(name, name): value for name, value in arguments.items()}
