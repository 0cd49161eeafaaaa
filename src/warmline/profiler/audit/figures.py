"""How the audit's figures are written, on the terminal and on the page alike."""

from warmline.profiler.audit.report import Report
from warmline.text import plural


def energy(joules: float) -> str:
    return f"{joules / 3600:,.2f} Wh"


def scope(report: Report) -> str:
    days = report.by["day"]
    span = " to ".join(dict.fromkeys((days[0].name, days[-1].name)))
    calls = plural(report.totals["calls"], "call")
    return f"{calls} in {plural(len(report.by['session']), 'session')}, {span}"


def skipped(report: Report) -> str | None:
    counts = [f"{count:,} {reason}" for reason, count in report.skipped.items()]
    if report.unreadable:
        counts.append(plural(len(report.unreadable), "unreadable file"))
    return f"Skipped: {', '.join(counts)}." if counts else None
