"""Assertions for your own agent's tests: they fail, with the diff, where it breaks its cache.

pytest imports this package in every run, so everything else is imported on first use.

KV cache effect: none. Requests are read, or relayed unchanged.
"""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from warmline.errors import InputError

__all__ = ["assert_extends", "watch_cache"]

_NOT_IN_THE_BODY = ("extra_body", "extra_headers", "extra_query", "timeout")


def assert_extends(*requests: Any, provider: str | None = None) -> None:
    """Each request must extend the one before it.

    A request is a body as JSON text or bytes, the keyword arguments of an SDK's `create`, or an
    httpx request.
    """
    __tracebackhide__ = True
    from warmline.profiler.diff import Body, compare, read_pair
    from warmline.profiler.targets import Targets

    if len(requests) < 2:
        raise AssertionError(f"Nothing to check: it takes two requests, not {len(requests)}.")
    bodies = [Body(f"request {n}", _encoded(each)) for n, each in enumerate(requests, 1)]
    targets = Targets(provider)
    for earlier, later in pairwise(bodies):
        comparison = compare(*read_pair(earlier, later, None), targets, time.time())
        if comparison.verdict.broke:
            headline = f"{later.name.capitalize()} does not extend {earlier.name}."
            raise AssertionError(f"{headline}\n{comparison.as_text()}")


@contextmanager
def watch_cache(
    upstream: str,
    *,
    allow: Collection[str] = (),
    min_hit_rate: float | None = None,
    provider: str | None = None,
) -> Iterator[str]:
    """Yields a base URL to use in place of `upstream`, and applies `warmline check` on leaving."""
    __tracebackhide__ = True
    from warmline.profiler.check import Tally, failures
    from warmline.profiler.proxy import Recording

    with Recording(str(upstream), provider=provider) as proxy:
        yield proxy.url + proxy.upstream.path
        tally = Tally.of(proxy.calls())
    try:
        found = failures(tally, [allow] if isinstance(allow, str) else allow, min_hit_rate)
    except InputError as error:
        raise AssertionError(str(error)) from None
    if found:
        raise AssertionError("\n\n".join([*found, tally.headline()]))


def _encoded(request: Any) -> bytes:
    import msgspec

    body = getattr(request, "content", request)
    if isinstance(body, bytes | str):
        return body.encode() if isinstance(body, str) else body
    if not isinstance(body, Mapping):
        raise TypeError(f"A {type(body).__name__} is not a request. Pass each as its own argument.")
    return msgspec.json.encode(_as_sent(body), enc_hook=_from_sdk)


def _as_sent(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The SDKs merge `extra_body` in, and leave out their markers for an absent argument."""
    fields = {**arguments, **(arguments.get("extra_body") or {})}
    return {
        name: value
        for name, value in fields.items()
        if name not in _NOT_IN_THE_BODY and type(value).__name__ not in ("NotGiven", "Omit")
    }


def _from_sdk(value: Any) -> Any:
    """The SDKs take their own reply objects back as messages, and send only what was set."""
    if not hasattr(value, "model_dump"):
        raise TypeError(f"A request cannot hold a {type(value).__name__}.")
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
