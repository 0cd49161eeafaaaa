"""Jobs and subagents that run beside the conversation. Their ends arrive as notes."""

import asyncio
from collections.abc import Awaitable, Coroutine
from contextlib import nullcontext
from typing import Any, TypeVar

from msgspec.structs import replace

from warmline.admission.pipeline import Admission
from warmline.agent.execution.admitting import admitted_output
from warmline.agent.notes.state import note
from warmline.errors import InputError
from warmline.session.events import Replied
from warmline.session.log import read_log
from warmline.session.recorder import Recorder
from warmline.text import one_line
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome
from warmline.tools.jobs import JobArguments, JobTool, find_job
from warmline.wire.messages import AssistantTurn, Json

_Result = TypeVar("_Result")
_WAIT_ENDED = "The wait ended early, because the user sent a message."


class Background:
    """Tracks one agent's jobs and subagents, and serves the `job` tool for both."""

    spec = JobTool.spec

    def __init__(self, recorder: Recorder, admission: Admission) -> None:
        self._admission = admission
        self.message_waiting = asyncio.Event()
        """Set while the user has typed a message that the model has not seen. It ends a wait."""
        self._recorder = recorder
        self._jobs_folder = recorder.project_folder / "jobs"
        self._titles: dict[str, str] = {}
        self._subagents: dict[str, asyncio.Task[ToolOutcome]] = {}

    @property
    def has_subagents(self) -> bool:
        return any(name in self._subagents for name in self._recorder.conversation.running)

    def adopt(self, name: str, title: str, work: Coroutine[Any, Any, ToolOutcome]) -> None:
        self._titles[name] = f"Subagent {name} ({one_line(title, 60)})"
        self._subagents[name] = asyncio.create_task(work)

    def describe(self) -> list[str]:
        """The titles of what the model believes to be running."""
        return [self._title(name) for name in self._recorder.conversation.running]

    def running(self) -> dict[str, str]:
        """The titles of what really is running, by name."""
        names = filter(self.is_running, self._recorder.conversation.running)
        return {name: self._title(name) for name in names}

    def is_running(self, name: str) -> bool:
        if name in self._subagents:
            return not self._subagents[name].done()
        job = find_job(self._jobs_folder, name)
        return job is not None and job.is_running

    def ended_jobs(self) -> list[str]:
        """How each job ended, of those that the model has not heard about yet."""
        jobs = (find_job(self._jobs_folder, name) for name in self._recorder.conversation.running)
        return [f"{job.title} {job.state}." for job in jobs if job and not job.is_running]

    @property
    def has_finished_job(self) -> bool:
        """A job ran to its end, and the model has not heard. One that was killed is no news."""
        jobs = (find_job(self._jobs_folder, name) for name in self._recorder.conversation.running)
        return any(job and job.ending not in (None, "killed") for job in jobs)

    def is_lost(self, name: str) -> bool:
        job = find_job(self._jobs_folder, name)
        return job.ending == "lost" if job else name not in self._subagents

    async def append_news(self) -> None:
        for name in list(self._recorder.conversation.running):
            if not self.is_running(name):
                job = find_job(self._jobs_folder, name)
                with job.reporting() if job else nullcontext(self._report(name)) as report:
                    self._append(name, await admitted_output(self._admission, report))

    def append_subagents_news(self) -> None:
        """For a turn that is cut short. A job's output can be huge, and waits for the next step."""
        for name in list(self._recorder.conversation.running):
            if name in self._subagents and not self.is_running(name):
                self._append(name, self._admission.output(self._report(name)))

    def _append(self, name: str, news: str) -> None:
        self._recorder.record(note("job", news, name, quotes=True))

    async def wait_for_a_subagent(self) -> None:
        unreported = self._recorder.conversation.running
        tasks = [task for name, task in self._subagents.items() if name in unreported]
        await self._until_message(asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))

    async def _until_message(self, wait: Awaitable[_Result]) -> _Result | None:
        """The result of a wait, or None if a message from the user ended it."""
        waiting = asyncio.ensure_future(wait)
        message = asyncio.create_task(self.message_waiting.wait())
        try:
            await asyncio.wait([waiting, message], return_when=asyncio.FIRST_COMPLETED)
            return waiting.result() if waiting.done() else None
        finally:
            waiting.cancel()
            message.cancel()
            await asyncio.wait([waiting, message])

    async def cancel_subagents(self) -> None:
        for task in self._subagents.values():
            task.cancel()
        await asyncio.gather(*self._subagents.values(), return_exceptions=True)

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        action = self._action(arguments, context)
        if arguments["action"] != "wait":
            return action

        async def wait() -> ToolOutcome:
            if outcome := await self._until_message(action.run()):
                return outcome
            so_far = await self._action(arguments | {"action": "output"}, context).run()
            return replace(so_far, text=f"{_WAIT_ENDED} {so_far.text}")

        return replace(action, run=wait)

    def _action(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, JobArguments)
        name = str(wanted.id)
        if name not in self._subagents:
            return JobTool().prepare(arguments, context)
        if wanted.action == "input":
            raise ToolError("A subagent takes no input. Kill it and start another.")

        async def run() -> ToolOutcome:
            task = self._subagents[name]
            if wanted.action == "kill":
                task.cancel()
            if wanted.action != "output":
                await asyncio.wait([task])
            if not task.done():
                return ToolOutcome(f"Subagent {name} is still working.")
            return ToolOutcome(self._report(name), ended_job=name)

        return Action("job", "read", f"{wanted.action} {name}", run)

    def _title(self, name: str) -> str:
        job = find_job(self._jobs_folder, name)
        return job.title if job else self._titles.get(name, name)

    def _report(self, name: str) -> str:
        if task := self._subagents.get(name):
            if task.cancelled():
                return f"Subagent {name} was cancelled. It may have done part of its task."
            return f"Subagent {name} has ended. Its report:\n{task.result().text}"
        if report := self._logged_report(name):
            return f"Subagent {name} has ended. Its report:\n{report}"
        return f"{name} was lost when Warmline stopped. It may have done part of its work."

    def _logged_report(self, name: str) -> str:
        """The report of a subagent that finished just before Warmline was killed, or ""."""
        path = self._recorder.project_folder / "subagents" / f"{name.removeprefix('agent-')}.jsonl"
        try:
            last = read_log(path)[1][-1]
        except (OSError, InputError):
            return ""
        return (
            AssistantTurn(last.parts).text
            if isinstance(last, Replied) and last.stop == "end"
            else ""
        )
