"""Warmline: a coding agent that never rewrites what it sent.

The names in `__all__` are the public API. The packages below this one are private, and change.

KV cache effect: none of its own. A session opened here keeps the same contract as any other.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from warmline._library import Event, Session, open_session
    from warmline.agent.result import Result
    from warmline.errors import WarmlineError
    from warmline.session.events import ToolFinished, ToolStarted
    from warmline.session.live import Notice
    from warmline.wire.messages import Delta

__all__ = [
    "Delta",
    "Event",
    "Notice",
    "Result",
    "Session",
    "ToolFinished",
    "ToolStarted",
    "WarmlineError",
    "open_session",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that commands that are not the agent do not pay for it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from warmline import _library, errors

    return getattr(errors if name == "WarmlineError" else _library, name)
