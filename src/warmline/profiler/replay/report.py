"""What `warmline simulate` says: as data, and as tables."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from rich import box
from rich.console import RenderableType
from rich.table import Table

from warmline.cache.handoff import CHECKPOINT_TOKENS
from warmline.cache.policy import ping_interval
from warmline.cache.prices import Rates
from warmline.cache.rules import Rules
from warmline.profiler.replay.billing import CAUSES, HEAD_TOKENS, RESTART_TOKENS
from warmline.profiler.replay.compare import SPLITS, ReplayOutcome, reference_model, replay
from warmline.profiler.replay.streams import Stream
from warmline.text import plural

_BY_CAUSE = ("5m", "1h", "lossless", "checkpoint")
_DESCRIPTIONS = {
    "foresight": "knows the future",
    "lossless": "the default",
    "checkpoint": "loses detail",
}


class Group(Struct, frozen=True):
    streams: int
    requests: int
    policies: dict[str, ReplayOutcome]


class Report(Group, frozen=True):
    """Of the main streams, or of the subagents where there is nothing else."""

    subagents: Group | None
    read_multiplier: float
    assumptions: list[str]
    basis: str = "simulated"
    unit: str = "input_tokens"


def simulate(streams: Sequence[Stream], read_multiplier: float) -> Report:
    rules, rates = reference_model(read_multiplier)
    main = [stream for stream in streams if not stream.subagent]
    subagents = [stream for stream in streams if stream.subagent]
    first, *rest = [
        Group(len(each), sum(len(stream.steps) for stream in each), replay(each, rules, rates))
        for each in (main, subagents)
        if each
    ]
    return Report(
        first.streams,
        first.requests,
        first.policies,
        subagents=rest[0] if rest else None,
        read_multiplier=read_multiplier,
        assumptions=_assumptions(rules, rates),
    )


def _assumptions(rules: Rules, rates: Rates) -> list[str]:
    writes = ", ".join(f"{multiple:g}x for {ttl}" for ttl, multiple in rules.lifetimes.items())
    return [
        f"Costs are in input tokens: reads at {rates.read:g}x, writes at {writes}. "
        "The agent's own output is left out, and no dollar cap applies.",
        "An entry expires exactly on time, and streams share none. A keep-alive costs one read, "
        f"every {ping_interval(rules.seconds() or 0):g} s on the {rules.default_ttl} cache.",
        "Only foresight knows that a session has ended. The others pay for their last calls.",
        "Lossless and checkpoint are the agent's own policy. It learns waits and a lifetime "
        f"from other sessions only, in {SPLITS} splits.",
        f"A checkpoint costs one read and {CHECKPOINT_TOKENS:,} output tokens at "
        f"{rates.output:g}x, used or not. A handoff restarts at {RESTART_TOKENS:,} tokens, of "
        f"which a warm one reads {HEAD_TOKENS:,}. The work is taken to go on unchanged, "
        "which no trace can show.",
    ]


def render(report: Report) -> Iterator[RenderableType]:
    yield _policy_table(report, "session")
    yield _cause_table(report)
    if report.subagents:
        yield _policy_table(report.subagents, "subagent")
    notes = Table.grid(padding=(0, 1))
    for assumption in report.assumptions:
        notes.add_row("-", assumption)
    yield "Assumptions"
    yield notes


def _policy_table(group: Group, noun: str) -> Table:
    title = f"Simulated: {plural(group.streams, noun)}, {plural(group.requests, 'request')}"
    table = _table(title, "Policy", ["Cost", "Change", "Dearer", "Pings", "Handoffs"])
    table.add_column()
    for name, outcome in group.policies.items():
        table.add_row(
            name,
            f"{outcome.cost / 1e6:,.1f}M" if outcome.cost >= 1e7 else f"{outcome.cost:,.0f}",
            f"{outcome.change:+.1%}",
            f"{outcome.made_dearer:.0%}",
            f"{outcome.pings:,}",
            f"{outcome.handoffs:,}",
            _DESCRIPTIONS.get(name, ""),
        )
    return table


def _cause_table(group: Group) -> Table:
    table = _table("Cost by cause, as a share of the total under 5m", "Cause", _BY_CAUSE)
    whole = group.policies["5m"].cost or 1
    for cause in CAUSES:
        shares = (group.policies[name].causes[cause] / whole for name in _BY_CAUSE)
        table.add_row(cause, *(f"{share:.1%}" for share in shares))
    return table


def _table(title: str, first: str, figures: Sequence[str]) -> Table:
    table = Table(
        first, title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0)
    )
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
