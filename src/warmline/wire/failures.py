"""Providers' errors, sorted by what a caller can do about them."""

from typing import Any, Literal, TypeAlias

import msgspec

from warmline.errors import WarmlineError
from warmline.text import one_line

FailureKind: TypeAlias = Literal[
    "transient",
    "unreachable",
    "auth",
    "quota",
    "not_found",
    "overflow",
    "too_large",
    "reasoning_bound",
    "rejected",
]

# Searched for in the lower-cased error, in this order. Statuses alone do not tell these apart.
_PHRASES: dict[FailureKind, tuple[str, ...]] = {
    "reasoning_bound": ("bound to a different conversation",),
    "overflow": (
        "prompt is too long",
        "context_length_exceeded",
        "maximum context length",
        "exceeds the model's context length",
        "exceeds the available context size",
        "exceeds the maximum number of tokens allowed",
        "input is too long",
        "input tokens exceeded",
    ),
    "too_large": (
        "request_too_large",
        "too many images",
        "too much media",
        "image exceeds",
        "image dimensions exceed",
        "could not process image",
        "invalid_image",
        "image input is not supported",
    ),
    "quota": (
        "insufficient_quota",
        "credit_balance_exhausted",
        "credit balance is too low",
        "billing_hard_limit_reached",
        "spend_limit",
        "usage_limit_exceeded",
    ),
    "not_found": ("model_not_found",),
}
_STATUSES: dict[int, FailureKind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "not_found",
    408: "transient",
    409: "transient",
    413: "too_large",
    429: "transient",
}
_ERROR_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class ProviderError(WarmlineError):
    def __init__(self, kind: FailureKind, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.kind: FailureKind = kind
        self.status = status
        self.retry_after: float | None = None

    @property
    def retryable(self) -> bool:
        return self.kind in ("transient", "unreachable")


def http_failure(status: int, body: bytes) -> ProviderError:
    text = body.decode(errors="replace")
    try:
        message = _message(msgspec.json.decode(text))
    except (msgspec.DecodeError, RecursionError):
        message = text
    said = one_line(message, 400) or "no message"
    return ProviderError(_kind(status, text), f"HTTP {status}: {said}", status)


def stream_failure(error: object) -> ProviderError:
    """An error that arrived after HTTP 200."""
    text = str(error)
    # OpenRouter and self-hosted servers state the status that they would have sent.
    status = error.get("code") if isinstance(error, dict) else None
    if not isinstance(status, int):
        status = 400 if "invalid_" in text else 500
    return ProviderError(_kind(status, text), one_line(_message(error), 400))


def cut_stream() -> ProviderError:
    return ProviderError("transient", "the stream ended before the reply was complete")


def _kind(status: int, text: str) -> FailureKind:
    by_status = _STATUSES.get(status, "transient" if status >= 500 else "rejected")
    by_phrase = _kind_by_phrase(text)
    # A rate limit also speaks of too many tokens, and is no reason to compact.
    if status == 401 or (status == 429 and by_phrase != "quota"):
        return by_status
    return by_phrase or by_status


def _kind_by_phrase(text: str) -> FailureKind | None:
    lowered = text.lower()
    for kind, phrases in _PHRASES.items():
        if any(phrase in lowered for phrase in phrases):
            return kind
    return None


def _message(error: Any) -> str:
    if isinstance(error, list) and error:
        return _message(error[0])
    if isinstance(error, dict):
        for key in ("error", "message", "detail"):
            if error.get(key):
                return _message(error[key])
    return str(error)


def error_type(status: int) -> str:
    """The name that Anthropic's and OpenAI's errors give a status."""
    return _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
