"""`listing`: the commit's file tree up front, and notes of the files that come and go."""

import json
from collections.abc import Mapping
from itertools import count

from warmline.errors import WarmlineError
from warmline.workspace.checkout import Checkout
from warmline.workspace.context import NoteUpdate, Strategy, WorkspaceContext
from warmline.workspace.prompts import prompt
from warmline.workspace.tree import draw
from warmline.workspace.watch import FileWatcher

# All of a project of about 1,000 files, and the upper levels of a larger one.
_LISTING_TOKENS = 4_000
_CHANGE_TOKENS = 500
_BASE_TOPIC = "commit"


class Listing(Strategy):
    """Shows a commit's files in the head, and later changes in notes.

    Changes are numbered topics, so that each adds to those before it and none is sent twice.
    """

    name = "listing"

    def __init__(self, context: WorkspaceContext) -> None:
        self._context = context
        self._checkout = Checkout(context)
        self._watch: FileWatcher | None = FileWatcher(self._checkout)
        self._commit = self._checkout.head()
        self._committed = self._checkout.committed(self._commit)

    def project_text(self) -> str:
        if not self._committed:
            return ""
        return f"{prompt('listing')}\n\n{draw(self._committed, _LISTING_TOKENS)}"

    def notes(self, visible: Mapping[str, str], told: Mapping[str, str]) -> list[NoteUpdate]:
        if not self._watch:
            return []
        try:
            if (commit := told.get(_BASE_TOPIC, self._commit)) != self._commit:
                self._commit, self._committed = commit, self._checkout.committed(commit)
            present = self._watch.files()
        except (WarmlineError, OSError) as error:
            self._context.warn(f"{error} The model will not be told of new and removed files.")
            self._watch = None
            return []
        return [*self._base(visible), *self._changes(present, visible)]

    def _base(self, visible: Mapping[str, str]) -> list[NoteUpdate]:
        """Note the commit outside the head, so that commits with the same files share one."""
        if _BASE_TOPIC in visible:
            return []
        text = f"The {self.name} in the system prompt shows commit {self._commit[:12]}."
        if not self._committed:
            text = "Nothing here was committed when the session began."
        return [NoteUpdate(_BASE_TOPIC, self._commit, text)]

    def _changes(self, present: frozenset[str], visible: Mapping[str, str]) -> list[NoteUpdate]:
        known = set(self._committed)
        for number in count(1):
            if (topic := f"files {number}") not in visible:
                break
            known.symmetric_difference_update(json.loads(visible[topic]))
        if known == present:
            return []
        since = f"note files {number - 1}" if number > 1 else "that commit"
        tokens = _CHANGE_TOKENS if known else _LISTING_TOKENS
        parts = [
            f"{title}{f' since {since}' if known else ''}:\n{draw(names, tokens)}"
            for title, names in (("New files", present - known), ("Removed", known - present))
            if names
        ]
        return [NoteUpdate(topic, json.dumps(sorted(known ^ present)), "\n".join(parts))]
