"""Answers the editor's requests, over standard input and output."""

import asyncio
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from msgspec.structs import replace

from warmline.acp.listing import session_page
from warmline.acp.options import MODES, config_options, current_mode, set_option
from warmline.acp.prompts import message_of
from warmline.acp.session import EditorSession
from warmline.agent.options import Options
from warmline.config.catalog import McpServer
from warmline.config.places import Home
from warmline.errors import InputError, MissingCredentialError, WarmlineError
from warmline.wire.failures import ProviderError

_AUTH_REQUIRED, _INVALID_PARAMS, _INTERNAL_ERROR = -32000, -32602, -32603
_KEY = schema.AuthMethodAgent(
    id="key",
    name="Use a key that is set up",
    description="From `warmline login`, the provider's variable or `key_command`",
)
_LOGIN = schema.TerminalAuthMethod(
    id="login", name="Log in", description="Paste a key, or sign in to ChatGPT", args=["login"]
)


async def serve(options: Options) -> None:
    server = Server(options)
    task = asyncio.current_task()
    assert task
    # An editor may end the agent this way, and its sessions must still be closed.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    try:
        # The protocol's other methods are optional, and the SDK answers that they are not found.
        await acp.run_agent(cast("acp.Agent", server))
    finally:
        await server.close()


class Server:
    _client: acp.Client

    def __init__(self, options: Options) -> None:
        self._options = options
        self._sessions: dict[str, EditorSession] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(
        self,
        protocol_version: int,
        client_capabilities: schema.ClientCapabilities | None = None,
        **_: Any,
    ) -> schema.InitializeResponse:
        auth = client_capabilities.auth if client_capabilities else None
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="warmline", version=version("warmline")),
            auth_methods=[_LOGIN, _KEY] if auth and auth.terminal else [_KEY],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True),
                session_capabilities=schema.SessionCapabilities(
                    additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
                    close=schema.SessionCloseCapabilities(),
                    list=schema.SessionListCapabilities(),
                ),
            ),
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        """Each session looks for its credential afresh, so there is only the method to check."""
        if method_id not in (_KEY.id, _LOGIN.id):
            raise acp.RequestError(_INVALID_PARAMS, f"There is no method {method_id!r}.")
        return schema.AuthenticateResponse()

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _as_request_error():
            return await asyncio.to_thread(session_page, Home.find(), cwd, cursor)

    async def new_session(self, cwd: str, **extras: Any) -> schema.NewSessionResponse:
        session = await self._open(cwd, None, extras)
        # Later, so that the editor learns the session's id before its first update.
        asyncio.get_running_loop().call_later(0.05, session.editor.start_sending)
        return schema.NewSessionResponse(
            session_id=session.id,
            modes=_modes(session),
            config_options=config_options(session.sessions.agent),
        )

    async def load_session(
        self, cwd: str, session_id: str, **extras: Any
    ) -> schema.LoadSessionResponse:
        await self.close_session(session_id)
        session = await self._open(cwd, session_id, extras)
        return schema.LoadSessionResponse(
            modes=_modes(session), config_options=config_options(session.sessions.agent)
        )

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        """An open session pays for keep-alives, and holds its log's lock."""
        if session := self._sessions.pop(session_id, None):
            await session.close()
        return schema.CloseSessionResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _as_request_error():
            stop = await self._session(session_id).prompt(message_of(prompt))
        return schema.PromptResponse(stop_reason=stop)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        with _as_request_error():
            session = self._session(session_id)
            set_option(session.sessions.agent, "mode", mode_id)
        session.report_options()
        return schema.SetSessionModeResponse()

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        with _as_request_error():
            agent = self._session(session_id).sessions.agent
            set_option(agent, config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=config_options(agent))

    async def close(self) -> None:
        for session_id in list(self._sessions):
            await self.close_session(session_id)

    async def _open(self, cwd: str, resume: str | None, extras: dict[str, Any]) -> EditorSession:
        options = replace(
            self._options,
            workspace=Path(cwd),
            resume=resume,
            folders=(*self._options.folders, *(extras.get("additional_directories") or ())),
            mcp_servers=dict(_servers(extras.get("mcp_servers") or ())),
        )
        with _as_request_error():
            if not options.workspace.is_absolute():
                raise InputError(f"The session's folder must be an absolute path, not {cwd!r}.")
            session = EditorSession(self._client, options)
            await session.open()
        self._sessions[session.id] = session
        return session

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise InputError(f"Session {session_id} is not open. Load it first.")
        return self._sessions[session_id]


def _modes(session: EditorSession) -> schema.SessionModeState:
    return schema.SessionModeState(
        current_mode_id=current_mode(session.sessions.agent), available_modes=MODES
    )


def _servers(given: Sequence[Any]) -> Iterator[tuple[str, McpServer]]:
    for server in given:
        if isinstance(server, schema.McpServerStdio):
            env = {variable.name: variable.value for variable in server.env}
            yield server.name, McpServer(command=(server.command, *server.args), env=env)
        elif isinstance(server, schema.HttpMcpServer):
            headers = {header.name: header.value for header in server.headers}
            yield server.name, McpServer(url=server.url, headers=headers)


@contextmanager
def _as_request_error() -> Iterator[None]:
    try:
        yield
    except (WarmlineError, OSError) as error:
        code = _INVALID_PARAMS if isinstance(error, InputError) else _INTERNAL_ERROR
        is_refused = isinstance(error, ProviderError) and error.status == 401
        if is_refused or isinstance(error, MissingCredentialError):
            code = _AUTH_REQUIRED
        raise acp.RequestError(code, str(error)) from error
