"""Commands that outlive a call, and the `job` tool. A job is a numbered folder."""

import itertools
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from warmline.admission.tidying import NEW_OUTPUT
from warmline.text import one_line
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import (
    Action,
    CommandAnalysis,
    ToolContext,
    ToolError,
    ToolOutcome,
    tool_spec,
)
from warmline.tools.looking import names_restricted_file
from warmline.tools.process import Process
from warmline.tools.sandbox_hints import with_sandbox_hint
from warmline.wire.messages import Json

# A wait on a server would otherwise never return.
_LONGEST_WAIT = 2 * 3600
_KEPT_SECONDS = 7 * 86400


class Job(Process):
    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def title(self) -> str:
        command = one_line(self.details.command)
        return f"Job {self.id} ({command})" if command else f"Job {self.id}"

    @property
    def state(self) -> str:
        return {
            None: "is running",
            "killed": "was killed",
            "lost": "was lost: its supervisor is gone, and its outcome is unknown",
        }.get(ending := self.ending, f"exited with code {ending}")

    def report(self) -> str:
        """Its state, and the output that no earlier report held."""
        with self.reporting() as text:
            return text

    @contextmanager
    def reporting(self) -> Iterator[str]:
        """As `report`, but the output counts as reported only if the block is not interrupted."""
        state = self.state
        mark = self.folder / "reported"
        output, offset = self.output_from(int(mark.read_text() or 0) if mark.exists() else 0)
        news = output and NEW_OUTPUT + with_sandbox_hint(output, self.details.confinement)
        yield f"{self.title} {state}.{news}"
        if output:
            mark.write_text(str(offset))


def list_jobs(folder: Path) -> list[Job]:
    numbered = (path for path in folder.glob("[0-9]*") if path.name.isdigit())
    return [Job(path) for path in sorted(numbered, key=lambda path: int(path.name))]


def find_job(folder: Path, job_id: str) -> Job | None:
    return next((job for job in list_jobs(folder) if job.id == job_id), None)


def make_job(process: Process) -> Job:
    """Give a command the next number. A rename onto a folder in use fails, so none repeats."""
    jobs = list_jobs(process.folder.parent)
    # The last job stays, for its number. A killed agent leaves its command's folder behind.
    for old in (*jobs[:-1], *map(Process, process.folder.parent.glob("command-*"))):
        with suppress(FileNotFoundError):
            if not old.is_running and time.time() - old.folder.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(old.folder, ignore_errors=True)
    for number in itertools.count(int(jobs[-1].id) + 1 if jobs else 1):
        folder = process.folder.with_name(str(number))
        try:
            process.folder = process.folder.rename(folder)
            break
        except OSError:
            if not folder.exists():
                raise
    return Job(process.folder)


class JobArguments(Struct, forbid_unknown_fields=True):
    id: str | int
    action: Literal["wait", "output", "input", "kill"]
    text: str = ""


class JobTool:
    spec = tool_spec(
        "job",
        "Act on a background job or subagent. wait blocks until it ends, at no cost; output gives "
        "what it has printed since you last looked; input sends it text as a line; kill ends it.",
        required=2,
        id="string",
        action={"type": "string", "enum": ["wait", "output", "input", "kill"]},
        text="string",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, JobArguments)
        job = find_job(context.jobs_folder, str(wanted.id))
        if job is None:
            running = [job.id for job in list_jobs(context.jobs_folder) if job.is_running]
            raise ToolError(
                f"There is no job {wanted.id}. Running: {', '.join(running) or 'none'}."
            )

        async def run() -> ToolOutcome:
            if wanted.action == "wait":
                await job.watch(_LONGEST_WAIT, context.show_output)
            elif wanted.action == "kill":
                await job.kill()
            elif wanted.action == "input":
                _send(job, wanted.text)
                # Long enough for a prompt to answer, which saves the model a call.
                await job.wait(0.5)
            ended = None if job.is_running else job.id
            return ToolOutcome(job.report(), ended_job=ended)

        subject = f"{wanted.action} {job.id} {wanted.text}".strip()
        if wanted.action != "input":
            return Action("job", "read", subject, run)
        # Input to a shell or an interpreter is as good as a command. The job's sandbox is the one
        # that it started with, which plan mode has not narrowed.
        confinement = job.details.confinement
        confined = confinement in ("online", "offline") and not context.read_only
        return Action(
            "job",
            "execute",
            subject,
            run,
            confined=confined,
            analysis=CommandAnalysis(meets_read_rule=names_restricted_file(wanted.text, context)),
            outside=confinement == "outside",
        )


def _send(job: Job, text: str) -> None:
    line = (text.removesuffix("\n") + "\n").encode()
    refusal = "{0.title} {0.state} and is not reading input."
    if not job.is_running:
        raise ToolError(refusal.format(job))
    try:
        taken = job.send_input(line)
    except OSError as error:
        raise ToolError(refusal.format(job)) from error
    if taken < len(line):
        raise ToolError(f"{job.title} took only the first {taken} bytes. Send the rest later.")
