"""Says what each setting would have saved, and how far that can be believed."""

from collections.abc import Iterator, Mapping

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from warmline.profiler.replay.content.compare import ContentOutcome
from warmline.profiler.replay.content.context import HEAD_TOKENS
from warmline.profiler.replay.content.savings import Coverage
from warmline.profiler.replay.tables import bullets, figure_table, token_cost
from warmline.text import dollars, plural, some_of

_GROUPS = {"Hides nothing": ("lossless",), "Hides history": ("cold", "auto")}


def render_savings(
    outcomes: Mapping[str, ContentOutcome], coverage: Coverage
) -> Iterator[RenderableType]:
    if warning := scrubbed_warning(coverage):
        yield Text(f"Warning: {warning}\n", style="bold yellow")
    yield _savings_table(outcomes, coverage)
    yield bullets([*_coverage_notes(coverage), *savings_assumptions(coverage)])


def scrubbed_warning(coverage: Coverage) -> str | None:
    if not coverage.scrubbed:
        return None
    return (
        f"the text of {len(coverage.scrubbed):,} of {plural(coverage.sessions, 'session')} looks "
        "scrubbed. Filler repeats itself and is never missed, so the savings by setting are "
        "overstated and the misses understated. Use the original transcripts."
    )


def savings_assumptions(coverage: Coverage) -> list[str]:
    cache = (
        "Each session has its own model's cache and prices."
        if coverage.read_multiplier is None
        else f"Every session has Anthropic's cache with reads at {coverage.read_multiplier:g}x, "
        "and its own model's input price."
    )
    return [
        f"{cache} Tokens are estimated from characters.",
        f"The baseline is a lean agent, not yours: a head of {HEAD_TOKENS:,} tokens, no line "
        "numbers or reminders, and a one-hour cache where that is sold.",
        'Lossless is fold = "off". Cold and auto replace old steps with a line a call. A step '
        "that used hidden text misses, and pays for one more call to recall it.",
        "The recorded actions are kept. The effect of a fold on a model's work is unmeasured.",
    ]


def _savings_table(outcomes: Mapping[str, ContentOutcome], coverage: Coverage) -> Table:
    title = (
        f"Simulated: input cost by setting, {plural(coverage.sessions, 'session')}, "
        f"{plural(coverage.steps, 'step')}"
    )
    headings = ["Tokens'\nworth", "Saving", "Median\nsession", "Dearer", "Steps\nthat miss"]
    table = figure_table(title, "Setting", ["Cost", "Saved", *headings])
    baseline = outcomes["baseline"]
    table.add_row("baseline", dollars(baseline.dollars), "", token_cost(baseline.cost))
    for group, names in _GROUPS.items():
        table.add_row(group, style="italic")
        for name in names:
            outcome = outcomes[name]
            table.add_row(
                f"  {name}",
                dollars(outcome.dollars),
                dollars(outcome.dollars_saved),
                token_cost(outcome.cost),
                f"{outcome.saving:z.1%}",
                f"{outcome.median_saving:z.1%}",
                f"{outcome.made_dearer:.0%}",
                f"{outcome.miss_rate:.1%}",
            )
    return table


def _coverage_notes(coverage: Coverage) -> Iterator[str]:
    if billed := coverage.billed:
        yield (
            f"Billed: the recorded runs used {dollars(billed.input)} of input and "
            f"{dollars(billed.output)} of output, at list prices."
        )
    if unpriced := coverage.unpriced:
        models = sorted({model for each in unpriced for model in each.models})
        yield (
            f"Unpriced, so in no dollar figure: {plural(len(unpriced), 'session')} "
            f"({some_of([each.session for each in unpriced])}) of {some_of(models)}. "
            "Give prices under [models] in config.toml."
        )
    if coverage.calls_left_out:
        other = coverage.billed_left_out
        cost = f", billed {dollars(other.input)} of input where priced" if other else ""
        yield (
            f"Not replayed: {plural(coverage.calls_left_out, 'call')} of subagents, or of "
            f"sources whose text is not read{cost}."
        )
