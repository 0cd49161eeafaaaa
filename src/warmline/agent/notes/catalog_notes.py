"""What the catalog appends unasked: its names and their changes, likely entries, and policies."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from warmline.agent.notes.state import note, touched_paths
from warmline.agent.runtime import Runtime
from warmline.catalog.builtins.todo import todo_key, todo_text
from warmline.catalog.entries import Entry
from warmline.catalog.names import changes_text, names_text, size
from warmline.catalog.policies import Policies
from warmline.errors import WarmlineError
from warmline.session.events import UserMessage
from warmline.session.recorder import Recorder
from warmline.session.transcript import user_text
from warmline.tools.base import Action, ToolError, ToolOutcome
from warmline.wire.messages import ToolCall

# The router's ceiling. It is a constant: no message and no catalog can raise it.
_MOST_LIKELY = 3
_MOST_LIKELY_BYTES = 900
# Up to this many entries, the names note says enough.
_FEW_ENTRIES = 20
_ROUTER_WAIT_SECONDS = 0.5


class CatalogNotes:
    def __init__(self, runtime: Runtime, recorder: Recorder) -> None:
        self._runtime = runtime
        self._catalog = runtime.catalog
        self._recorder = recorder
        self._conversation = recorder.conversation
        # A session with `--context shell` has no use for names.
        self._can_discover = any(spec.name == "discover" for spec in self._conversation.head.tools)
        self._entries: Mapping[str, Entry] = {}
        self._versions: dict[str, str] = {}
        self._policies = Policies((), self._catalog.root, recorder.warn)
        self._due: list[Entry] = []
        self._message = ""

    def before_message(self, message: UserMessage) -> None:
        self._message = user_text(message)
        self._catalog.reload_files()
        self.append_changes()

    def append_changes(self) -> None:
        self._refresh()
        if self._can_discover:
            self._append_names()
        self._append_policies()
        self._restate_todos()

    async def suggest(self) -> None:
        """The router: a few entries that may help with the latest message."""
        message, self._message = self._message, ""
        wanted = self._can_discover and self._catalog.settings.router
        if message and wanted and len(self._entries) > _FEW_ENTRIES:
            try:
                found = await self._catalog.search(message, _MOST_LIKELY, _ROUTER_WAIT_SECONDS)
            except WarmlineError as error:
                self._recorder.warn(f"{error} No entries were suggested.")
            else:
                self._append_likely([match.entry for match in found])

    def hold(self, action: Action) -> None:
        """Refuse a change until the model has read the policies for its files."""
        if action.effect == "read":
            return
        history = self._conversation.history
        governing = self._policies.governing(self._paths(action))
        if unread := [each for each in governing if not history.was_read(each.key("body"))]:
            self._due += unread
            raise ToolError(
                f"Not run yet: the policy {' and '.join(each.name for each in unread)} applies to "
                "these files, and follows in a note. Read it, then make the call again, amended "
                "if need be."
            )

    async def before(self, call: ToolCall, action: Action) -> None:
        pass

    async def after(self, call: ToolCall, action: Action, outcome: ToolOutcome) -> None:
        """A file is usually read before it is changed, so a change is seldom held."""
        self._due += self._policies.governing(self._paths(action))

    def _paths(self, action: Action) -> list[Path]:
        paths = touched_paths(action, self._runtime.workspace)
        if action.paths:
            return paths
        # Of a command's words, those that name a file or, having a suffix, may create one.
        return [path for path in paths if path.suffix or os.path.isfile(path)]  # noqa: PTH113

    def _refresh(self) -> None:
        entries = self._catalog.entries
        if entries is not self._entries:
            self._entries = entries
            self._versions = {name: entry.version for name, entry in entries.items()}
            self._policies = Policies(entries.values(), self._catalog.root, self._recorder.warn)

    def _append_names(self) -> None:
        listed = self._conversation.history.listed
        if listed == self._versions:
            return
        changes = {name: new for name, new in self._versions.items() if listed.get(name) != new}
        changes |= {name: "" for name in listed if name not in self._versions}
        if listed:
            topic, text = "catalog news", changes_text(listed, changes, self._entries)
        else:
            unlisted = [name for name, each in self._catalog.servers.items() if not each.listed]
            topic, text = "catalog", names_text(self._entries.values(), unlisted)
        self._recorder.record(replace(note(topic, self._runtime.redact(text)), listed=changes))

    def _append_policies(self) -> None:
        due, self._due = self._due, []
        for policy in (*self._policies.standing, *due):
            if not self._conversation.history.shows(key := policy.key("body")):
                scope = f"For {', '.join(policy.paths)}:\n" if policy.paths else ""
                text = self._runtime.redact(scope + policy.text())
                self._recorder.record(replace(note(f"policy {policy.name}", text), admitted=(key,)))

    def _restate_todos(self) -> None:
        """After a checkpoint has replaced the call that set them."""
        items = self._conversation.todos
        unfinished = any(item.status != "completed" for item in items)
        if unfinished and not self._conversation.history.shows(key := todo_key(items)):
            restated = note("todo", todo_text(items), quotes=True)
            self._recorder.record(replace(restated, admitted=(key,)))

    def _append_likely(self, found: list[Entry]) -> None:
        lines, keys = ["These may help with that message:"], []
        for entry in self._unseen(found):
            if size("\n".join([*lines, entry.summary(160)])) <= _MOST_LIKELY_BYTES:
                lines.append(entry.summary(160))
                keys.append(entry.key("summary"))
        if keys:
            # A server wrote these descriptions, so they do not travel as a system message.
            likely = note("likely entries", self._runtime.redact("\n".join(lines)), quotes=True)
            self._recorder.record(replace(likely, admitted=tuple(keys)))

    def _unseen(self, entries: Iterable[Entry]) -> list[Entry]:
        shows = self._conversation.history.shows
        return [
            entry
            for entry in entries
            if not (
                shows(entry.key("summary")) or shows(entry.key("card")) or shows(entry.key("body"))
            )
        ]
