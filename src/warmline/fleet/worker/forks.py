"""Takes up a session on a worker: as a fork of the prefix, or where an earlier attempt left it."""

import re
import time
from pathlib import Path

from msgspec.structs import replace

from warmline.agent.agent import Agent
from warmline.agent.costs.budget import LimitReachedError
from warmline.agent.model.lifetimes import role_ttl
from warmline.agent.result import ENDINGS, Ending
from warmline.fleet.messages import Order, Start
from warmline.fleet.worker.worktree import Worktree
from warmline.session import events
from warmline.session.log import SessionLog, parse_log
from warmline.session.store import create_log
from warmline.wire.messages import AssistantTurn, Text


def restore_log(start: Start, order: Order, worktree: Worktree) -> Path:
    folder = worktree.project_folder / "sessions"
    header, logged = parse_log(start.log, folder)
    logged = [_moved(event, order, worktree) for event in logged]
    if start.forks:
        assert order.task
        end = 1 + [type(event) for event in logged].index(events.Detached)
        log = create_log(
            folder,
            logged[:end],
            workspace=worktree.path,
            role=order.task.role,
            now=time.time(),
            parent=header.id,
            inherited=end,
        )
    else:
        log = SessionLog.create(folder / f"{header.id}.jsonl", header, logged)
    log.close()
    return log.path


def _moved(event: events.LoggedEvent, order: Order, worktree: Worktree) -> events.LoggedEvent:
    """A file that the model read in another of the fleet's worktrees need not be read again."""
    if not (isinstance(event, events.ToolFinished) and event.view):
        return event
    inside = re.search(f"/{re.escape(order.fleet)}/[^/]+/(.+)", event.view.path)
    path = str(worktree.path / inside[1]) if inside else event.view.path
    return replace(event, view=replace(event.view, path=path))


def join_prefix(agent: Agent, order: Order) -> None:
    """Give a new fork its own cache key and lifetime, which cannot outlast the prefix's."""
    route, place = agent.conversation.route, agent.place
    own = role_ttl(agent.runtime, route.model, place.role, place.kind)
    ttl = min(own, route.ttl, key=lambda ttl: agent.client.rules.seconds(ttl) or 0)
    agent.recorder.record(events.RouteChanged(replace(route, ttl=ttl, key_suffix=order.key_suffix)))


async def take_turn(agent: Agent, prompt: str) -> Ending:
    """Do whatever is left of the session's one turn, which may be nothing."""
    log, history = agent.recorder.log, agent.conversation.history
    own = log.events[log.header.inherited :]
    try:
        if not any(isinstance(event, events.UserMessage) for event in own):
            return await agent.turn(Text(prompt))
        if history.awaits_reply or history.open_calls:
            return await agent.turn()
        if any(name.startswith("agent-") for name in agent.conversation.running):
            # The turn was waiting for a subagent, which died with its worker.
            agent.background.append_news()
            return await agent.turn()
    except LimitReachedError as error:
        # Its advice is for `warmline run`.
        reached = str(error).partition(". ")[0]
        raise LimitReachedError(f"{reached}, which [limits] sets for each task.") from error
    finally:
        await agent.keeper.stop()
    last = [each for each in own if isinstance(each, events.Replied) and each.purpose == "step"][-1]
    agent.last_words = AssistantTurn(last.parts).text
    return ENDINGS.get(last.stop, "done")
