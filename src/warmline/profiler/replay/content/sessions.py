"""A session on disk. Its bills stay in memory, and its text is read each time that it is needed."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from warmline.errors import InputError
from warmline.profiler.replay.content import neutral
from warmline.profiler.replay.content.readers import claude_code, codex, pi, warmline_log
from warmline.profiler.replay.content.readers.tree import StepTree
from warmline.profiler.replay.content.recording import Recording
from warmline.profiler.transcripts.calls import BilledCall
from warmline.profiler.transcripts.formats import ReadOutcome
from warmline.profiler.transcripts.source import Source

_READERS: dict[str, Callable[[Source, Sequence[BilledCall]], StepTree]] = {
    "claude-code": claude_code.read,
    "codex": codex.read,
    "pi": pi.read,
    "warmline": warmline_log.read,
}
AGENTS = (*_READERS, neutral.AGENT)
"""Those whose text can be read."""


class SessionFile(Struct, eq=False):
    path: Path
    calls: list[BilledCall]
    """Those of its main thread, with any that it copied from another file."""
    known_faults: str = ""
    """The skipped records that the user has been told of."""

    @property
    def own_calls(self) -> list[BilledCall]:
        return [call for call in self.calls if not call.inherited]

    @property
    def name(self) -> str:
        return self.own_calls[0].thread.session

    def recordings(self, warn: Callable[[str], None] = lambda _: None) -> list[Recording]:
        """One for each branch."""
        thread = self.own_calls[0].thread
        if thread.agent == neutral.AGENT:
            return [neutral.read_recording(self.path)]
        source = Source(self.path)
        try:
            tree = _READERS[thread.agent](source, self.calls)
        except (OSError, InputError) as error:
            raise InputError(f"Cannot read the text of {self.path}: {error}") from error
        if (faults := ReadOutcome(source.skipped).faults) not in ("", self.known_faults):
            warn(f"{self.path}: skipped records of text: {faults}.")
        workspace = (thread.folder or thread.project).rstrip("/")
        return [Recording(thread.session, workspace, steps) for steps in tree.branches()]
