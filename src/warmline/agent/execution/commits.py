"""The `auto_commit` setting: one git commit for each accepted edit."""

from warmline.agent.runtime import Runtime
from warmline.errors import WarmlineError
from warmline.git import git
from warmline.session.recorder import Recorder
from warmline.text import one_line
from warmline.tools.base import Action, ToolOutcome
from warmline.tools.environment import scrubbed
from warmline.wire.messages import ToolCall


class Commits:
    def __init__(self, runtime: Runtime, recorder: Recorder) -> None:
        self._workspace = runtime.workspace
        self._environ = scrubbed(runtime.environ, runtime.key_variables)
        self._recorder = recorder
        self._clean: set[str] = set()

    async def before(self, call: ToolCall, action: Action) -> None:
        if action.effect != "write":
            return
        try:
            if await self._git("status", "--porcelain", "--", action.subject):
                self._recorder.warn(f"Not committing {action.subject}: it has other changes.")
            else:
                self._clean.add(call.id)
        except WarmlineError as error:
            self._recorder.warn(f"Not committing: {error}")

    async def after(self, call: ToolCall, action: Action, outcome: ToolOutcome) -> None:
        if call.id not in self._clean or not outcome.diff:
            return
        self._clean.remove(call.id)
        message = f"{action.tool.capitalize()} {one_line(action.subject, 60)}"
        try:
            await self._git("add", "--", action.subject)
            # With a path, git leaves whatever else is staged alone. Hooks are skipped because the
            # model may have written what they run, and this is outside the sandbox.
            await self._git("commit", "-m", message, "--", action.subject)
        except WarmlineError as error:
            self._recorder.warn(f"Not committing: {error}")

    async def _git(self, *arguments: str) -> str:
        return await git(self._workspace, self._environ, *arguments)
