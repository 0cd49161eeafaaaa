"""What Warmline says of itself: on arriving, on leaving, and for /help, /cache and /context."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from rich.table import Table
from rich.text import Text

from warmline.agent.agent import Agent
from warmline.cache.kinds import KINDS
from warmline.session.breakdown import window_shares
from warmline.session.events import UserMessage
from warmline.terminal.ledger import describe_loss
from warmline.terminal.painting import plain
from warmline.terminal.status import rewarming_price
from warmline.text import dollars, duration, one_line, plural

_KEYS = {
    "@file": "Attach a file or an image",
    "!command": "Run a command yourself; the model sees the output",
    "Enter": "Send; while the agent works, queue",
    "Ctrl-J": "New line (also Alt-Enter, or \\ then Enter)",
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
    folder, home = agent.runtime.workspace, Path.home()
    place = Path("~", folder.relative_to(home)) if folder.is_relative_to(home) else folder
    return Text.assemble(
        ("\nWarmline", "bold cyan"),
        plain(f" · {agent.conversation.route.model} · {place}\n"),
        ("/ for commands, @ for files, ! for your shell, Shift-Tab to plan first", "dim"),
    )


def resumed(agent: Agent) -> str:
    """For a cold session this loads the price list, which takes a second."""
    logged = agent.recorder.log.events
    messages = plural(sum(isinstance(event, UserMessage) for event in logged), "message")
    said = f"Resumed session {agent.recorder.id}, of {messages}."
    if agent.client.is_warm or not agent.conversation.steps:
        return said
    way_out = "You will be offered its checkpoint." if agent.conversation.checkpoint else ""
    return f"{said}\n{_cold(agent)} {way_out or '/clear starts afresh.'}"


def farewell(agent: Agent) -> Iterator[str]:
    statement = agent.ledger.statement()
    if calls := statement.total.calls:
        rate, spent = statement.hit_rate, statement.total.dollars
        hits = "unknown" if rate is None else f"{rate:.0%}"
        cost = "" if spent is None else f"{dollars(spent)} "
        yield f"{plural(calls, 'call')} · hits {hits} · {cost}{statement.dollars_are}"
    for job in agent.background.describe(running=True):
        yield f"{job} is still running; see `warmline jobs`."
    if agent.conversation.history.turns:
        yield f"Go on with `warmline --resume {agent.recorder.id}`."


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
    client = agent.client
    lines = ["The cache is warm." if client.is_warm else _cold(agent)]
    if client.is_warm and (until := client.warm_until):
        lines = [f"The cache is warm for another {duration(until - agent.runtime.clock.now())}."]
    if client.is_warm and (plan := agent.keeper.outlook()):
        action = {"keepalive": "a keep-alive", "checkpoint": "a checkpoint"}.get(
            plan.action, "nothing"
        )
        lines.append(f"The keeper plans {action}: {plan.reason}.")
    losses = agent.ledger.statement().losses
    for loss in losses:
        lines += ["", describe_loss(loss)]
        if advice := _ADVICE.get(loss.kind):
            # The fixes for a break are for whoever builds requests, and Warmline declared this one.
            lines.append(advice.explanation + (f" {advice.fix}" if loss.source == "server" else ""))
    return "\n".join(lines if losses else [*lines, "No breaks or misses."])


def context_report(agent: Agent) -> str:
    tokens, window = agent.client.prepare().tokens, agent.client.rules.context_window
    rows = [
        f"{name:<20}{round(share * tokens):>9,}  {'█' * round(share * _BAR_WIDTH)}"
        for name, share in window_shares(agent.conversation).items()
    ]
    return "\n".join([f"About {tokens:,} of {window:,} tokens, estimated:", *rows, _TIERS])


def _cold(agent: Agent) -> str:
    tokens = agent.client.prepare().tokens
    price = dollars(rewarming_price(agent, tokens))
    return f"The cache is cold: the next message sends about {tokens:,} tokens in full, {price}."
