"""Lists every billed call under some paths, once, with its cause and cost."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from warmline.profiler.audit.causes import find_causes
from warmline.profiler.audit.costs import Explained, price
from warmline.profiler.audit.pricing import Pricing
from warmline.profiler.transcripts.formats import Transcript
from warmline.profiler.transcripts.loading import load_transcripts
from warmline.wire.messages import Json


def explain_paths(
    paths: Sequence[Path],
    overrides: Mapping[str, Json] | None = None,
    warn: Callable[[str], None] = lambda _: None,
    columns: Mapping[str, str] | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> list[Explained]:
    """Files or folders in any format; none means the default folders.

    The calls of one thread are in order. `warn` is told of each file that cannot be read.
    """
    return explain_all(load_transcripts(paths, warn, columns, progress), Pricing(overrides))


def explain_all(transcripts: Iterable[Transcript], pricing: Pricing) -> list[Explained]:
    default_ttl = cache(lambda model: pricing.rules(model).default_ttl)
    return [
        price(finding, pricing.rates(finding.call), default_ttl(finding.call.model))
        for transcript in transcripts
        for finding in find_causes(transcript.calls, pricing.rules)
        if not finding.call.inherited
    ]
