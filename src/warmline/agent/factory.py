"""Opens a session, new or resumed, with all that it needs."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from warmline.agent.agent import Agent
from warmline.agent.costs.learned import Learned
from warmline.agent.execution.toolbox import new_start
from warmline.agent.model.routes import check_effort, key_for, new_route, required_model
from warmline.agent.questions import Answer, Ask, Question
from warmline.agent.runtime import Gate, Runtime
from warmline.agent.scope import AgentScope
from warmline.catalog.catalog import Catalog
from warmline.catalog.context import CatalogContext
from warmline.clock import Clock, SystemClock
from warmline.config.catalog import McpServer
from warmline.config.load import checkout_settings
from warmline.config.places import Home, git_folders, repository_root
from warmline.config.settings import KINDS, Settings
from warmline.errors import InputError
from warmline.session.events import Note, Started
from warmline.session.live import Listener, Notice
from warmline.session.log import SessionLog
from warmline.session.store import create_log, find_log, latest_log, project_folder
from warmline.tools.base import Tool
from warmline.tools.environment import scrubbed
from warmline.tools.permissions import Permissions, misspellings
from warmline.transport.http import HttpTransport, Transport
from warmline.workspace.context import Strategy, WorkspaceContext, strategy


class Options(Struct, frozen=True, kw_only=True):
    """What flags and callers may choose. None leaves it to the session, or to the settings."""

    workspace: Path = field(default_factory=Path.cwd)
    model: str | None = None
    base_url: str | None = None
    resume: str | None = None
    continue_latest: bool = False
    mode: Literal["build", "plan"] | None = None
    effort: str | None = None
    role: str | None = None
    context: str | None = None
    kind: Literal["interactive", "headless"] = "headless"
    folders: Sequence[str] = ()
    max_steps: int | None = None
    max_dollars: float | None = None
    approve_all: bool = False
    ask: Ask | None = None
    tools: Sequence[Tool] = ()
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    """Beside those of the settings, and in place of any of the same name."""
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    clock: Clock = field(default_factory=SystemClock)
    transport: Transport | None = None
    settings: Settings | None = None
    """In place of the settings files and `.mcp.json`, for a copy of a checkout."""
    gate: Gate | None = None
    protected: Sequence[Path] = ()

    @property
    def resumes(self) -> bool:
        return self.resume is not None or self.continue_latest


@asynccontextmanager
async def open_agent(options: Options, listener: Listener) -> AsyncIterator[Agent]:
    runtime = _runtime(options, listener)
    async with AsyncExitStack() as stack:
        if options.transport is None:
            stack.push_async_callback(runtime.transport.close)
        stack.push_async_callback(runtime.catalog.close)
        log = (
            stack.enter_context(closing(_resumed_log(runtime, options)))
            if options.resumes
            else None
        )
        chosen = _strategy(runtime, options, log, listener)
        stack.push_async_callback(chosen.close)
        runtime = replace(runtime, strategy=chosen)
        log = log or stack.enter_context(closing(await _new_log(runtime, options)))
        role = options.role or _last_role(log, runtime.settings) or options.kind
        agent = Agent(runtime, log, AgentScope(role, options.kind))
        stack.callback(runtime.learned.save)
        stack.push_async_callback(agent.close)
        agent.recorder.listeners.append(listener)
        _apply_choices(agent, options)
        await runtime.catalog.ask_team()
        yield agent


def _runtime(options: Options, listener: Listener) -> Runtime:
    workspace = options.workspace.resolve()
    if not workspace.is_dir():
        raise InputError(f"The workspace {workspace} is not a folder.")
    home = Home.find(options.environ)
    root = repository_root(workspace)

    @cache
    def warn(text: str) -> None:
        listener(Notice(text))

    settings = options.settings or checkout_settings(home, root, options.environ, warn)
    settings = _with_flags(settings, options)
    for misspelling in misspellings(settings.permissions):
        warn(misspelling)
    if options.role:
        settings.check_role(options.role)
    folders = tuple(_added_folder(workspace, name) for name in settings.folders)
    servers = {**settings.mcp, **options.mcp_servers}
    surroundings = CatalogContext(home, root, options.environ, options.clock, warn)
    return Runtime(
        home=home,
        workspace=workspace,
        folders=folders,
        git_folders=tuple(git.resolve() for top in (root, *folders) for git in git_folders(top)),
        settings=settings,
        environ=options.environ,
        clock=options.clock,
        permissions=Permissions(settings.permissions, workspace),
        learned=Learned(home.state),
        catalog=Catalog(surroundings, settings.catalog, servers),
        extra_tools=options.tools,
        ask=options.ask and _one_at_a_time(options.ask),
        approve_all=options.approve_all,
        gate=options.gate,
        protected=options.protected,
        transport=options.transport or HttpTransport(),
    )


def _added_folder(workspace: Path, name: str) -> Path:
    folder = (workspace / os.path.expanduser(name)).resolve()  # noqa: PTH111 (it raises on ~nobody)
    if not folder.is_dir():
        raise InputError(f"{name} cannot be added to the workspace: it is not a folder.")
    return folder


def _strategy(
    runtime: Runtime, options: Options, resumed: SessionLog | None, listener: Listener
) -> Strategy:
    """It shaped the head, so a resumed session keeps the one that it began with."""
    site = WorkspaceContext(
        workspace=runtime.workspace,
        home=runtime.home,
        environ=scrubbed(runtime.environ, runtime.key_variables),
        may_read=runtime.permissions.may_read,
        search=runtime.settings.catalog,
        warn=lambda text: listener(Notice(text)),
        progress=lambda text: listener(Notice(text, "info")),
    )
    if resumed is None:
        return strategy(options.context or runtime.settings.context, site)
    started = resumed.events[0]
    assert isinstance(started, Started)
    chosen = strategy(started.context, site)
    if started.context == "shell" and chosen.name != "shell":
        raise InputError("This session's only tool is the terminal, so it cannot go on without it.")
    return chosen


def _with_flags(settings: Settings, options: Options) -> Settings:
    if options.max_dollars is not None and not options.max_dollars >= 0:
        raise InputError("--max-dollars must be a number of dollars.")
    flags = {"steps": options.max_steps, "dollars": options.max_dollars}
    limits = replace(settings.limits, **{k: v for k, v in flags.items() if v is not None})
    return replace(settings, limits=limits, folders=(*settings.folders, *options.folders))


def _one_at_a_time(ask: Ask) -> Ask:
    """Parallel calls and subagents all ask the same person."""
    lock = asyncio.Lock()

    async def ask_in_turn(question: Question) -> Answer:
        async with lock:
            return await ask(question)

    return ask_in_turn


async def _new_log(runtime: Runtime, options: Options) -> SessionLog:
    model = required_model(options.model or runtime.settings.model, runtime.home)
    role = options.role or options.kind
    route = new_route(runtime, model, options.base_url, role, options.kind)
    key_for(runtime, model)
    effort = options.effort or runtime.settings.effort
    check_effort(runtime.rules(model), model, effort)
    await runtime.strategy.prepare()
    started = new_start(runtime, route, effort)
    folder = project_folder(runtime.home, runtime.workspace) / "sessions"
    return create_log(folder, [started], workspace=runtime.workspace, role=role, now=started.at)


def _resumed_log(runtime: Runtime, options: Options) -> SessionLog:
    if options.resume is not None:
        return SessionLog(find_log(runtime.home, options.resume))
    return SessionLog(latest_log(runtime.home, runtime.workspace))


def _last_role(log: SessionLog, settings: Settings) -> str | None:
    told = (e.value for e in reversed(log.events) if isinstance(e, Note) and e.topic == "role")
    role = next(told, log.header.role).rsplit(" ", 1)[0]
    return role if role in settings.roles and role not in KINDS else None


def _apply_choices(agent: Agent, options: Options) -> None:
    """A resumed session keeps its model, effort, role and mode. Only a flag changes them."""
    if aside := agent.recorder.log.torn_line:
        agent.recorder.warn(f"The log's last line was cut short by a crash. It is now in {aside}.")
    context = agent.conversation.started.context
    if options.resumes and options.context not in (None, context):
        agent.recorder.warn(f"This session keeps --context {context}. A new one can have another.")
    workspace = agent.runtime.workspace
    if agent.recorder.project_folder != project_folder(agent.runtime.home, workspace):
        began = agent.recorder.log.header.workspace
        agent.recorder.warn(f"This session began in {began}, and now works in {workspace}.")
    model = options.model or agent.conversation.route.model
    agent.set_model(model, options.base_url)
    if options.effort:
        agent.set_effort(options.effort)
    if options.mode:
        agent.set_mode(options.mode)
