"""What repairs saved: the simulated bill for the client's requests, less that for those sent."""

from collections.abc import Sequence

from msgspec.structs import replace

from warmline.profiler.calls import Repair
from warmline.profiler.proxy.analysis.parsed_request import ParsedRequest
from warmline.wire.prompt import Prompt
from warmline.wire.usage import Usage

# A request's saving cannot be split, so it goes to the repair that did the most to bring it about.
_CREDIT = ("mended", "passed", "held", "refused")


def with_savings(
    repairs: Sequence[Repair], unmended: Usage, sent: Usage, request: ParsedRequest
) -> tuple[Repair, ...]:
    """Both bills are simulated. A saving counts only as far as the server reported the read."""
    if not repairs:
        return ()
    scale, usage = request.scale, request.reply.usage
    tokens = (unmended.prompt - unmended.cache_read) - (sent.prompt - sent.cache_read)
    if usage and usage.cache_reported and sent.cache_read and tokens > 0:
        scale = min(scale, usage.cache_read / sent.cache_read)
    rates = request.target.rates(round(sent.prompt * request.scale), request.at)
    dollars = (rates.cost(unmended) - rates.cost(sent)) * scale if rates else None
    credited = min(repairs, key=lambda each: _CREDIT.index(each.action))
    saved = replace(credited, saved_tokens=round(tokens * scale), saved_dollars=dollars)
    return tuple(saved if each is credited else each for each in repairs)


def with_longer_markers(prompt: Prompt, ttl: str | None) -> Prompt:
    """The client's prompt as `--ttl` alone would leave it, so that repairs get no credit."""
    if ttl is None:
        return prompt
    blocks = [b if b.marker is None else replace(b, marker=ttl) for b in prompt.blocks]
    implicit = None if prompt.implicit_marker is None else ttl
    return replace(prompt, blocks=blocks, implicit_marker=implicit)
