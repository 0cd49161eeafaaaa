"""What a tool is. A call is first prepared, which changes nothing, then approved, then run."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from warmline.config.settings import SandboxSettings
from warmline.session.events import FileView, TodoItem, ToolFinished
from warmline.wire.messages import Image, Json, ToolCall, ToolResult
from warmline.wire.request import ToolSpec


class ToolError(Exception):
    """The call cannot be carried out. The model is told, so the message says how to fix it."""


class SeenFiles(Protocol):
    """What the model knows. Files go by their resolved absolute paths."""

    @property
    def texts_shown(self) -> Sequence[tuple[str, str | None]]:
        """All that the model was ever given, each with the path of the file that it shows."""

    def shows(self, key: str) -> bool:
        """What an outcome admitted under this key is still in the history."""

    def visible_views(self, path: str) -> Sequence[FileView]:
        """Those still in the history that the model sees, oldest first."""

    def last_digest(self, path: str) -> str | None:
        """Of the file when the model last read or changed it, visibly or not."""


class ToolContext(Struct, frozen=True):
    workspace: Path
    folders: tuple[Path, ...]
    """Other folders that may be read and changed."""
    git_folders: tuple[Path, ...]
    """Those of the workspace and the other folders, which may lie outside both."""
    readable: tuple[Path, ...]
    """Other folders that may only be read: spilled output and skills."""
    protected: tuple[Path, ...]
    """Warmline's own settings and state, which no tool may change."""
    output_folder: Path
    """Where cut output is kept whole. Created on first use."""
    jobs_folder: Path
    sandbox: SandboxSettings
    environ: Mapping[str, str]
    """For commands. Provider keys are already gone."""
    read_only: bool
    """Plan mode, or a read-only role."""
    seen: SeenFiles
    may_read: Callable[[Path], bool]
    """False for a file that a permission rule keeps from searches."""
    warn: Callable[[str], None]
    """Tells the user, once for each text."""
    hidden: tuple[Path, ...] = ()
    """Folders of stored keys, which sandboxed commands see as empty."""
    has_read_rules: bool = False
    """False promises that `may_read` allows every file in the workspace and the other folders."""
    show_output: Callable[[str], None] = lambda _: None
    """Shows the user a command's latest output while it runs, and all of it when it has ended."""
    redact: Callable[[str], str] = str
    """Masks credentials. Admission does so too, but a tool that cuts text must do it first."""
    masks: tuple[str, ...] = ()
    """What `redact` puts in their place."""

    @property
    def journals_folder(self) -> Path:
        """Where a change to files is noted while it is under way."""
        return self.output_folder.with_name("journals")


class ToolOutcome(Struct, frozen=True):
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    view: FileView | None = None
    diff: str | None = None
    job: str | None = None
    ended_job: str | None = None
    admitted: tuple[str, ...] = ()
    tools: tuple[ToolSpec, ...] = ()
    todos: tuple[TodoItem, ...] | None = None
    recalled: int | None = None
    more_views: tuple[FileView, ...] = ()

    def answering(self, call: ToolCall) -> ToolFinished:
        """The event to log, once admission has shaped it."""
        return ToolFinished(
            ToolResult(call.id, self.text, self.is_error, self.images),
            view=self.view,
            diff=self.diff,
            job=self.job,
            ended_job=self.ended_job,
            admitted=self.admitted,
            tools=self.tools,
            todos=self.todos,
            recalled=self.recalled,
            more_views=self.more_views,
        )


class CommandAnalysis(Struct, frozen=True):
    """What is known of a command line before it runs."""

    looks: tuple[bool, ...] = ()
    """For each of its simple commands, whether that only looks. Empty for an unclear line."""
    meets_read_rule: bool = False
    """The line names or searches a file that a rule keeps from being read."""

    @property
    def only_looks(self) -> bool:
        return bool(self.looks) and all(self.looks)


class Action(Struct, frozen=True):
    """A prepared call: enough to decide on it, to show it and to run it."""

    tool: str
    """The name that permission rules use."""
    effect: Literal["read", "write", "execute"]
    subject: str
    """The path or command: what rules are matched against, and what the user sees."""
    run: Callable[[], Awaitable[ToolOutcome]]
    preview: str = ""
    """The exact diff, or whatever else an approval must show beside the subject."""
    paths: tuple[Path, ...] = ()
    """The files and folders that the call touches, where they are known."""
    confined: bool = False
    """An `execute` action that the sandbox holds to the context's limits, or that only looks."""
    vouched: bool = False
    """Supplied by the program that embeds Warmline, and so allowed unless a rule says otherwise."""
    approved_whole: bool = False
    """An answer of "always" approves the tool with any arguments, as they seldom repeat."""
    analysis: CommandAnalysis = CommandAnalysis()
    outside: bool = False
    """A read beyond the workspace and its added folders, or a command that leaves the sandbox."""
    parts: "tuple[tuple[Json, Action], ...]" = ()
    """For each file of a change, the arguments and action of a call that would change it alone."""
    then: str | None = None
    """A command to run afterwards, as a `shell` call."""


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        """Raises `ToolError`, as may the action's `run`."""


def tool_spec(
    name: str, description: str, /, *, required: int, **properties: str | Json
) -> ToolSpec:
    """Each property is a JSON type or a schema. The first `required` of them must be given."""
    schemas = {
        key: {"type": value} if isinstance(value, str) else value
        for key, value in properties.items()
    }
    parameters = {"type": "object", "properties": schemas, "required": list(schemas)[:required]}
    return ToolSpec(name, description, parameters)
