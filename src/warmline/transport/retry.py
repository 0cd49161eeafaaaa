"""How long to wait before trying a request again."""

import random
import time
from collections.abc import Mapping
from contextlib import suppress

from warmline.wire.failures import ProviderError

# The official SDKs' first wait. Later ones stay short, so that work resumes soon after an outage.
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 15.0
_USUAL_RETRIES = 4
_LONGEST_REQUESTED_WAIT = 120.0


class Retries:
    """The retries of one request. Overload is limited by time, and other failures by their count.

    A number of `retries` that the user set limits both.
    """

    def __init__(self, retries: int | None, overload_seconds: float) -> None:
        self._retries = retries
        self._overload_seconds = overload_seconds
        self._other_failures = 0
        self.failures = 0
        self.waited = 0.0

    def wait_after(self, error: ProviderError) -> float | None:
        """Count a failure. Returns the seconds to wait, or None to give up."""
        self.failures += 1
        self._other_failures += not error.is_overload
        if not error.retryable or (self._retries is not None and self.failures > self._retries):
            return None
        wait = self._wait(error)
        if error.is_overload:
            if self.waited + wait > self._overload_seconds:
                return None
        elif wait > _LONGEST_REQUESTED_WAIT or self._other_failures > (
            error.most_retries or self._retries or _USUAL_RETRIES
        ):
            return None
        self.waited += wait
        return wait

    def _wait(self, error: ProviderError) -> float:
        doubled = _FIRST_WAIT * 2.0 ** min(self.failures - 1, 10)
        backoff = min(doubled, _LONGEST_WAIT) * random.uniform(0.75, 1)
        if error.retry_after is None:
            return backoff
        # A server that keeps asking for no wait at all is not to be hammered for minutes.
        return max(error.retry_after, backoff if self.failures > _USUAL_RETRIES else 0)


def requested_wait(headers: Mapping[str, str]) -> float | None:
    """Seconds, which may be infinite."""
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, OverflowError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
