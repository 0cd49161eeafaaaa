"""Restores a session on a worker: as a fork of the prefix, or where an earlier attempt left it."""

import re
import time
from pathlib import Path

from msgspec.structs import replace

from warmline.agent.agent import Agent
from warmline.agent.costs.budget import LimitReachedError
from warmline.agent.result import Ending
from warmline.fleet.messages import Order, Start
from warmline.fleet.worker.worktree import Worktree
from warmline.session import events
from warmline.session.log import SessionLog, parse_log
from warmline.session.store import create_log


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
    views = []
    for view in event.views:
        inside = re.search(f"/{re.escape(order.fleet)}/[^/]+/(.+)", view.path)
        views.append(replace(view, path=str(worktree.path / inside[1])) if inside else view)
    return replace(event, view=views[0], more_views=tuple(views[1:]))


async def take_turn(agent: Agent, prompt: str) -> Ending:
    """Do whatever is left of the session's one turn, which may be nothing."""
    try:
        return await agent.finish_task(prompt)
    except LimitReachedError as error:
        # Its advice is for `warmline run`.
        reached = str(error).partition(". ")[0]
        raise LimitReachedError(f"{reached}, which [limits] sets for each task.") from error
    finally:
        await agent.stop_keepalives()
