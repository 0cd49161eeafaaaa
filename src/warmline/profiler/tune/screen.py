"""What `warmline tune` recommends, as text."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from warmline.profiler.audit.lifetimes import LEAST_SESSIONS
from warmline.profiler.transcripts.readers import capture
from warmline.profiler.tune.advice import Pruning, RoleAdvice
from warmline.text import dollars, one_line, plural, short_count

_WIDTH = 80
_REASONS = {
    "cheapest": "Keep {current}: it is the cheapest.",
    "too_close": "Keep {current}: the difference is too small or too uncertain to act on.",
    "too_few": f"Keep {{current}}: too little data. It takes {LEAST_SESSIONS} sessions to judge.",
    "depends_on_keepalive": (
        "Keep {current}: which is cheaper depends on whether the agent's keep-alive runs. "
        "These figures assume that it does."
    ),
    "no_setting": "{other} would be cheaper, but no known setting would change just this.",
    "no_choice": "Nothing to choose: no other lifetime is on sale for these models.",
    "change": "Change from {current} to {other}: {setting}",
}
_BY_PROXY = (
    "{other} would be cheaper. Set it in the clients, or with the proxy's --ttl, which can "
    "lengthen a lifetime but not shorten one."
)


def recommendations(advice: Sequence[RoleAdvice], pruning: Pruning | None) -> str:
    changes = sum(each.verdict == "change" for each in advice)
    lead = f"{plural(changes, 'change') if changes else 'No change'} recommended."
    roles = Counter((each.agent, each.role) for each in advice)
    sections = [lead, *(_role(each, is_split=roles[each.agent, each.role] > 1) for each in advice)]
    if pruning:
        sections.append(_pruning(pruning))
    if any(each.costs for each in advice):
        caveat = (
            "Costs are simulated: your own waits, replayed at list prices, input only. They are "
            "not a saving. `warmline compare` measures what a change really did."
        )
        sections.append(textwrap.fill(caveat, _WIDTH))
    return "\n\n".join(sections)


def _role(advice: RoleAdvice, *, is_split: bool) -> str:
    counts = f"{plural(advice.sessions, 'session')}, {plural(advice.requests, 'request')}"
    role = "all roles" if advice.role == "all" else advice.role
    lines = [f"{one_line(advice.agent)}, {one_line(role)}: {counts}"]
    if is_split:
        lines.append(f"  {one_line('On ' + ', '.join(advice.models), _WIDTH - 2)}")
    for ttl, cost in advice.costs.items():
        amount = dollars(cost) if advice.unit == "dollars" else f"{short_count(cost)} input tokens"
        remark = {advice.current: "now", advice.other: _difference(advice)}.get(ttl, "")
        lines.append(f"  {ttl:<4}{amount:>11}  {remark}".rstrip())
    by_proxy = (advice.agent, advice.verdict) == (capture.AGENT, "no_setting")
    reason = (_BY_PROXY if by_proxy else _REASONS[advice.verdict]).format(
        current=advice.current, other=advice.other, setting=advice.setting
    )
    return "\n".join([*lines, _indented(reason)])


def _difference(advice: RoleAdvice) -> str:
    if advice.interval is None:
        return f"{advice.difference:+.1%}"
    low, high = advice.interval
    return f"{advice.difference:+.1%} (95% interval {low:+.1%} to {high:+.1%})"


def _pruning(pruning: Pruning) -> str:
    facts = f"{plural(pruning.events, 'rewrite')}, {short_count(pruning.tokens)} tokens"
    advice = (
        "Pruning also shortens later prompts, by an amount that omp does not record, so there is "
        "no recommendation. To try without it:"
    )
    command = "warmline tune --apply --set compaction.supersedeReads=false"
    lines = [f"omp, pruned results: {facts}, {dollars(pruning.dollars)}", _indented(advice)]
    return "\n".join([*lines, f"    {command} \\", "      --set compaction.dropUseless=false"])


def _indented(text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent="  ", subsequent_indent="  ")
