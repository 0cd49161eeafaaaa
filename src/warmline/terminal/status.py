"""The status line with the cache's countdown, and the lines that show what is pending."""

import time

from prompt_toolkit.formatted_text import StyleAndTextTuples

from warmline.agent.agent import Agent
from warmline.agent.status import Status
from warmline.text import dollars, one_line

_PLANS = {"keepalive": ", then keep-alive", "checkpoint": ", then checkpoint", "nothing": ""}
_REFRESH_SECONDS = 0.5
_MOST_TODOS = 6


def pending(status: Status, typed_ahead: list[str], width: int) -> StyleAndTextTuples:
    """The lines above the input: running jobs, open to-dos, and what was typed ahead."""
    lines = [("class:quiet", f"running: {job}") for job in status.jobs.values()]
    todos = status.todos
    if left := [item for item in todos if item.status != "completed"]:
        lines.append(("class:quiet", f"{len(todos) - len(left)} of {len(todos)} done"))
        marks = {"pending": "[ ]", "in_progress": "[>]"}
        lines += [("", f"{marks[item.status]} {item.text}") for item in left[:_MOST_TODOS]]
    lines += [("class:alert", f"queued: {text}") for text in typed_ahead]
    return [(style, one_line(text, width - 1)) for style, text in lines]


def _short(tokens: int) -> str:
    return f"{tokens / 1e6:.3g}M" if tokens >= 1e6 else f"{tokens / 1000:.0f}k"


def _accepting(agent: Agent) -> str:
    edits = ["edits"] if agent.access.accepts("accept_edits") else []
    commands = ["sandboxed"] if agent.access.accepts("accept_sandboxed") else []
    return f"accepts {', '.join(edits + commands)} · " if edits or commands else ""


class StatusLine:
    """The status line. Computed at most twice a second, however fast the screen is redrawn."""

    def __init__(self) -> None:
        self.prices_loaded = False
        self._facts: list[str] = []
        self._stale_at = 0.0

    def render(self, agent: Agent, width: int) -> StyleAndTextTuples:
        if time.monotonic() > self._stale_at:
            self._stale_at = time.monotonic() + _REFRESH_SECONDS
            self._facts = self._gather(agent)
        status = agent.status()
        mode = "plan mode · " if status.mode == "plan" else _accepting(agent)
        model = status.route.model.partition("/")[2]
        line = " · ".join([model, *self._facts])
        if len(mode + line) >= width:
            line = " · ".join(self._facts)
        return [
            ("class:alert", mode),
            ("class:quiet", one_line(line, max(width - len(mode) - 1, 2))),
        ]

    def _gather(self, agent: Agent) -> list[str]:
        status = agent.status()
        used = status.used_tokens
        facts = [] if used is None else [f"{_short(used)}/{_short(status.context_window)}"]
        if self.prices_loaded and (statement := agent.statement()).total.calls:
            rate = statement.hit_rate
            facts += [
                "hits unknown" if rate is None else f"hits {rate:.0%}",
                dollars(statement.total.dollars),
            ]
        if used is None:
            return [*facts, "/help for commands"]
        if not status.is_warm:
            price = agent.cold_price(used) if self.prices_loaded else None
            return [*facts, f"cache cold, {dollars(price)} to go on" if price else "cache cold"]
        if status.warm_seconds is not None:
            minutes, seconds = divmod(int(status.warm_seconds), 60)
            plan = status.at_expiry
            facts.append(f"cache {minutes}:{seconds:02}{_PLANS[plan.action] if plan else ''}")
        return facts
