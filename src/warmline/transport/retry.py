"""How long to wait before trying a request again."""

import random
import time
from collections.abc import Mapping
from contextlib import suppress

from warmline.wire.failures import ProviderError

# The official SDKs' figures.
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 8.0
_LONGEST_REQUESTED_WAIT = 120.0


def retry_wait(error: ProviderError, failures: int, retries: int) -> float | None:
    """Seconds to wait after the `failures`th failure, or None to give up."""
    if not error.retryable or failures > retries:
        return None
    if error.retry_after is not None:
        return error.retry_after if error.retry_after <= _LONGEST_REQUESTED_WAIT else None
    return min(_FIRST_WAIT * 2.0 ** (failures - 1), _LONGEST_WAIT) * random.uniform(0.75, 1)


def requested_wait(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
