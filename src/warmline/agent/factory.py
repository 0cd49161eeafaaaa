"""Opens a session, new or resumed: loads the settings, starts the services and builds the agent."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from warmline.agent.access import existing_folder
from warmline.agent.agent import Agent
from warmline.agent.costs.learned import Learned
from warmline.agent.execution.toolbox import new_start
from warmline.agent.model.routes import check_effort, new_route, required_model
from warmline.agent.options import Options, Services
from warmline.agent.questions import Answer, Ask, Question
from warmline.agent.runtime import Runtime
from warmline.agent.scope import AgentScope
from warmline.agent.wiring import build_parts
from warmline.catalog.catalog import Catalog
from warmline.catalog.context import CatalogContext
from warmline.config.load import checkout_settings
from warmline.config.places import Home, repository_root, verified_git_folders
from warmline.config.settings import KINDS, Settings
from warmline.errors import InputError
from warmline.session.events import Note, RouteChanged, Started
from warmline.session.live import Listener, Notice
from warmline.session.log import SessionLog
from warmline.session.store import create_log, find_log, latest_log, project_folder
from warmline.tools.environment import scrubbed
from warmline.tools.permission_rules import misspellings
from warmline.tools.permissions import Permissions
from warmline.transport.credentials.user import UserSetup
from warmline.transport.http import HttpTransport
from warmline.transport.providers.registry import Endpoints
from warmline.untrusted import follows_planted_link
from warmline.workspace.context import Strategy, WorkspaceContext
from warmline.workspace.registry import open_strategy


@asynccontextmanager
async def open_agent(
    options: Options, listener: Listener, services: Services | None = None
) -> AsyncIterator[Agent]:
    services = services or Services()
    runtime = _runtime(options, services, listener)
    async with AsyncExitStack() as stack:
        if services.transport is None:
            stack.push_async_callback(runtime.transport.close)
        stack.push_async_callback(runtime.catalog.close)
        log = (
            stack.enter_context(closing(_resumed_log(runtime, options)))
            if options.resumes
            else None
        )
        # Before any command starts, since a cloud's credential adds variables to keep from it.
        runtime.endpoints.of(_first_model(runtime, options, log)).check()
        chosen = _strategy(runtime, options, log, listener)
        stack.push_async_callback(chosen.close)
        runtime = replace(runtime, strategy=chosen)
        log = log or stack.enter_context(closing(await _new_log(runtime, options)))
        role = options.role or _last_role(log, runtime.settings) or options.kind
        agent = Agent(build_parts(runtime, log, AgentScope(role, options.kind)))
        stack.callback(runtime.learned.save)
        stack.push_async_callback(agent.close)
        agent.parts.recorder.listeners.append(listener)
        _apply_choices(agent, options)
        await runtime.catalog.ask_team()
        yield agent


def _runtime(options: Options, services: Services, listener: Listener) -> Runtime:
    workspace = options.workspace.resolve()
    if not workspace.is_dir():
        raise InputError(f"The workspace {workspace} is not a folder.")
    home = Home.find(services.environ)
    root = repository_root(workspace)

    @cache
    def warn(text: str) -> None:
        listener(Notice(text))

    settings = services.settings or checkout_settings(home, workspace, services.environ, warn)
    settings = _with_flags(settings, options)
    for misspelling in misspellings(settings.permissions):
        warn(misspelling)
    if options.role:
        settings.check_role(options.role)
    folders = _added_folders(workspace, settings.folders, options.folders, warn)
    servers = {**settings.mcp, **options.mcp_servers}
    permissions = Permissions(settings.permissions, workspace, [home.state / "credentials"])
    catalog_context = CatalogContext(
        home,
        workspace,
        services.environ,
        services.clock,
        warn,
        permissions.may_read,
        settings.other_agents,
    )
    return Runtime(
        home=home,
        workspace=workspace,
        folders=folders,
        git_folders=tuple(git for top in (root, *folders) for git in verified_git_folders(top)),
        settings=settings,
        environ=services.environ,
        clock=services.clock,
        permissions=permissions,
        learned=Learned(home.state),
        catalog=Catalog(catalog_context, settings.catalog, servers),
        extra_tools=services.tools,
        ask=services.ask and _one_at_a_time(services.ask),
        approve_all=options.approve_all,
        gate=services.gate,
        protected=services.protected,
        transport=services.transport or HttpTransport(settings.tls),
        endpoints=Endpoints(UserSetup(home, workspace, settings, services.environ, services.clock)),
    )


def _added_folders(
    workspace: Path, configured: Sequence[str], given: Sequence[str], warn: Callable[[str], None]
) -> tuple[Path, ...]:
    """A folder of the settings is added at every start, so a link planted in it must not count."""
    paths = {name: workspace / os.path.expanduser(name) for name in configured}  # noqa: PTH111
    writable = [repository_root(workspace), *paths.values()]
    planted = [name for name in paths if follows_planted_link(paths[name], writable)]
    for name in planted:
        warn(f"{name} is not added, as commands can change that link. List its target in folders.")
    names = [*(name for name in paths if name not in planted), *given]
    return tuple(existing_folder(workspace, name) for name in names)


def _strategy(
    runtime: Runtime, options: Options, resumed: SessionLog | None, listener: Listener
) -> Strategy:
    """A resumed session keeps the strategy that it began with, since that shaped its head."""
    context = WorkspaceContext(
        workspace=runtime.workspace,
        home=runtime.home,
        environ=scrubbed(runtime.environ, runtime.key_variables),
        may_read=runtime.permissions.may_read,
        search=runtime.settings.catalog,
        warn=lambda text: listener(Notice(text)),
        progress=lambda text: listener(Notice(text, "info")),
    )
    if resumed is None:
        return open_strategy(options.context or runtime.settings.context, context)
    started = resumed.events[0]
    assert isinstance(started, Started)
    chosen = open_strategy(started.context, context)
    if started.context == "shell" and chosen.name != "shell":
        raise InputError("This session's only tool is the terminal, so it cannot go on without it.")
    return chosen


def _with_flags(settings: Settings, options: Options) -> Settings:
    if options.max_dollars is not None and not options.max_dollars >= 0:
        raise InputError("--max-dollars must be a number of dollars.")
    flags = {"total_steps": options.max_steps, "dollars": options.max_dollars}
    limits = replace(settings.limits, **{k: v for k, v in flags.items() if v is not None})
    modes = {"accept_edits": options.accept_edits, "accept_sandboxed": options.accept_sandboxed}
    permissions = replace(settings.permissions, **{mode: True for mode in modes if modes[mode]})
    return replace(settings, limits=limits, permissions=permissions)


def _one_at_a_time(ask: Ask) -> Ask:
    """Serialise questions, since parallel calls and subagents all ask the same person."""
    lock = asyncio.Lock()

    async def ask_in_turn(question: Question) -> Answer:
        async with lock:
            return await ask(question)

    return ask_in_turn


def _first_model(runtime: Runtime, options: Options, resumed: SessionLog | None) -> str:
    events = reversed(resumed.events if resumed else [])
    logged = next((e.route.model for e in events if isinstance(e, Started | RouteChanged)), None)
    return required_model(options.model or logged or runtime.settings.model, runtime.home)


async def _new_log(runtime: Runtime, options: Options) -> SessionLog:
    model = _first_model(runtime, options, None)
    role = options.role or options.kind
    route = new_route(runtime, model, options.base_url, role, options.kind)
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
    runtime, recorder = agent.parts.runtime, agent.parts.recorder
    if aside := recorder.log.torn_line:
        recorder.warn(f"The log's last line was cut short by a crash. It is now in {aside}.")
    context = recorder.conversation.started.context
    if options.resumes and options.context not in (None, context):
        recorder.warn(f"This session keeps --context {context}. A new one can have another.")
    workspace = runtime.workspace
    if recorder.project_folder != project_folder(runtime.home, workspace):
        began = recorder.log.header.workspace
        recorder.warn(f"This session began in {began}, and now works in {workspace}.")
    model = options.model or recorder.conversation.route.model
    agent.set_model(model, options.base_url)
    if options.effort:
        agent.set_effort(options.effort)
    if options.mode:
        agent.set_mode(options.mode)
    if options.fold:
        agent.set_fold(options.fold)
