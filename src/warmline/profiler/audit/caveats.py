"""What an audit's figures leave out or only estimate, in sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal

from warmline.cache.model_names import family_of
from warmline.cache.rules import rules_for
from warmline.profiler.audit.actions import by_role, has_unrecorded_hour
from warmline.profiler.audit.rows import Row, Tally
from warmline.text import percent, plural

COUNTS_TWICE = (
    "Sums overlap another source in days and models. If it is the same traffic, it counts twice."
)


def dollars_are(tally: Tally) -> Literal["billed", "estimated", "unpriced"]:
    if tally.unpriced_calls == tally.records:
        return "unpriced"
    return "billed" if tally.billed_calls == tally.records - tally.unpriced_calls else "estimated"


def why_waste_is_unknown(tally: Tally) -> str | None:
    """None where it is known for every call."""
    if not (unknown := tally.records - tally.judged_calls):
        return None
    reasons = {
        "are sums, not single calls": tally.summed_records,
        "have no cache counts": tally.unreported_calls,
        "name no session": tally.unpaired_calls - tally.summed_records,
        "have no list price": unknown - tally.unreported_calls - tally.unpaired_calls,
    }
    why = " or ".join(reason for reason, count in reasons.items() if count > 0)
    if tally.judged_calls:
        return f"Waste is unknown for {_share(unknown, tally)}, which {why}."
    return f"Waste is unknown, because the {_noun(tally)} {why}."


def caveats(rows: Sequence[Row], tally: Tally, files: int) -> Iterator[str]:
    if reason := why_waste_is_unknown(tally):
        yield reason
    if dollars_are(tally) == "estimated":
        yield "Dollars are estimated at list prices; on a subscription they are equivalents."
        yield from _regional_prices(rows)
    if tally.unpriced_calls:
        models = sorted({row.key.model for row in rows if row.tally.unpriced_calls})
        fix = "Set prices in [models]."
        if tally.summed_records and all(model.endswith("/unknown") for model in models):
            fix = "Export the sums grouped by model."
        yield f"Unpriced, so in no dollar figure: {', '.join(models)}. {fix}"
    if tally.partial_calls:
        yield f"Output is a lower bound: {_share(tally.partial_calls, tally)} lack a final count."
    if tally.unreported_calls:
        calls = _share(tally.unreported_calls, tally)
        yield f"Cache use is unknown, and counted as uncached, in {calls}."
    if any(row.tally.writeless_calls and "claude" in row.key.model for row in rows):
        yield "An export has no column for cache writes, so they are counted as uncached."
    if any(map(has_unrecorded_hour, by_role(rows).values())):
        yield (
            "Reads after long waits show a 1h lifetime that is not recorded. Advice allows for it; "
            "causes and estimated prices assume 5m."
        )
    if mixed := sum(_after_shrinking(row) for row in rows if not row.content):
        yield (
            f"{plural(mixed, 'unexplained rewrite')} followed a longer prompt. In an export, that "
            "may be a subagent in the same session, and no waste."
        )
    if 0 < tally.uncounted_records < tally.records:
        yield "The number of calls is a lower bound: some sums do not state theirs."
    if files > 1 and tally.summed_records and _sums_overlap(rows):
        yield COUNTS_TWICE
    if 0 < tally.metered_calls < tally.records:
        yield f"Energy was reported for only {_share(tally.metered_calls, tally)}."


def _regional_prices(rows: Sequence[Row]) -> Iterator[str]:
    """Calls to these clouds are priced as global, wherever they went."""
    if any(row.key.agent == "bedrock" for row in rows):
        yield "Bedrock's logs are priced as global. Claude under a regional id costs 10% more."
    models = {row.key.model for row in rows}
    extras = (
        rules_for(model, regional=True).price_multiple / rules_for(model).price_multiple - 1
        for model in models
        if model.startswith("vertex/")
    )
    if extra := max(extras, default=0):
        yield f"Vertex is priced as global. A regional endpoint costs {percent(extra)} more."


def _after_shrinking(row: Row) -> int:
    return sum(each.kind == "unexplained" and each.precursor == "shrink" for each in row.events)


def _sums_overlap(rows: Sequence[Row]) -> bool:
    """Single calls are matched with each other, so they are one source. Sums are an agent's."""
    days: dict[str, set[tuple[str | None, str]]] = defaultdict(set)
    for row in rows:
        source = row.key.agent if row.tally.summed_records else None
        days[row.key.day].add((source, family_of(row.key.model)))
    return any(
        source != other and (family == theirs or "unknown" in (family, theirs))
        for day in days.values()
        for (source, family), (other, theirs) in combinations(day, 2)
    )


def _share(count: int, tally: Tally) -> str:
    return f"{count:,} of {tally.records:,} {_noun(tally)}"


def _noun(tally: Tally) -> str:
    return "rows" if tally.summed_records else "calls"
