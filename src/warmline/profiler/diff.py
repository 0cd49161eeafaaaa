"""Compares two requests, as `warmline diff` and `assert_extends` do."""

import re
from pathlib import Path

import msgspec
from msgspec import Struct

from warmline.cache.breaks import BreakDetail, find_break, last_ttl, payback, with_attribution
from warmline.cache.kinds import KINDS
from warmline.cache.simulator import tokens_of
from warmline.errors import InputError
from warmline.profiler.bodies import (
    MOST_BYTES,
    UnreadableError,
    detect_dialect,
    limited_reader,
    read_prompt,
)
from warmline.profiler.calls import Verdict
from warmline.profiler.capture import is_capture, read_request
from warmline.profiler.explain import explain
from warmline.profiler.targets import Target, Targets
from warmline.text import plural, without_bom
from warmline.wire.dialects.registry import DIALECTS
from warmline.wire.layout import PromptReader
from warmline.wire.messages import Json
from warmline.wire.prompt import Prompt


class Body(Struct, frozen=True):
    name: str
    content: bytes


class Comparison(Struct, frozen=True):
    verdict: Verdict
    model: str
    earlier: Prompt
    later: Prompt

    def as_text(self) -> str:
        if self.verdict.kind:
            return f"Break: {explain(self.verdict)}"
        kept = sum(map(tokens_of, self.earlier.blocks))
        added = sum(map(tokens_of, self.later.blocks)) - kept
        return (
            f"The second request extends the first: {plural(kept, 'token')} kept, "
            f"{added:,} new (estimated). {self.verdict.detail}"
        ).strip()

    def as_json(self) -> Json:
        verdict = self.verdict
        report = {"extends": not verdict.broke, "dialect": self.later.dialect, "model": self.model}
        if not verdict.broke:
            return report
        advice = KINDS[verdict.broke.kind]
        costs = {"dollars": verdict.lost_dollars, "payback": verdict.payback}
        words = {"explanation": advice.explanation, "fix": advice.fix}
        return report | msgspec.structs.asdict(verdict.broke) | costs | words


def compare(earlier: Prompt, later: Prompt, targets: Targets, now: float) -> Comparison:
    target = targets.find(later.dialect, later.model, later.parameters)
    if not target.rules.drops_attribution:
        earlier, later = with_attribution(earlier), with_attribution(later)
    if broke := find_break(earlier, later, target.rules):
        verdict = priced_break(broke, broke.tokens, 1, later, target, now)
    else:
        note = "Only the billing line changed, which this provider drops and others do not."
        verdict = Verdict("extends", detail=note if attribution_changed(earlier, later) else "")
    return Comparison(verdict, target.model, earlier, later)


def attribution_changed(earlier: Prompt, later: Prompt) -> bool:
    old, new = (prompt.attribution and prompt.attribution.digest for prompt in (earlier, later))
    return old != new


def priced_break(
    broke: BreakDetail, lost: int, scale: float, later: Prompt, target: Target, now: float
) -> Verdict:
    """`scale` turns estimated token counts into reported ones."""
    broke = msgspec.structs.replace(broke, saved_tokens=round(broke.saved_tokens * scale))
    rates = target.rates(round(sum(map(tokens_of, later.blocks)) * scale), now)
    cost = rates.miss(lost, last_ttl(later)) if rates else None
    return Verdict(
        "breaks",
        kind=broke.kind,
        broke=broke,
        lost_tokens=lost,
        lost_dollars=cost,
        payback=payback(broke.saved_tokens, cost or 0, rates) if rates else None,
    )


def load(source: str) -> Body | Prompt:
    """A file that holds a body, or `CAPTURE#N` for a recorded request."""
    path = Path(source)
    if not path.exists() and (match := re.fullmatch(r"(.+)#(\d{1,12})", source)):
        return read_request(Path(match[1]), int(match[2]))
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    if is_capture(content):
        raise InputError(f"{source} is a capture. Name one of its requests, as in {source}#2.")
    if not content.strip():
        raise InputError(f"{source} is empty. It should hold one request body, as JSON.")
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{source} is UTF-16 text. Save it as UTF-8.")
    return Body(source, without_bom(content))


def read_pair(
    first: Body | Prompt, second: Body | Prompt, dialect: str | None
) -> tuple[Prompt, Prompt]:
    """Both are read in one dialect, since only one of them may show which it is."""
    if dialect and dialect not in DIALECTS:
        raise InputError(f"Unknown dialect {dialect!r}. Use {', '.join(sorted(DIALECTS))}.")
    found = {dialect or _dialect_of(each) for each in (first, second)} - {None}
    if len(found) > 1:
        raise InputError(
            f"The two requests are in different dialects ({' and '.join(sorted(map(str, found)))})."
            " If that is wrong, pass --dialect."
        )
    reader = limited_reader(next(iter(found), None) or "chat")
    return _prompt_of(first, reader), _prompt_of(second, reader)


def _dialect_of(source: Body | Prompt) -> str | None:
    if isinstance(source, Prompt):
        return source.dialect
    try:
        return detect_dialect(source.content)
    except UnreadableError as error:
        raise InputError(f"{source.name} is {error}.") from error


def _prompt_of(source: Body | Prompt, reader: PromptReader) -> Prompt:
    if isinstance(source, Prompt):
        return source
    try:
        prompt = read_prompt(reader, source.content)
    except UnreadableError as error:
        raise InputError(f"{source.name} is {error}.") from error
    if prompt.held_history:
        raise InputError(
            f"{source.name} uses `{prompt.held_history}`: the server holds its history, "
            "so there is no prefix to compare."
        )
    return prompt
