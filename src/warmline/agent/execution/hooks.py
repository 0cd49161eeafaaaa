"""The user's own commands, run around tools and turns. They can deny, or add a note; no more."""

import asyncio
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

import msgspec
from msgspec.structs import replace

from warmline.admission.fold_text import STANDING
from warmline.agent.execution.hook_process import Verdict, run_hook
from warmline.agent.notes.state import note
from warmline.agent.questions import Question
from warmline.agent.runtime import Runtime
from warmline.config.places import repository_root
from warmline.config.settings import Hook, Moment, PermissionRules
from warmline.errors import WarmlineError
from warmline.session.events import Compacted
from warmline.session.live import AnyEvent, Notice
from warmline.session.recorder import Recorder
from warmline.text import one_line, valid_text
from warmline.tools.base import Action, ToolError, ToolOutcome
from warmline.tools.environment import scrubbed
from warmline.tools.permissions import Permissions
from warmline.wire.messages import Image, Json, Text, ToolCall

_DENY = 2
_MOST_CHARACTERS = 10_000
# How long leaving may wait for the hooks of that moment, and for those in the background.
_CLOSING_SECONDS = 10
# What other agents' hooks need beyond the documented input of Warmline's own.
_EXTRA_FACTS = ("call", "again")


class MessageRefusedError(WarmlineError):
    pass


class Hooks:
    def __init__(
        self, runtime: Runtime, recorder: Recorder, subagent: str | None, mode: Callable[[], str]
    ) -> None:
        """`subagent` is the role, if this agent is one."""
        self._runtime = runtime
        self._recorder = recorder
        self._subagent = subagent
        self._mode = mode
        self._started = False
        self._start_due = "resume" if recorder.conversation.steps else "startup"
        """Why the hooks of a session's start must run, if they must."""
        recorder.listeners.append(self._note_compaction)
        self._sent_back = False
        self._replacements: list[Json] = []
        self._in_background: set[asyncio.Task[Verdict]] = set()

    async def before_message(self, content: Sequence[Text | Image]) -> None:
        """Raises `MessageRefusedError` if a hook keeps the message from being sent."""
        self._sent_back = False
        if self._subagent:
            return
        self._started = True
        await self._start_session()
        typed = next((valid_text(part.text) for part in content if isinstance(part, Text)), "")
        if content and (objection := await self._run_all("message", {"text": typed})):
            raise MessageRefusedError(f"A hook kept the message from being sent: {objection}")

    async def before(self, call: ToolCall, action: Action) -> None:
        if objection := await self._run_all("before_tool", _describe(call, action), action):
            raise ToolError(f"Denied by a hook: {objection}")

    async def after(self, call: ToolCall, action: Action, outcome: ToolOutcome) -> None:
        result = {"result": valid_text(outcome.text), "is_error": outcome.is_error}
        self._add_note(await self._run_all("after_tool", _describe(call, action) | result, action))
        await self._start_session()

    async def object_to_ending(self, last_words: str) -> bool:
        """True if a hook has sent the model back to work."""
        facts: Json = {"text": last_words, "again": self._sent_back}
        if self._subagent:
            objection = await self._run_all("subagent_end", facts | {"role": self._subagent})
        else:
            objection = await self._run_all("turn_end", facts)
        self._add_note(objection)
        self._sent_back = bool(objection)
        return self._sent_back

    async def close(self) -> None:
        waiting: set[asyncio.Task[object]] = set(self._in_background)
        if self._started and any(hook.on == "session_end" for hook in self._runtime.settings.hooks):
            waiting.add(asyncio.create_task(self._run_all("session_end", {})))
        if waiting:
            await asyncio.wait(waiting, timeout=_CLOSING_SECONDS)
            for task in waiting:
                task.cancel()
            await asyncio.gather(*waiting, return_exceptions=True)

    def _note_compaction(self, event: AnyEvent) -> None:
        # What those hooks said has left the history.
        if isinstance(event, Compacted):
            self._start_due = self._start_due or "compact"

    async def _start_session(self) -> None:
        source, self._start_due = self._start_due, ""
        is_due = source and not self._subagent
        if is_due and (objection := await self._run_all("session_start", {"source": source})):
            self._recorder.show(Notice(f"A hook objects to this session: {objection}"))

    async def _run_all(self, moment: Moment, facts: Json, action: Action | None = None) -> str:
        """Run the hooks of a moment. Returns the first objection, or ""."""
        for hook in self._runtime.settings.hooks:
            for given in self._inputs(hook, facts, action) if hook.on == moment else ():
                if hook.background:
                    task = asyncio.create_task(self._run(hook, given))
                    self._in_background.add(task)
                    task.add_done_callback(self._in_background.discard)
                    continue
                verdict = await self._run(hook, given)
                if moment != "session_end":
                    self._add_note(verdict.note, stands=moment == "session_start")
                objection = verdict.objection
                if action and moment == "before_tool" and not objection:
                    objection = self._replaced(verdict, given, action)
                    objection = objection or await self._refused(verdict, facts["call"], action)
                if objection:
                    return self._runtime.redact(objection)[:_MOST_CHARACTERS]
        return ""

    def _inputs(self, hook: Hook, facts: Json, action: Action | None) -> list[Json]:
        runtime, recorder = self._runtime, self._recorder
        if action and not any(fnmatchcase(action.tool, tool) for tool in hook.tools):
            return []
        if action and hook.only:
            only = Permissions(PermissionRules(deny=hook.only), runtime.workspace)
            if only.decide(action, read_only=False).kind != "deny":
                return []
        if not hook.event:
            own = {key: value for key, value in facts.items() if key not in _EXTRA_FACTS}
            return [{"on": hook.on, "session": recorder.id} | own]
        from warmline.agent.execution import claude_hooks

        building = "acceptEdits" if runtime.permissions.accepts("accept_edits") else "default"
        common = {
            "session_id": recorder.id,
            "transcript_path": valid_text(str(recorder.log.path)),
            "cwd": valid_text(str(runtime.workspace)),
            "permission_mode": "plan" if self._mode() == "plan" else building,
        }
        return [common | each for each in claude_hooks.inputs(hook, facts, runtime.workspace)]

    async def _run(self, hook: Hook, given: Json) -> Verdict:
        from warmline.agent.execution import claude_hooks

        runtime = self._runtime
        environ = dict(scrubbed(runtime.environ, runtime.key_variables))
        if hook.event:
            environ["CLAUDE_PROJECT_DIR"] = str(repository_root(runtime.workspace))
        run = await run_hook(hook, given, runtime.workspace, environ)
        complaint = run.errors or run.output
        if run.code == _DENY:
            return Verdict(objection=complaint or "it gave no reason.")
        if run.code == 0:
            verdict = claude_hooks.verdict(hook, run) if hook.event else Verdict(note=run.output)
        else:
            problem = f"exited with {run.code}" if run.code else f"took over {hook.timeout:g}s"
            text = f"The hook `{one_line(hook.command)}` {problem}, and is ignored."
            verdict = Verdict(notice=f"{text} {one_line(runtime.redact(complaint), 200)}".strip())
        if verdict.notice:
            self._recorder.show(Notice(runtime.redact(verdict.notice)))
        return verdict

    def _replaced(self, verdict: Verdict, given: Json, action: Action) -> str:
        """Have the model make the changed call itself, so that the history says what really ran."""
        if verdict.replacement is None:
            return ""
        from warmline.agent.execution.claude_hooks import own_arguments

        asked = own_arguments(action.tool, given["tool_input"])
        wanted = asked | own_arguments(action.tool, verdict.replacement)
        if wanted == asked or asked in self._replacements:
            return ""
        self._replacements.append(wanted)
        return f"make the call again with these arguments: {msgspec.json.encode(wanted).decode()}"

    async def _refused(self, verdict: Verdict, call_id: str, action: Action) -> str:
        """Put a hook's question to the user. Returns why the call may not run, or ""."""
        if not verdict.question:
            return ""
        if not (ask := self._runtime.ask):
            return f"it wants a person's approval, and there is nobody to ask: {verdict.question}"
        detail = f"A hook asks: {self._runtime.redact(verdict.question)}"
        title = f"{action.tool} {action.subject}"
        answer = await ask(Question("approval", title, detail, call_id, self._subagent, once=True))
        return f"it asked the user, who refused. {answer.reason}" if answer.choice == "no" else ""

    def _add_note(self, text: str, *, stands: bool = False) -> None:
        """A fold keeps a note that `stands`: once, however often a resumed session repeats it."""
        if text:
            told = note("hook", self._runtime.redact(text)[:_MOST_CHARACTERS], quotes=True)
            if stands and not self._recorder.conversation.shows(key := STANDING + told.value):
                told = replace(told, admitted=(key,))
            self._recorder.record(told)


def _describe(call: ToolCall, action: Action) -> Json:
    """The real tool's arguments, whether it was called directly, through `use` or after an edit."""
    arguments = msgspec.json.decode(call.arguments)
    if call.name == "use":
        arguments = arguments.get("arguments") or {}
        arguments = msgspec.json.decode(arguments) if isinstance(arguments, str) else arguments
    elif action.tool == "shell" and call.name != "shell":
        arguments = {"command": action.subject}
    return {"tool": action.tool, "subject": action.subject, "arguments": arguments, "call": call.id}
