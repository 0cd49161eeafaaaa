"""Builds a session's head, its tools, and the context that they run in."""

from itertools import chain

from warmline.agent.costs.budget import Budget
from warmline.agent.execution.background import Background
from warmline.agent.execution.subagents import Subagents
from warmline.agent.execution.web_search import WebSearch
from warmline.agent.notes.instructions import session_instructions
from warmline.agent.prompts import prompt
from warmline.agent.runtime import Runtime
from warmline.catalog.builtins.recall import Recall
from warmline.catalog.builtins.todo import Todo
from warmline.catalog.builtins.web_fetch import WebFetch
from warmline.catalog.discover import Discover
from warmline.catalog.use import Use
from warmline.config.places import repository_root
from warmline.errors import InputError
from warmline.session.events import Route, Started
from warmline.session.recorder import Recorder
from warmline.tools.base import Tool, ToolContext
from warmline.tools.builtin import builtin_tools
from warmline.tools.environment import scrubbed
from warmline.tools.sandbox import own_installation
from warmline.wire.request import Head, ToolSpec


def new_start(runtime: Runtime, route: Route, effort: str | None) -> Started:
    """A session's first event. Its head has only the tools, prompt and repository's text."""
    strategy = runtime.strategy
    instructions = runtime.redact(session_instructions(runtime).project_tier())
    project = "\n\n".join(filter(None, [instructions, runtime.redact(strategy.project_text())]))
    head = Head(_declared_tools(runtime), strategy.system_prompt(prompt("system")), project)
    overview_length = len(project) - len(instructions)
    return Started(
        route, head, effort, strategy.name, overview_length, shortens=True, at=runtime.clock.now()
    )


def _declared_tools(runtime: Runtime) -> tuple[ToolSpec, ...]:
    if only := runtime.strategy.tools:
        specs = [tool.spec for tool in only]
    else:
        specs = [Subagents.spec, Background.spec, Discover.spec, Use.spec]
        specs += [tool.spec for tool in builtin_tools()]
    for tool in runtime.extra_tools:
        if any(spec.name == tool.spec.name for spec in specs):
            raise InputError(f"Two tools are named {tool.spec.name!r}. Rename your function.")
        specs.append(tool.spec)
    return tuple(sorted(specs, key=lambda spec: spec.name))


def session_tools(
    runtime: Runtime,
    recorder: Recorder,
    subagents: Subagents,
    background: Background,
    budget: Budget,
) -> dict[str, Tool]:
    """The callable tools, by name. One added after the head was frozen is reached by `use`."""
    if only := runtime.strategy.tools:
        return {tool.spec.name: tool for tool in (*runtime.extra_tools, *only)}
    declared = {spec.name for spec in recorder.conversation.head.tools}
    late = [tool for tool in runtime.extra_tools if tool.spec.name not in declared]
    catalog, conversation = runtime.catalog, recorder.conversation
    search = WebSearch(runtime, recorder, budget)
    rarer: list[Tool] = [
        Recall(recorder.log.events),
        Todo(),
        WebFetch(),
        search,
        *runtime.strategy.entries,
        *late,
    ]
    if not subagents.is_nested:
        catalog.set_built_ins(
            [tool.spec for tool in rarer if tool is not search or search.tool_type]
        )
    use = Use(
        catalog, conversation, {tool.spec.name: tool for tool in rarer}, subagents, recorder.id
    )
    own: list[Tool] = [subagents, background, Discover(catalog, conversation), use]
    tools = [*runtime.extra_tools, *builtin_tools(), *own]
    return {tool.spec.name: tool for tool in tools}


def tool_context(runtime: Runtime, recorder: Recorder, *, read_only: bool) -> ToolContext:
    output_folder = recorder.project_folder / "output"
    shown = recorder.conversation.history.shown_keys()
    added = runtime.permissions.approvals.folders
    folders = (*runtime.folders, *added)
    installation = own_installation(repository_root(runtime.workspace))
    return ToolContext(
        workspace=runtime.workspace,
        folders=folders,
        git_folders=(*runtime.git_folders, *chain.from_iterable(added.values())),
        readable=(output_folder, *runtime.catalog.skill_folders(shown)),
        protected=(runtime.home.config, runtime.home.state, *installation, *runtime.protected),
        hidden=runtime.permissions.secret_folders,
        has_read_rules=runtime.permissions.restricts_reads_in([runtime.workspace, *folders]),
        output_folder=output_folder,
        jobs_folder=recorder.project_folder / "jobs",
        sandbox=runtime.settings.sandbox,
        environ=scrubbed(runtime.environ, runtime.key_variables),
        read_only=read_only,
        seen=recorder.conversation,
        may_read=runtime.permissions.may_read,
        warn=recorder.warn,
        redact=runtime.redact,
        masks=runtime.endpoints.user.redactor.masks,
    )
