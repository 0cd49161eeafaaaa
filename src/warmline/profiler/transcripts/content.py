"""What enters a conversation between two steps, by class and size. Holds no text of a prompt."""

import re
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw, Struct

from warmline.wire.prompt import IMAGE_SIZE

Label: TypeAlias = tuple[str, str]
"""A class of content, and the file or program within it, or ""."""
Piece: TypeAlias = tuple[Label, int]
"""With its size in characters, which for a result may be only an upper bound."""
Added: TypeAlias = tuple[list[Piece], list[Piece]]
"""What the model wrote in the last step, and what it has been given since."""

PROMPT = ("prompts", "")
TEXT = ("assistant_text", "")
REASONING = ("reasoning", "")
SUMMARY = ("summaries", "")
_CALL = ("tool_calls", "")
_EDIT = ("edits", "")
_OTHER = ("other_tools", "")
MCP_PREFIX = "mcp:"

# A call's name, id and wrapping cost about 40 tokens of output.
_FRAMING = 130
# By class: the agents' names for their tools, in lower case and without punctuation.
_TOOLS = {
    "file_reads": "read readfile readfiles readmanyfiles view viewimage notebookread",
    "search": "grep glob ls find list listdir listdirectory listfiles grepsearch searchfiles "
    "searchfilecontent searchcodebase codesearch repomap astgrep lsp",
    "edits": "edit write multiedit notebookedit applypatch patch replace writefile editor "
    "replaceinfile writetofile strreplaceeditor",
    "commands": "bash shell exec execcommand shellcommand localshell runshellcommand runcommands "
    "executecommand powershell terminal bashoutput killshell writestdin job",
    "subagents": "agent task subagent taskoutput waitagent spawnagent invokeagent",
    "web": "webfetch websearch fetch googlewebsearch fetchwebcontent",
    "prompts": "skill skills slashcommand activateskill askuserquestion question askuser",
}
_CLASS_OF_TOOL = {tool: kind for kind, tools in _TOOLS.items() for tool in tools.split()}
_READERS = {"cat", "sed", "nl", "head", "tail", "bat"}
_SEARCHERS = {"rg", "grep", "ag", "git grep", "ls", "find", "fd", "tree"}
_WITH_SUBCOMMANDS = {"git", "gh", "go", "cargo", "npm", "pnpm", "yarn", "bun", "uv", "docker"}
_WITH_SUBCOMMANDS |= {"kubectl", "pip", "dotnet", "mvn", "gradle", "terraform"}
_PROGRAM = re.compile(
    r"""\s*(?:(?:cd\s+(?:"[^"]*"|\S+?)\s*(?:&&|;|\n)|\w+=(?:"[^"]*"|'[^']*'|[^\s"'$(]*)\s[\s&]*"""
    r"|timeout \d+\w? |sudo |time )\s*)*+(?:\S*/bin/)?([\w+.-]{1,30}(?![^\s;|&])|\S*/)?"
    r"(?: -C \S+| --no-pager)*(?: ([a-z-]{1,20})(?!\S))?"
)
_WRITES = re.compile(r"<<|(?<![2&])>|\s-i\b")
_READ_FILE = re.compile(r"""[^|;&\n]*\s["']?([^\s|;&"'-][^\s|;&"']*\.\w+)["']?\s*(?:$|[|;&\n])""")
_CALL_IN_SCRIPT = re.compile(r"""tools\.(\w+)\((?:\s*\{\s*"?cmd"?:\s*["'`]([^"`]*))?""")
_MCP_TOOL = re.compile(r"(?:mcp__)?(.+?)__|mcp_([^_]+)_")
_PICTURE = re.compile(rb'\[?\{"type": ?"(?:input_)?image"')
_LOOKED_AT = 400


class _Arguments(Struct, gc=False):
    command: Any = None
    cmd: Any = None
    commands: Any = None
    file_path: Any = None
    path: Any = None
    camel_path: Any = msgspec.field(name="filePath", default=None)
    files: Any = None
    name: Any = None


_decode_arguments = msgspec.json.Decoder(_Arguments).decode


class Additions:
    """Collects one thread's pieces, until its next step takes them."""

    def __init__(self) -> None:
        self.written: list[Piece] = []
        self.given: list[Piece] = []
        self.unanswered: dict[Any, Label] = {}
        """The class of the result that each open tool call will have, by the call's id."""

    def call(self, key: object, tool: object, arguments: bytes | str | Raw) -> None:
        """`arguments` are JSON."""
        label = self.unanswered[key] = _label(str(tool), arguments)
        self.written.append((_EDIT if label[0] == "edits" else _CALL, len(arguments) + _FRAMING))

    def result(self, key: object, size: int) -> None:
        self.given.append((self.unanswered.pop(key, _OTHER), size))

    def take(self) -> Added:
        added = self.written, self.given
        self.written, self.given = [], []
        return added


def size_of(content: Raw) -> int:
    """Of JSON that is text or a picture, which is billed by its pixels."""
    if len(content) > IMAGE_SIZE and _PICTURE.match(memoryview(content)):
        return IMAGE_SIZE
    return len(content)


def _label(tool: str, encoded: bytes | str | Raw) -> Label:
    kind = _class_of(tool)
    if not encoded or (kind not in ("file_reads", "commands") and tool != "use"):
        return kind, ""
    try:
        arguments = _decode_arguments(encoded)
    except (ValueError, RecursionError):
        return _script_label(encoded) if isinstance(encoded, str) else (kind, "")
    if tool == "use":
        return _class_of(str(arguments.name)), ""
    if kind == "file_reads":
        path = arguments.file_path or arguments.path or arguments.camel_path
        match arguments.files:
            case [{"path": only}]:
                path = only
        return kind, path[:_LOOKED_AT] if isinstance(path, str) else ""
    command = arguments.command or arguments.cmd or arguments.commands
    if isinstance(command, list):
        is_wrapped = len(command) == 3 and command[1] in ("-c", "-lc")
        command = command[2] if is_wrapped else " ".join(map(str, command))
    return _command_label(command[:_LOOKED_AT]) if isinstance(command, str) else (kind, "")


def _script_label(script: str) -> Label:
    """Codex can call its tools from JavaScript. A script is classed by the first that it calls."""
    if not (match := _CALL_IN_SCRIPT.search(script[:_LOOKED_AT])):
        return "commands", ""
    return _command_label(match[2]) if match[2] else (_class_of(match[1]), "")


@lru_cache(maxsize=1024)
def _class_of(tool: str) -> str:
    if match := _MCP_TOOL.match(tool):
        return MCP_PREFIX + (match[1] or match[2])
    return _CLASS_OF_TOOL.get(re.sub(r"[\W_]", "", tool.lower()), _OTHER[0])


def _command_label(command: str) -> Label:
    """A command is named by its program, never by its arguments, which can hold anything."""
    match = _PROGRAM.match(command)
    assert match
    program, word = match[1] or "", match[2]
    if program in _READERS:
        rest = command[match.end(1) :]
        if _WRITES.search(rest.partition("|")[0]):
            return _EDIT
        file = _READ_FILE.match(rest)
        return "file_reads", file[1] if file else ""
    if word and program in _WITH_SUBCOMMANDS:
        program = f"{program} {word}"
    if program in _SEARCHERS:
        return "search", ""
    return "commands", "(a script)" if program.endswith("/") else program
