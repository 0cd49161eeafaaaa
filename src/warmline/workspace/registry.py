"""Opens the strategy that `--context` names. Each is imported only when it is chosen."""

from typing import get_args

from warmline.config.settings import ContextName
from warmline.errors import InputError, WarmlineError
from warmline.workspace.context import Strategy, WorkspaceContext

NAMES: tuple[str, ...] = get_args(ContextName)


def open_strategy(name: str, context: WorkspaceContext) -> Strategy:
    """Fall back to `jit`, with a warning, if it cannot work here. Log the result's `name`."""
    if name not in NAMES:
        raise InputError(f"There is no context {name!r}. Choose one of {', '.join(NAMES)}.")
    try:
        return _build(name, context)
    except WarmlineError as error:
        context.warn(f"{error} Carrying on with --context jit.")
        return Strategy()


def _build(name: str, context: WorkspaceContext) -> Strategy:
    match name:
        case "listing":
            from warmline.workspace.listing import Listing

            return Listing(context)
        case "map":
            from warmline.workspace.repo_map import Map

            return Map(context)
        case "semantic":
            from warmline.workspace.semantic import Semantic

            return Semantic(context)
        case "shell":
            from warmline.workspace.terminal import TerminalOnly

            return TerminalOnly(context)
    return Strategy()
