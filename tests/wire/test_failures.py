import json

import pytest

from warmline.wire.failures import http_failure


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"type": "rate_limit_error"}, "transient"),
        (429, {"message": "input tokens exceeded for this minute"}, "transient"),
        (529, {"type": "overloaded_error"}, "transient"),
        (408, {}, "transient"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "quota"),
        (429, {"code": "insufficient_quota"}, "quota"),
        (429, {"code": "credit_balance_exhausted"}, "quota"),
        (429, {"code": "billing_hard_limit_reached"}, "quota"),
        (429, {"code": "project_spend_limit_exceeded"}, "quota"),
        (429, {"code": "organization_usage_limit_exceeded"}, "quota"),
        (402, {}, "quota"),
        (401, {}, "auth"),
        (403, {}, "auth"),
        (404, {}, "not_found"),
        (400, {"code": "model_not_found"}, "not_found"),
        (413, {}, "too_large"),
        (500, {"message": "image input is not supported"}, "no_images"),
        (400, {"message": "Prompt is too long: 9 tokens > 8 maximum"}, "overflow"),
        (400, {"code": "context_length_exceeded"}, "overflow"),
        (400, {"message": "This model's maximum context length is 8"}, "overflow"),
        (400, {"message": "It exceeds the model's context length"}, "overflow"),
        (400, {"message": "request (9 tokens) exceeds the available context size"}, "overflow"),
        (400, {"message": "It exceeds the maximum number of tokens allowed"}, "overflow"),
        (400, {"message": "The block is bound to a different conversation"}, "reasoning_bound"),
        (400, {"message": "unknown field"}, "rejected"),
    ],
)
def test_errors_are_sorted_by_their_remedy(status, error, kind):
    failure = http_failure(status, json.dumps({"error": error}).encode())
    assert (failure.kind, failure.retryable) == (kind, kind == "transient")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b'[{"error": {"message": "Busy"}}]', "Busy"),
        (b'{"detail": "Busy"}', "Busy"),
        (b"<h1>Bad\ngateway</h1>", "<h1>Bad gateway</h1>"),
        (b'{"error": "caf\xe9"}', "caf\ufffd"),
        (b"\x1b[2J", "\\x1b[2J"),
        (b"", "no message"),
    ],
)
def test_any_body_gives_one_printable_line(body, said):
    assert str(http_failure(502, body)) == f"HTTP 502: {said}"
