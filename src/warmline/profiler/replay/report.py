"""What `warmline simulate` says: as data, and as tables."""

from collections.abc import Iterator, Sequence

from msgspec import UNSET, Struct, UnsetType
from rich.console import RenderableType
from rich.table import Table

from warmline.cache.handoff import CHECKPOINT_TOKENS
from warmline.cache.policy import ping_interval
from warmline.cache.prices import Rates
from warmline.cache.rules import Rules
from warmline.profiler.replay.billing import CAUSES, HEAD_TOKENS, RESTART_TOKENS
from warmline.profiler.replay.compare import SPLITS, ReplayOutcome, reference_model, replay
from warmline.profiler.replay.content.compare import ContentOutcome
from warmline.profiler.replay.content.report import render_savings, savings_assumptions
from warmline.profiler.replay.content.savings import Coverage, Savings
from warmline.profiler.replay.streams import Stream
from warmline.profiler.replay.tables import bullets, figure_table, token_cost
from warmline.text import plural

_USUAL_READ_MULTIPLIER = 0.1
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
    content: dict[str, ContentOutcome] | UnsetType = UNSET
    content_coverage: Coverage | UnsetType = UNSET
    content_assumptions: list[str] | UnsetType = UNSET


def simulate(
    streams: Sequence[Stream], read_multiplier: float | None, savings: Savings | None = None
) -> Report:
    if read_multiplier is None:
        read_multiplier = _USUAL_READ_MULTIPLIER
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
        content=savings.outcomes if savings else UNSET,
        content_coverage=savings.coverage if savings else UNSET,
        content_assumptions=savings_assumptions(savings.coverage) if savings else UNSET,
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
    yield "Assumptions"
    yield bullets(report.assumptions)
    # Last, so that the dollars are what stays on the screen.
    if report.content and report.content_coverage:
        yield ""
        yield from render_savings(report.content, report.content_coverage)


def _policy_table(group: Group, noun: str) -> Table:
    title = f"Simulated: {plural(group.streams, noun)}, {plural(group.requests, 'request')}"
    table = figure_table(title, "Policy", ["Cost", "Change", "Dearer", "Pings", "Handoffs"])
    table.add_column()
    for name, outcome in group.policies.items():
        table.add_row(
            name,
            token_cost(outcome.cost),
            f"{outcome.change:+.1%}",
            f"{outcome.made_dearer:.0%}",
            f"{outcome.pings:,}",
            f"{outcome.handoffs:,}",
            _DESCRIPTIONS.get(name, ""),
        )
    return table


def _cause_table(group: Group) -> Table:
    table = figure_table("Cost by cause, as a share of the total under 5m", "Cause", _BY_CAUSE)
    whole = group.policies["5m"].cost or 1
    for cause in CAUSES:
        shares = (group.policies[name].causes[cause] / whole for name in _BY_CAUSE)
        table.add_row(cause, *(f"{share:.1%}" for share in shares))
    return table
