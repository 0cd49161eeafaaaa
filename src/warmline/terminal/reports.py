"""The pages that /help, /cache and /context print."""

from collections.abc import Mapping

from rich.table import Table

from warmline.agent.agent import Agent
from warmline.agent.window import window_shares
from warmline.terminal.ledger import describe_loss
from warmline.terminal.painting import plain
from warmline.text import duration, one_line

_KEYS = {
    "@file": "Attach a file or an image",
    "!command": "Run a command yourself; the model sees the output",
    "Enter": "Send; while the agent works, queue",
    "Ctrl-J": "New line (also Alt-Enter, or \\ then Enter)",
    "Esc": "Interrupt",
    "Shift-Tab": "Plan mode on or off",
    "Up, Ctrl-R": "Earlier messages; search them",
    "Ctrl-G": "Write in $EDITOR",
    "Ctrl-D": "Leave",
}
_BAR_WIDTH = 30
_TIERS = "The stable tier is the tools and system prompt; the project tier is AGENTS.md."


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
    lines = ["The cache is warm." if client.is_warm else "The cache is cold."]
    if client.is_warm and (until := client.warm_until):
        lines = [f"The cache is warm for another {duration(until - agent.runtime.clock.now())}."]
    if plan := agent.keeper.outlook():
        action = {"keepalive": "a keep-alive", "checkpoint": "a checkpoint"}.get(
            plan.action, "nothing"
        )
        lines.append(f"The keeper plans {action}: {plan.reason}.")
    losses = agent.ledger.statement().losses
    return "\n".join(
        [*lines, *(map(describe_loss, losses) if losses else ["No breaks or misses."])]
    )


def context_report(agent: Agent) -> str:
    tokens, window = agent.client.prepare().tokens, agent.client.rules.context_window
    rows = [
        f"{name:<20}{round(share * tokens):>9,}  {'█' * round(share * _BAR_WIDTH)}"
        for name, share in window_shares(agent.conversation).items()
    ]
    return "\n".join([f"About {tokens:,} of {window:,} tokens, estimated:", *rows, _TIERS])
