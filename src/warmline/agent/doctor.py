"""Checks a set-up: settings, key, programs, sandbox and, on request, whether the route caches."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from warmline.agent.agent import Agent
from warmline.agent.factory import open_agent
from warmline.agent.options import Options
from warmline.agent.pruning import LARGE_STATE, size_of
from warmline.agent.setup_report import Check, picked_up
from warmline.config.places import Home
from warmline.errors import WarmlineError
from warmline.session.live import AnyEvent, Notice
from warmline.text import file_size
from warmline.tools import sandbox
from warmline.untrusted import find_program
from warmline.wire.messages import Text

_PROBE = "This only tests the connection. Call no tools, and reply with the one word: ok."


async def examine(options: Options, *, probe: bool) -> list[Check]:
    checks = list(_programs(options.workspace.resolve()))
    checks.append(_state(Home.find().state))

    def warn(text: str) -> None:
        checks.append(Check("settings", "warning", text))

    def listen(event: AnyEvent) -> None:
        if isinstance(event, Notice) and event.level == "warning":
            warn(event.text)

    try:
        checks.extend(list(picked_up(options.workspace.resolve(), os.environ, warn)))
        async with open_agent(replace(options, mode="plan", max_steps=1), listen) as agent:
            try:
                checks.extend(_session(agent))
                checks.append(await _credential(agent))
                if probe:
                    checks.append(await _cache(agent))
            finally:
                agent.parts.recorder.log.path.unlink()
    except WarmlineError as error:
        checks.append(Check("settings", "failed", str(error)))
    return list(dict.fromkeys(checks))


def _programs(workspace: Path) -> Iterator[Check]:
    git, ripgrep = (find_program(name, os.environ, workspace) for name in ("git", "rg"))
    yield Check("git", "ok" if git else "failed", git or "Not on PATH. Install git.")
    yield Check(
        "ripgrep",
        "ok" if ripgrep else "warning",
        ripgrep or "Not on PATH, so searches use git, which is slower.",
    )


def _state(folder: Path) -> Check:
    size = size_of([folder])
    detail = f"{file_size(size)} in {folder}"
    if size < LARGE_STATE:
        return Check("state", "ok", detail)
    return Check("state", "warning", f"{detail}. See `warmline sessions prune --all`.")


def _session(agent: Agent) -> Iterator[Check]:
    route = agent.parts.conversation.route
    yield Check("settings", "ok", f"{route.model} at {route.base_url}")
    if agent.parts.runtime.tariff(route.model) is None:
        yield Check("prices", "warning", f'Unpriced. Set `prices` under [models."{route.model}"].')
    if reason := sandbox.why_unavailable(agent.parts.tool_context()):
        yield Check("sandbox", "warning", f"Commands run without one: {reason}.")
    else:
        yield Check("sandbox", "ok", "bubblewrap")


async def _credential(agent: Agent) -> Check:
    """Runs the key command or fetches the token, and sends nothing to the provider."""
    route = agent.parts.conversation.route
    endpoint = agent.parts.runtime.endpoints.of(route.model)
    try:
        await endpoint.request(route.base_url, route.model, route.capabilities, b"", streams=True)
    except WarmlineError as error:
        return Check("key", "failed", str(error))
    credential = endpoint.credential()
    return Check("key", "ok", f"From {credential.origin}" if credential else "None is needed")


async def _cache(agent: Agent) -> Check:
    """Two requests, of which the second extends the first."""
    # Padded past the shortest prompt that the route caches; each repeat is at least two tokens.
    short = max(agent.parts.client.rules.min_tokens - agent.parts.client.head_tokens // 2, 0)
    try:
        await agent.turn(Text(_PROBE + " Padding follows." * (short // 2)))
        await agent.turn(Text(_PROBE))
    except WarmlineError as error:
        return Check("cache", "failed", str(error))
    usage = agent.parts.conversation.cached.usage if agent.parts.conversation.cached else None
    if usage is None or not usage.cache_reported:
        return Check("cache", "warning", "Unknown: the server reports no cache usage.")
    read = f"The second request read {usage.cache_read:,} of {usage.prompt:,} tokens from it."
    if 2 * usage.cache_read >= usage.prompt:
        return Check("cache", "ok", read)
    return Check(
        "cache", "failed", f"{read} A gateway may be stripping markers; see `warmline proxy`."
    )
