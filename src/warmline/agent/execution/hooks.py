"""The user's own commands, run around tools and turns. They can deny, or add a note; no more."""

import asyncio
import os
import signal
from contextlib import suppress
from fnmatch import fnmatchcase

import msgspec

from warmline.agent.notes.state import note
from warmline.agent.runtime import Runtime
from warmline.config.settings import Hook
from warmline.session.live import Notice
from warmline.session.recorder import Recorder
from warmline.text import one_line, valid_text
from warmline.tools.base import Action, ToolError, ToolOutcome
from warmline.tools.environment import scrubbed
from warmline.wire.messages import Json, ToolCall

_DENY = 2
_MOST_BYTES = 10_000


class Hooks:
    def __init__(self, runtime: Runtime, recorder: Recorder, *, is_subagent: bool) -> None:
        self._is_subagent = is_subagent
        self._runtime = runtime
        self._recorder = recorder

    async def before(self, call: ToolCall, action: Action) -> None:
        if objection := await self._run_all("before_tool", _describe(call, action)):
            raise ToolError(f"Denied by a hook: {objection}")

    async def after(self, call: ToolCall, action: Action, outcome: ToolOutcome) -> None:
        result = {
            "result": valid_text(outcome.text),
            "is_error": outcome.is_error,
        }
        self._add_note(await self._run_all("after_tool", _describe(call, action) | result))

    async def object_to_ending(self, last_words: str) -> bool:
        """True if a hook has sent the model back to work."""
        if self._is_subagent:
            return False
        objection = await self._run_all("turn_end", {"text": last_words})
        self._add_note(objection)
        return bool(objection)

    async def _run_all(self, moment: str, facts: Json) -> str:
        """The first objection, or ""."""
        for hook in self._runtime.settings.hooks:
            matches = "tool" not in facts or any(fnmatchcase(facts["tool"], t) for t in hook.tools)
            if hook.on == moment and matches:
                code, output = await self._run(
                    hook, {"on": moment, "session": self._recorder.id} | facts
                )
                if code == _DENY:
                    return output or "it gave no reason."
                if code == 0:
                    self._add_note(output)
                else:
                    problem = (
                        f"took over {hook.timeout:g}s" if code is None else f"exited with {code}"
                    )
                    text = f"The hook `{one_line(hook.command)}` {problem}, and is ignored."
                    self._recorder.show(Notice(f"{text} {one_line(output, 200)}".strip()))
        return ""

    async def _run(self, hook: Hook, facts: Json) -> tuple[int | None, str]:
        import tempfile

        runtime = self._runtime
        # Files, not pipes: a hook need not read its input, and its children cannot hold us up.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
            given.write(msgspec.json.encode(facts))
            given.seek(0)
            process = await asyncio.create_subprocess_shell(
                hook.command,
                stdin=given,
                stdout=printed,
                stderr=printed,
                cwd=runtime.workspace,
                env=scrubbed(runtime.environ, runtime.key_variables),
                start_new_session=True,
            )
            try:
                code = await asyncio.wait_for(process.wait(), hook.timeout)
            except TimeoutError:
                code = None
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    await process.wait()
            printed.seek(0)
            return code, runtime.redact(printed.read(_MOST_BYTES).decode(errors="replace").strip())

    def _add_note(self, text: str) -> None:
        if text:
            self._recorder.record(note("hook", text, quotes=True))


def _describe(call: ToolCall, action: Action) -> Json:
    """The real tool's arguments, whether it was called directly or through `use`."""
    arguments = msgspec.json.decode(call.arguments)
    return {
        "tool": action.tool,
        "subject": action.subject,
        "arguments": (arguments.get("arguments") or {}) if call.name == "use" else arguments,
    }
