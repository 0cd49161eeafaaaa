"""The text shown on arriving, on resuming and on leaving, and by /help, /cache and /context."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from rich.table import Table
from rich.text import Text

from warmline.agent.agent import Agent
from warmline.cache.kinds import KINDS
from warmline.session.events import UserMessage
from warmline.terminal.ledger import describe_loss
from warmline.terminal.painting import plain
from warmline.text import dollars, duration, one_line, plural

_KEYS = {
    "@path": "Attach a file, a folder, a picture, or lines as in @app.py:10-20",
    "Ctrl-V": "Attach the clipboard's picture; or drag a file in",
    "!command": "Run a command yourself; the model sees the output",
    "Enter": "Send; while the agent works, queue",
    "Shift-Enter": "New line (also Ctrl-J, Alt-Enter, or \\ then Enter)",
    "Ctrl-O": "Expand output, reasoning, a diff or a paste",
    "Esc": "Interrupt",
    "Shift-Tab": "Plan mode on or off",
    "Up, Ctrl-R": "Earlier messages; search them",
    "Ctrl-G": "Write in $EDITOR",
    "Ctrl-D": "Leave (also Ctrl-C twice)",
}
_ADVICE = {str(kind): advice for kind, advice in KINDS.items()}
_BAR_WIDTH = 30
_TIERS = "The stable tier is the tools and system prompt; the project tier is AGENTS.md."


def welcome(agent: Agent) -> Text:
    status = agent.status()
    folder, home = status.workspace, Path.home()
    shown = Path("~", folder.relative_to(home)) if folder.is_relative_to(home) else folder
    return Text.assemble(
        ("\nWarmline", "bold cyan"),
        plain(f" · {status.route.model} · {shown}\n"),
        ("/ for commands, @ for files, ! for your shell, Shift-Tab to plan first", "dim"),
    )


def resumed(agent: Agent) -> str:
    """Describe a resumed session. A cold one loads the price list, which takes a second."""
    status = agent.status()
    messages = plural(sum(isinstance(event, UserMessage) for event in agent.events), "message")
    said = f"Resumed session {agent.id}, of {messages}."
    if status.is_warm or not status.steps:
        return said
    way_out = "You will be offered its checkpoint." if status.has_checkpoint else ""
    return f"{said}\n{_cold(agent)} {way_out or '/clear starts afresh.'}"


def farewell(agent: Agent) -> Iterator[str]:
    statement = agent.statement()
    if calls := statement.total.calls:
        rate, spent = statement.hit_rate, statement.total.dollars
        hits = "unknown" if rate is None else f"{rate:.0%}"
        cost = "" if spent is None else f"{dollars(spent)} "
        yield f"{plural(calls, 'call')} · hits {hits} · {cost}{statement.dollars_are}"
    for job in agent.status().jobs.values():
        yield f"{job} is still running; see `warmline jobs`."
    if agent.status().has_history:
        yield f"Go on with `warmline --resume {agent.id}`."


def help_page(commands: Mapping[str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_row()
    for name, summary in commands.items():
        table.add_row(plain(f"/{name}", "cyan"), plain(one_line(summary)))
    table.add_row()
    for key, meaning in _KEYS.items():
        table.add_row(plain(key, "cyan"), meaning)
    return table


def cache_report(agent: Agent) -> str:
    status = agent.status()
    lines = ["The cache is warm." if status.is_warm else _cold(agent)]
    if status.is_warm and status.warm_seconds is not None:
        lines = [f"The cache is warm for another {duration(status.warm_seconds)}."]
    if status.is_warm and (plan := status.at_expiry):
        action = {"keepalive": "a keep-alive", "checkpoint": "a checkpoint"}.get(
            plan.action, "nothing"
        )
        lines.append(f"The keeper plans {action}: {plan.reason}.")
    losses = agent.statement().losses
    for loss in losses:
        lines += ["", describe_loss(loss)]
        if advice := _ADVICE.get(loss.kind):
            # The fixes for a break are for whoever builds requests, and Warmline declared this one.
            lines.append(advice.explanation + (f" {advice.fix}" if loss.source == "server" else ""))
    return "\n".join(lines if losses else [*lines, "No breaks or misses."])


def context_report(agent: Agent) -> str:
    request = agent.next_request()
    tokens, window = request.tokens, agent.status().context_window
    rows = [
        f"{name:<20}{round(share * tokens):>9,}  {'█' * round(share * _BAR_WIDTH)}"
        for name, share in request.shares.items()
    ]
    return "\n".join([f"About {tokens:,} of {window:,} tokens, estimated:", *rows, _TIERS])


def _cold(agent: Agent) -> str:
    tokens = agent.next_request().tokens
    price = dollars(agent.cold_price(tokens))
    return f"The cache is cold: the next message sends about {tokens:,} tokens in full, {price}."
