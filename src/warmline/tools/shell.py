"""The `shell` tool."""

import os
import re
import shutil
import time
from typing import Annotated

from msgspec import Meta, Struct

from warmline.tools import sandbox
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import (
    Action,
    CommandAnalysis,
    ToolContext,
    ToolError,
    ToolOutcome,
    tool_spec,
)
from warmline.tools.jobs import make_job
from warmline.tools.looking import analyse_command
from warmline.tools.process import FORMAT, Confinement, Launched, ProcessDetails
from warmline.tools.sandbox_hints import with_sandbox_hint
from warmline.untrusted import find_program
from warmline.wire.messages import Json

# After this a command with no timeout of its own carries on as a job, and the model gets a say.
DEFAULT_SECONDS = 600
# Linux passes no argument longer than 128 KiB.
_LONGEST_COMMAND = 130_000
# All is killed once the shell has gone. With a trap, it first lets its program clean up.
_WAIT_ON_SIGTERM = "trap exit TERM; "


class _Arguments(Struct, forbid_unknown_fields=True):
    command: Annotated[str, Meta(min_length=1)]
    timeout: Annotated[float, Meta(gt=0, le=7 * 86400)] | None = None
    background: bool = False
    outside: bool = False


class Shell:
    spec = tool_spec(
        "shell",
        "Run a bash command in the workspace, and get its output and exit code. Each call is a new "
        "shell without a terminal, and what it starts with & ends with it. timeout, in seconds, "
        "kills it; without one it becomes a job after ten minutes. background makes it a job at "
        "once, or after timeout: use that for servers. outside asks the user to run it without "
        "the sandbox: only when that is in the way.",
        required=1,
        command="string",
        timeout="number",
        background="boolean",
        outside="boolean",
    )

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        wanted = parse_arguments(arguments, _Arguments)
        if fault := why_unrunnable(wanted.command):
            raise ToolError(fault)
        unavailable = sandbox.why_unavailable(context)
        if unavailable:
            context.warn(f"Commands run without a sandbox: {unavailable}.")
        outside = wanted.outside and not unavailable
        sandboxed = not (unavailable or outside)
        analysis = analyse_command(wanted.command, context, has_sandbox=sandboxed)

        async def run() -> ToolOutcome:
            process = _launch(wanted, context, analysis, sandboxed=sandboxed)
            outcome = await _run(process, wanted, context)
            if sandboxed:
                sandbox.remove_planted_pointers(context)
            context.show_output(outcome.text)
            return outcome

        return Action(
            "shell",
            "execute",
            wanted.command,
            run,
            preview=_changeable_programs(wanted.command, context) if outside else "",
            confined=sandboxed or (analysis.only_looks and not outside),
            analysis=analysis,
            outside=outside,
        )


def why_unrunnable(command: str) -> str | None:
    if "\0" in command:
        return "A command cannot hold a NUL character."
    if len(command.encode()) > _LONGEST_COMMAND:
        return f"The command is over {_LONGEST_COMMAND:,} bytes. Write it to a file."
    return None


def _changeable_programs(line: str, context: ToolContext) -> str:
    """A warning for an approval: what reads as `git` may be a file that a command put on PATH."""
    lines = []
    for name in dict.fromkeys(re.findall(r"(?:^|[;&|(\n])[ \t]*([\w.+-]+)(?!\S)", line)):
        found = shutil.which(name, path=context.environ.get("PATH"))
        if found and found != find_program(name, context.environ, context.workspace):
            lines.append(f"{name} is {found}, which sandboxed commands can change.")
    return "\n".join(lines)


def _launch(
    wanted: _Arguments, context: ToolContext, analysis: CommandAnalysis, *, sandboxed: bool
) -> Launched:
    shell = find_program("bash", context.environ, context.workspace) or "/bin/sh"
    command = [shell, "-c", _WAIT_ON_SIGTERM + wanted.command]
    let_out = wanted.outside and not sandbox.why_unavailable(context)
    confinement: Confinement = "outside" if let_out else "none"
    if sandboxed and analysis.only_looks:
        command, confinement = sandbox.confine_to_looking(command, context), "looking"
    elif sandboxed:
        command = sandbox.confine(command, context)
        confinement = "online" if context.sandbox.network else "offline"
        confinement = "read_only" if context.read_only else confinement
    environ = dict(context.environ)
    if any(analysis.looks):
        # That file could add options which were not checked.
        environ.pop("RIPGREP_CONFIG_PATH", None)
    return Launched(
        context.jobs_folder / f"command-{os.urandom(5).hex()}",
        ProcessDetails(FORMAT, wanted.command, time.time(), confinement),
        command,
        workspace=context.workspace,
        environ=environ,
        takes_input=wanted.background,
    )


def _described(ending: str | None) -> str:
    others = {"killed": "killed", "lost": "its supervisor died, so its outcome is unknown"}
    return others.get(str(ending), f"exit code {ending}")


async def _run(process: Launched, wanted: _Arguments, context: ToolContext) -> ToolOutcome:
    seconds = wanted.timeout or (0 if wanted.background else DEFAULT_SECONDS)
    job = None
    try:
        ended = bool(seconds) and await process.watch(seconds, context.show_output)
        if not ended and (wanted.background or wanted.timeout is None):
            job = make_job(process)
            process.detach()
            advice = (
                "A note will tell you when it ends. If you need its result, use "
                "job with wait: ending your turn may end the run."
            )
            return ToolOutcome(f"{job.report()}\n{advice}", job=job.id)
        await process.kill()
        output, _ = process.output_from(0)
        output = with_sandbox_hint(output, process.details.confinement)
        if process.ending == "0":
            return ToolOutcome(output)
        ending = _described(process.ending) if ended else f"timed out after {seconds:g}s: killed"
        return ToolOutcome(f"{output.rstrip()}\n[{ending}]".lstrip(), is_error=True)
    finally:
        if job is None:
            process.terminate()
            await process.wait()
            shutil.rmtree(process.folder, ignore_errors=True)
