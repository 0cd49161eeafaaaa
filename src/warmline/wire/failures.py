"""Providers' errors, sorted by what a caller can do about them."""

import re
from typing import Any, Literal, TypeAlias

import msgspec

from warmline.errors import WarmlineError
from warmline.text import decode_text, one_line

FailureKind: TypeAlias = Literal[
    "transient",
    "unreachable",
    "auth",
    "quota",
    "not_found",
    "overflow",
    "too_large",
    "reasoning_bound",
    "no_images",
    "rejected",
    "bad_reply",
    "not_api",
]

# Searched for in the lower-cased error, in this order. Statuses alone do not tell these apart.
# An ellipsis stands for any text. The overflows are as pi-ai 1.10.0 and litellm 1.115.1 list them.
_PHRASES: dict[FailureKind, tuple[str, ...]] = {
    "reasoning_bound": ("bound to a different conversation",),
    "no_images": (
        "image input is not supported",
        "support image input",
        "unknown variant `image_url`",
        "image_url is only supported by certain models",
        "does not support image",
        "does not support vision",
        "does not support multimodal",
        "not a multimodal model",
    ),
    "overflow": (
        "prompt is too long",
        "context_length_exceeded",
        "maximum context length",
        "exceeds the model's context length",
        "exceeds the available context size",
        "exceeds the maximum number of tokens allowed",
        "input is too long",
        "input tokens exceeded",
        "exceeds the context window",
        "maximum prompt length",
        "reduce the length of the messages",
        "longer than the model's context length",
        "greater than the context length",
        "prompt too long",
        "prompt exceeds max length",
        "context window exceeds limit",
        "exceeded model token limit",
        "range of input length",
        "current length is … while limit is",
        "prompt token count … exceeds the limit",
        "maximum allowed input length",
        "context window exceeded",
        "contextwindowexceeded",
        "context length exceeded",
        "context_window_exceeded",
        "exceed context limit",
        "input tokens exceed the configured limit",
    ),
    "too_large": (
        "request_too_large",
        "too many images",
        "too much media",
        "image exceeds",
        "image dimensions exceed",
        "could not process image",
        "invalid_image",
    ),
    "quota": (
        "insufficient_quota",
        "credit_balance_exhausted",
        "credit balance is too low",
        "billing_hard_limit_reached",
        "spend_limit",
        "usage_limit_exceeded",
        # A daily limit, or a request above the limit of a whole minute: no wait will do.
        "perday",
        "per day",
        "per-day",
        "request too large for … per min",
    ),
    "not_found": ("model_not_found",),
}
_STATUSES: dict[int, FailureKind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "not_found",
    405: "not_api",
    408: "transient",
    409: "transient",
    413: "too_large",
    429: "transient",
}
_NOT_ABOUT_REQUEST = ("unreachable", "auth", "quota", "not_found", "not_api")
_BUSY_STATUSES = (429, 503, 529)
_BUSY_PHRASES = ("overloaded", "rate limit", "at capacity", "insufficient_system_resource")
# Stop reasons of failures, from litellm 1.115.1 and anthropic 2.25.0. The rest are not tried again.
_PASSING_STOPS = ("insufficient_system_resource", "network_error", "timeout")
_UNLUCKY_STOPS = ("function_call", "malformed", "pause_turn", "tool_call", "tool_use")
_MOST_PAID_RETRIES = 2
# Gemini states its wait only in the body.
_RETRY_DELAY = r'"retryDelay\\?":\s*\\?"(\d+(?:\.\d+)?)s'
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
        """Seconds that the server asked to wait."""
        self.most_retries: int | None = None
        """For a failure whose every try is slow or is paid for."""

    @property
    def retryable(self) -> bool:
        return self.kind in ("transient", "unreachable") or bool(self.most_retries)

    @property
    def may_be_about_request(self) -> bool:
        """Another request might be taken. A firewall's 403 and a server's 500 can be about text."""
        if self.kind == "transient":
            return self.status is not None and self.status >= 500 and not self.is_overload
        return self.status == 403 or self.kind not in _NOT_ABOUT_REQUEST

    @property
    def is_overload(self) -> bool:
        """The server is up but busy, or a rate limit was reached. Waiting is the remedy."""
        busy = self.status in _BUSY_STATUSES or mentions(str(self), _BUSY_PHRASES)
        return self.kind == "transient" and busy


def http_failure(status: int, body: bytes) -> ProviderError:
    text = body.decode(errors="replace")
    try:
        message = _message(msgspec.json.decode(text))
    except (msgspec.DecodeError, RecursionError):
        message = _page_title(body) or text
    said = one_line(message, 400) or "no message"
    failure = ProviderError(_kind(status, f"{text} {said}"), f"HTTP {status}: {said}", status)
    if delay := re.search(_RETRY_DELAY, text):
        failure.retry_after = float(delay[1])
    return failure


def stream_failure(error: object) -> ProviderError:
    """An error that arrived after HTTP 200."""
    text = str(error)
    # OpenRouter and self-hosted servers state the status that they would have sent.
    status = error.get("code") if isinstance(error, dict) else None
    if not isinstance(status, int):
        named = (code for code, name in _ERROR_TYPES.items() if name in text)
        usual = 429 if "rate_limit" in text else 400 if "invalid_" in text else 500
        status = next(named, usual)
    said = one_line(_message(error), 400)
    return ProviderError(_kind(status, f"{text} {said}"), said, status)


def cut_stream() -> ProviderError:
    return ProviderError("transient", "the stream ended before the reply was complete")


def web_page(body: bytes) -> ProviderError:
    named = f', "{title}"' if (title := _page_title(body)) else ""
    return ProviderError("not_api", f"it sent an HTML page{named}")


def redirection(status: int, location: str) -> ProviderError:
    """None is followed, since the credential would go along. A query may hold a secret."""
    target = one_line(location.partition("?")[0], 200) or "another address"
    return ProviderError("not_api", f"HTTP {status}, a redirect to {target}", status)


def _page_title(body: bytes) -> str:
    title = re.search(r"(?i)<title[^>]*>([^<]+)", decode_text(body[:20_000]))
    return one_line(title[1]) if title else ""


def stop_failure(reason: str) -> ProviderError:
    """For a reply that stopped for a reason which is not known to mean success."""
    message = f"the model stopped with `{one_line(reason)}`"
    if mentions(reason, _PASSING_STOPS):
        return ProviderError("transient", message)
    # Mistral's word for a full context window.
    failure = ProviderError("overflow" if reason == "model_length" else "bad_reply", message)
    failure.most_retries = _MOST_PAID_RETRIES if mentions(reason, _UNLUCKY_STOPS) else None
    return failure


def empty_reply() -> ProviderError:
    failure = ProviderError("bad_reply", "the model's reply was empty")
    failure.most_retries = _MOST_PAID_RETRIES
    return failure


def _kind(status: int, text: str) -> FailureKind:
    by_status = _STATUSES.get(status, "transient" if status >= 500 else "rejected")
    by_phrase = _kind_by_phrase(text)
    # A rate limit also speaks of too many tokens, and is no reason to compact.
    if status == 401 or (status == 429 and by_phrase != "quota"):
        return by_status
    return by_phrase or by_status


def _kind_by_phrase(text: str) -> FailureKind | None:
    for kind, phrases in _PHRASES.items():
        if mentions(text, phrases):
            return kind
    return None


def mentions(text: str, phrases: tuple[str, ...]) -> bool:
    lowered = text.lower()
    return any(all(words in lowered for words in phrase.split(" … ")) for phrase in phrases)


def _message(error: Any) -> str:
    if isinstance(error, list) and error:
        return _message(error[0])
    if isinstance(error, dict):
        for key in ("error", "message", "detail"):
            if error.get(key):
                # OpenRouter's message is "Provider returned error", and the cause is beside it.
                metadata = error.get("metadata")
                cause = metadata.get("raw") if isinstance(metadata, dict) else None
                return _message(error[key]) + (f": {cause}" if cause else "")
    return str(error)


def error_type(status: int) -> str:
    """The name that Anthropic's and OpenAI's errors give a status."""
    return _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
