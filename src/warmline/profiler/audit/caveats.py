"""What an audit's figures leave out or only estimate, in sentences."""

from collections.abc import Iterator, Sequence
from typing import Literal

from warmline.profiler.audit.rows import Row, Tally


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


def caveats(rows: Sequence[Row], tally: Tally) -> Iterator[str]:
    if reason := why_waste_is_unknown(tally):
        yield reason
    if dollars_are(tally) == "estimated":
        yield "Dollars are estimated at list prices; on a subscription they are equivalents."
    if tally.unpriced_calls:
        models = sorted({row.key.model for row in rows if row.tally.unpriced_calls})
        yield f"Unpriced, so in no dollar figure: {', '.join(models)}. Set prices in [models]."
    if tally.partial_calls:
        yield f"Output is a lower bound: {_share(tally.partial_calls, tally)} lack a final count."
    if tally.unreported_calls:
        calls = _share(tally.unreported_calls, tally)
        yield f"Cache use is unknown, and counted as uncached, in {calls}."
    if any(row.tally.writeless_calls and "claude" in row.key.model for row in rows):
        yield "An export has no column for cache writes, so they are counted as uncached."
    if 0 < tally.uncounted_records < tally.records:
        yield "The number of calls is a lower bound: some sums do not state theirs."
    if _sums_overlap(rows):
        yield "Sums and single calls cover the same days. If of the same traffic, it counts twice."
    if 0 < tally.metered_calls < tally.records:
        yield f"Energy was reported for only {_share(tally.metered_calls, tally)}."


def _sums_overlap(rows: Sequence[Row]) -> bool:
    summed = {row.key.day for row in rows if row.tally.summed_records}
    return any(row.key.day in summed for row in rows if not row.tally.summed_records)


def _share(count: int, tally: Tally) -> str:
    return f"{count:,} of {tally.records:,} {_noun(tally)}"


def _noun(tally: Tally) -> str:
    return "rows" if tally.summed_records else "calls"
