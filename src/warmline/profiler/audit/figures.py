"""How the audit's figures are written, on the terminal and on the page alike."""

from collections.abc import Callable

from warmline.profiler.audit.costs import LABELS
from warmline.profiler.audit.report import Report
from warmline.profiler.audit.unexplained import PRECURSORS, Correlation
from warmline.text import dollars, percent, plural

CONTENT_NOTE = (
    "Estimated from sizes, and fitted to each step's billed growth. Content is paid for at every "
    "step that sends it; `warmline simulate` shows what folding old steps would save."
)
NO_CONTENT_NOTE = (
    "Exports and captures hold no content. To divide it, audit the agents' own transcripts."
)
UNEXPLAINED_NOTE = (
    "Inferred from read counts, and from what came just before. These are correlations; "
    "`warmline proxy` names the block that changed."
)


def energy(joules: float) -> str:
    return f"{joules / 3600:,.2f} Wh"


def scope(report: Report) -> str:
    days = report.by["day"]
    span = " to ".join(dict.fromkeys((days[0].name, days[-1].name)))
    calls, sessions = report.totals["calls"], sum(bool(each.name) for each in report.by["session"])
    counts = "Sums of calls" if calls is None else plural(calls, "call")
    return f"{counts} in {plural(sessions, 'session')}, {span}" if sessions else f"{counts}, {span}"


def cost_labels(report: Report) -> dict[str, str]:
    """Without sessions, new content cannot be told from rewrites, nor the head from the history."""
    if report.causes:
        return LABELS
    return LABELS | {"new_content": "Writes and uncached", "history_reads": "Cache reads"}


def known(amount: float | None, written: Callable[[float], str] = dollars) -> str:
    return "unknown" if amount is None else written(amount)


def correlation(found: Correlation) -> str:
    rates = f"{percent(found.rate)}, against {found.other_rate:.1%} of other steps"
    return (
        f"{found.events:,} of {found.steps:,} steps after {PRECURSORS[found.precursor]} ({rates})"
    )


def skipped(report: Report) -> str | None:
    counts = [f"{count:,} {reason}" for reason, count in report.skipped.items()]
    if report.unreadable:
        counts.append(plural(len(report.unreadable), "unreadable file"))
    if report.passed_over:
        counts.append(f"{plural(len(report.passed_over), 'file')} of no known format")
    return f"Skipped: {', '.join(counts)}." if counts else None
