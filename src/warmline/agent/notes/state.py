"""Notes on changing state, such as the date, branch and mode, which must stay out of the head."""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path

from warmline.agent.notes.instructions import folders_below, session_instructions
from warmline.agent.notes.plans import HOW_TO_PRESENT
from warmline.agent.runtime import Runtime
from warmline.config.places import git_folders, repository_root
from warmline.config.settings import KINDS
from warmline.session.events import Note
from warmline.session.recorder import Recorder
from warmline.text import one_line, valid_text
from warmline.tools import sandbox
from warmline.tools.base import Action, ToolOutcome
from warmline.tools.traits import traits_of
from warmline.untrusted import RefusedFileError, read_untrusted
from warmline.wire.messages import ToolCall
from warmline.wire.prompt import digest

_NESTED = "instructions for "
_MOST_WORDS = 50
_MOST_HEAD_BYTES = 4096


def note(topic: str, text: str, value: str | None = None, *, quotes: bool = False) -> Note:
    # Paths and branch names need not be valid text.
    topic, text = (valid_text(each) for each in (topic, text))
    wrapped = f'<note topic="{topic}">{text}</note>'
    return Note(topic, value or digest(text.encode()), wrapped, quotes)


def unwrapped(told: Note) -> str:
    return told.text.removeprefix(f'<note topic="{told.topic}">').removesuffix("</note>")


class StateNotes:
    def __init__(self, runtime: Runtime, recorder: Recorder, role: str, role_prompt: str) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._role = role
        self._role_prompt = role_prompt
        self._root = repository_root(runtime.workspace)
        self._files = session_instructions(runtime)
        topics = recorder.conversation.topics
        self.mode = topics.get("mode", "build")
        self._folders = {
            self._root / topic.removeprefix(_NESTED)
            for topic in topics
            if topic.startswith(_NESTED)
        }
        self._touch([runtime.workspace])

    async def before(self, call: ToolCall, action: Action) -> None:
        pass

    async def after(self, call: ToolCall, action: Action, outcome: ToolOutcome) -> None:
        self._touch(touched_paths(action, self._runtime.workspace))

    def _touch(self, paths: Iterable[Path]) -> None:
        """From now on, the instructions of the folders above these paths apply."""
        folders = set(folders_below(self._root, paths)) - self._folders
        self._folders.update(filter(self._files.text_in, folders))

    def append_changes(self) -> None:
        conversation = self._recorder.conversation
        visible = conversation.history.notes
        for current in self._current():
            if visible.get(current.topic) != current.value:
                self._recorder.record(current)
        for update in self._runtime.strategy.notes(visible, conversation.topics):
            self._recorder.record(note(update.topic, update.text, update.value))

    def _current(self) -> Iterator[Note]:
        runtime = self._runtime
        today = date.fromtimestamp(runtime.clock.now())
        system = os.uname()
        yield note("date", f"Today is {today:%A} {today}.", str(today))
        yield note("workspace", f"{runtime.workspace} on {system.sysname} {system.machine}")
        yield from self._while_set("git", _git_state(self._root), "Not a git repository.")
        limits = sandbox.describe(runtime.settings.sandbox, runtime.environ, runtime.workspace)
        yield from self._while_set("sandbox", limits, "Commands run without a sandbox.")
        added = ", ".join(map(str, (*runtime.folders, *runtime.permissions.approvals.folders)))
        added = added and f"These count as part of the workspace: {added}"
        yield from self._while_set("added folders", added, "None.")
        how = f" {HOW_TO_PRESENT}" if self.mode == "plan" else ""
        yield note("mode", f"You are in {self.mode} mode.{how}", self.mode)
        if self._role_prompt:
            yield note(
                "role", self._role_prompt, f"{self._role} {digest(self._role_prompt.encode())}"
            )
        elif "role" in self._recorder.conversation.topics:
            yield note("role", "You no longer have a special role.", self._role)
        yield from self._while_set("subagent roles", self._custom_roles(), "None but the usual.")
        yield from self._instructions()

    def _custom_roles(self) -> str:
        roles = self._runtime.settings.roles
        custom = sorted(
            name for name, role in roles.items() if role.get("prompt") and name not in KINDS
        )
        return "\n".join(f"{name}: {one_line(roles[name]['prompt'], 120)}" for name in custom)

    def _instructions(self) -> Iterator[Note]:
        tier = self._runtime.redact(self._files.project_tier())
        changed = f"The project instructions changed, and are now:\n\n{tier or '(none)'}"
        yield from self._while_set(
            "project instructions",
            changed if tier != self._recorder.conversation.instructions else "",
            "The project instructions are again those in the system prompt.",
        )
        personal = self._files.personal_text()
        yield from self._while_set("personal instructions", personal, "These were removed.")
        for folder in sorted(self._folders):
            topic = f"{_NESTED}{folder.relative_to(self._root)}/"
            yield from self._while_set(topic, self._files.text_in(folder), "These were removed.")
        for fault in self._files.faults:
            self._recorder.warn(fault)

    def _while_set(self, topic: str, text: str, retraction: str) -> Iterator[Note]:
        """A note while there is text, and a retraction once an earlier note's text is gone."""
        if text or topic in self._recorder.conversation.topics:
            yield note(topic, self._runtime.redact(text) or retraction)


def touched_paths(action: Action, workspace: Path) -> list[Path]:
    """The paths that a call touches. For a command, the words that could be paths."""
    if action.paths:
        return list(action.paths)
    words = (
        re.findall(r"(?<![\w./@+-])[\w./@+-]{1,200}", action.subject)
        if traits_of(action.tool).takes_command
        else []
    )
    return [Path(os.path.normpath(workspace / word)) for word in words[:_MOST_WORDS]]


def _git_state(root: Path) -> str:
    """Describe the branch. Reads HEAD, as starting git before every request would be slow."""
    if not (folders := git_folders(root)):
        return ""
    try:
        content = read_untrusted(folders[0] / "HEAD", inside=folders[0], limit=_MOST_HEAD_BYTES)
    except RefusedFileError:
        content = None
    head = os.fsdecode(content or b"").strip()
    # The reftable format keeps the branch elsewhere, and names it .invalid here.
    if branch := re.fullmatch(r"ref: refs/heads/(?!\.invalid)(.+)", head):
        return f"On git branch {branch[1]}."
    is_commit = re.fullmatch(r"[0-9a-f]{40,64}", head)
    return f"Git HEAD is detached at {head[:12]}." if is_commit else "A git repository."
