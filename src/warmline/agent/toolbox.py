"""The tools of a session, and the surroundings that they run in."""

from collections.abc import Sequence
from pathlib import Path

from warmline.agent.instructions import project_tier
from warmline.agent.prompts import prompt
from warmline.agent.runtime import Runtime
from warmline.config.places import repository_root
from warmline.errors import InputError
from warmline.session.recorder import Recorder
from warmline.tools.base import Tool, ToolContext
from warmline.tools.environment import scrubbed
from warmline.wire.request import Head, ToolSpec


def new_head(workspace: Path, specs: Sequence[ToolSpec]) -> Head:
    """Nothing but the tools, the prompt file and the repository's instructions goes in here."""
    names = [spec.name for spec in specs]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"Two tools are named {repeated[0]!r}. Rename your function.")
    tools = tuple(sorted(specs, key=lambda spec: spec.name))
    return Head(tools, prompt("system"), project_tier(repository_root(workspace)))


def by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    return {tool.spec.name: tool for tool in tools}


def tool_context(
    runtime: Runtime, recorder: Recorder, jobs_folder: Path, *, read_only: bool
) -> ToolContext:
    # One folder for the project, so that a fork can read what its parent spilled.
    output_folder = recorder.log.path.parent.parent / "output"
    return ToolContext(
        workspace=runtime.workspace,
        folders=tuple(resolved(runtime, folder) for folder in runtime.settings.folders),
        readable=(output_folder, jobs_folder),
        protected=(runtime.home.config, runtime.home.state),
        output_folder=output_folder,
        jobs_folder=jobs_folder,
        sandbox=runtime.settings.sandbox,
        environ=scrubbed(runtime.environ, runtime.key_variables),
        read_only=read_only,
        seen=recorder.conversation,
        may_read=runtime.permissions.may_read,
        warn=recorder.warn,
    )


def resolved(runtime: Runtime, folder: str) -> Path:
    return (runtime.workspace / Path(folder).expanduser()).resolve()
