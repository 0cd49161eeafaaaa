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


@pytest.mark.parametrize(
    "message",
    [
        "Your input exceeds the context window of this model.",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "Please reduce the length of the messages or completion.",
        "The input (9 tokens) is longer than the model's context length (8 tokens).",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "prompt too long; exceeded max context length by 5 tokens",
        "Prompt exceeds max length",
        "invalid params, context window exceeds limit",
        "Your request exceeded model token limit: 262144",
        "Range of input length should be [1, 129024]",
        "Current length is 9 while limit is 8",
        "prompt token count of 9 exceeds the limit of 8",
        "Input length 9 exceeds the maximum allowed input length of 8 tokens.",
        "litellm.ContextWindowExceededError: context window exceeded",
        "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000",
        "Input tokens exceed the configured limit of 272000 tokens.",
    ],
)
def test_each_servers_overflow_is_recognised_unless_it_is_a_rate_limit(message):
    body = json.dumps({"error": {"message": message}}).replace("'", "\\u0027").encode()
    assert http_failure(400, body).kind == "overflow"
    assert http_failure(429, body).is_overload


def test_geminis_wait_is_read_from_the_body_and_its_daily_quota_is_final():
    def failure(quota):
        details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "45.8s"}]
        return http_failure(429, json.dumps([{"error": {"details": details}}]).encode())

    assert failure("GenerateRequestsPerMinutePerProject").retry_after == 45.8
    assert failure("GenerateRequestsPerMinutePerProject").is_overload
    assert failure("GenerateRequestsPerDayPerProject").kind == "quota"


def test_openrouter_names_the_providers_own_error():
    error = {"message": "Provider returned error", "metadata": {"raw": "blank text"}}
    assert "blank text" in str(http_failure(400, json.dumps({"error": error}).encode()))
    no_vision = b'{"error": {"message": "No endpoints found that support image input"}}'
    assert http_failure(404, no_vision).kind == "no_images"
