"""The proxy as plumbing: what goes in comes out, whatever it is."""

import asyncio
import gzip
import json
import socket
import struct
import threading
import zlib
from contextlib import contextmanager

import aiohttp
import brotli
import pytest
import zstandard
from aiohttp import web

from tests.support.requests import prose, request, step, user
from warmline.errors import InputError
from warmline.profiler.bodies import MOST_BYTES, MOST_DEPTH
from warmline.profiler.explain import live_line
from warmline.profiler.proxy import Recording
from warmline.profiler.proxy.launch import client_variables, usual_upstream
from warmline.transport.serving import LoopbackServer

BODY = json.dumps(request(user("Hello"))).encode()
USAGE = {"input_tokens": 7, "cache_read_input_tokens": 0, "output_tokens": 1}
REPLY = json.dumps({"content": [], "stop_reason": "end_turn", "usage": USAGE}).encode()
CODECS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
}


@contextmanager
def proxied(handler, path="", **options):
    application = web.Application(client_max_size=2 * MOST_BYTES)
    application.router.add_route("*", "/{path:.*}", handler)
    server = LoopbackServer(application, auto_decompress=False)
    server.start()
    try:
        with Recording(server.url + path, **options) as proxy:
            yield proxy
    finally:
        server.stop()


def answering(body=REPLY, received=None, **options):
    async def handler(incoming):
        content = await incoming.read()
        if received is not None:
            received.append((incoming, content))
        return web.Response(body=body, **options)

    return handler


@pytest.fixture
async def client():
    async with aiohttp.ClientSession(auto_decompress=False) as session:
        yield session


async def post(client, proxy, body=BODY, path="/v1/messages", **options):
    async with client.post(proxy.url + path, data=body, **options) as response:
        return response, await response.read()


def events(*payloads):
    return b"".join(b"data: %s\n\n" % json.dumps(each).encode() for each in payloads)


async def test_bytes_and_headers_pass_both_ways(client):
    received = []
    odd = b'{ "model":"m",\r\n\t"messages" : [{"role":"user","content":"\\u00e9"}], "x":1.50 }'
    reply_headers = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Retry-After", "3")]
    sent = {"X-Api-Key": "dummy", "User-Agent": "theirs/1", "Content-Type": "application/json"}
    with proxied(answering(b"slow down", received, status=429, headers=reply_headers)) as proxy:
        response, content = await post(
            client,
            proxy,
            odd,
            "/v1/messages?beta=true&q=a%2Bb",
            headers=sent,
            skip_auto_headers=["Accept", "Accept-Encoding"],
        )
    [(incoming, body)] = received
    assert (incoming.raw_path, body) == ("/v1/messages?beta=true&q=a%2Bb", odd)
    assert dict(incoming.headers) == sent | {"Host": incoming.host, "Content-Length": str(len(odd))}
    assert (response.status, content, response.headers["Retry-After"]) == (429, b"slow down", "3")
    assert response.headers.getall("Set-Cookie") == ["a=1", "b=2"]


@pytest.mark.parametrize("method", ["GET", "HEAD", "DELETE", "POST"])
async def test_other_paths_are_relayed_and_not_recorded(client, method):
    received = []
    with proxied(answering(b"list", received)) as proxy:
        async with client.request(method, f"{proxy.url}/v1/messages/count_tokens") as response:
            assert await response.read() == (b"" if method == "HEAD" else b"list")
        assert proxy.calls() == []
    assert received[0][0].method == method


@pytest.mark.parametrize(
    ("upstream", "asked", "expected"),
    [
        ("/v1", "/v1/models", "/v1/models"),
        ("/v1", "/models", "/v1/models"),
        ("/api/v1/", "/v1/models", "/api/v1/models"),
        ("/anthropic", "/v1/models", "/anthropic/v1/models"),
        ("", "//elsewhere.invalid/x", "//elsewhere.invalid/x"),
    ],
)
async def test_the_upstreams_path_is_added_once(client, upstream, asked, expected):
    received = []
    with proxied(answering(received=received), upstream) as proxy:
        await post(client, proxy, path=asked)
    assert received[0][0].raw_path == expected


async def test_only_the_one_upstream_is_reached(client):
    reached = []
    with proxied(answering(received=reached)) as other:
        redirect = answering(status=307, headers={"Location": other.url})
        with proxied(redirect) as proxy:
            response, _ = await post(client, proxy, allow_redirects=False)
            async with client.get(f"{other.url}/v1/models", proxy=proxy.url) as as_http_proxy:
                assert (response.status, as_http_proxy.status) == (307, 400)
    assert reached == []


@pytest.mark.parametrize("encoding", CODECS)
async def test_compressed_bodies_pass_unchanged_and_are_read(client, encoding):
    received, headers = [], {"Content-Encoding": encoding}
    body, reply = CODECS[encoding](BODY), CODECS[encoding](REPLY)
    with proxied(answering(reply, received, headers=headers)) as proxy:
        _, content = await post(client, proxy, body, headers=headers)
        [call] = proxy.calls()
    assert (received[0][1], content) == (body, reply)
    assert (call.verdict.outcome, call.usage.uncached) == ("first", 7)


async def test_a_stream_is_not_buffered_and_a_disconnect_reaches_the_upstream(client):
    cancelled = threading.Event()
    start = events({"type": "message_start", "message": {"usage": USAGE}})

    async def endless(incoming):
        response = web.StreamResponse()
        await response.prepare(incoming)
        await response.write(start)
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with proxied(endless) as proxy:
        response = await client.post(f"{proxy.url}/v1/messages", data=BODY)
        assert await response.content.readexactly(len(start)) == start
        response.close()
        assert await asyncio.to_thread(cancelled.wait, 60)
        assert proxy.calls()[0].usage.uncached == 7


async def test_a_cut_stream_stays_cut(client):
    async def cutting(incoming):
        response = web.StreamResponse()
        await response.prepare(incoming)
        await response.write(b"data: {}\n\n")
        incoming.transport.close()
        return response

    with proxied(cutting) as proxy, pytest.raises(aiohttp.ClientPayloadError):
        await post(client, proxy)


async def test_fifty_streams_at_once_stay_intact(client):
    everyone = asyncio.Barrier(50)

    async def echoing(incoming):
        body, response = await incoming.read(), web.StreamResponse()
        await response.prepare(incoming)
        await everyone.wait()
        for start in range(0, len(body), 1000):
            await response.write(body[start : start + 1000])
            await asyncio.sleep(0)
        return response

    bodies = [json.dumps(request(user(prose(f"task {n}")))).encode() for n in range(50)]
    with proxied(echoing) as proxy:
        replies = await asyncio.gather(*(post(client, proxy, body) for body in bodies))
        assert len(proxy.calls()) == 50
    assert [content for _, content in replies] == bodies


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        ("/v1/messages", {"type": "error", "error": ["message", "type"]}),
        ("/v1/responses", {"error": ["code", "message", "param", "type"]}),
        ("/v1beta/models/g:generateContent?key=secret", {"error": ["code", "message", "status"]}),
    ],
)
async def test_a_dead_upstream_gives_a_502_in_the_dialects_shape(client, path, keys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with Recording(f"http://127.0.0.1:{deaf.getsockname()[1]}") as proxy:
            response, content = await post(client, proxy, path=path)
            [call] = proxy.calls()
    error = json.loads(content)
    assert (response.status, call.status) == (502, 502)
    assert error | {"error": sorted(error["error"])} == keys
    assert b"--upstream" in content
    assert b"secret" not in content


def nested(depth):
    return BODY[:-1] + b', "metadata": ' + b'{"a":[' * (depth // 2) + b"]}" * (depth // 2) + b"}"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda: BODY[:-9], "unreadable: not valid JSON"),
        (lambda: b"", "unreadable"),
        (lambda: b"[1]", "unreadable: not a model request"),
        (lambda: b'{"messages": [3]}', "unreadable: a message or tool has the wrong shape"),
        (lambda: b'{"messages": [{"role": "user", "content": "\xff"}]}', "unreadable"),
        (lambda: nested(MOST_DEPTH), "nested more than 200 levels"),
        (lambda: nested(200_000), "nested more than 200 levels"),
        (lambda: b" " * MOST_BYTES + BODY, "larger than 64 MB"),
    ],
)
async def test_a_body_that_cannot_be_analysed_is_forwarded_and_says_why(client, body, reason):
    received, body = [], body()

    async def chunked():
        yield body

    with proxied(answering(received=received)) as proxy:
        response, _ = await post(client, proxy, chunked())
        [call] = proxy.calls()
    assert response.status == 200
    assert received[0][1] == body
    assert reason in live_line(call)
    assert call.usage.uncached == 7


async def test_brackets_in_text_are_not_nesting(client):
    body = json.dumps(request(user('\\"' + "[{" * 5000 + "\\"), *step("a"))).encode()
    with proxied(answering()) as proxy:
        await post(client, proxy, body)
        await post(client, proxy, nested(MOST_DEPTH - 2))
        assert "skipped" not in [call.verdict.outcome for call in proxy.calls()]


async def test_a_fault_in_the_analysis_fails_no_request(client, monkeypatch):
    monkeypatch.setattr("warmline.profiler.proxy.analysis.analyzer.judge", None)
    with proxied(answering()) as proxy:
        assert [(await post(client, proxy))[1] for _ in range(2)] == [REPLY, REPLY]
        assert "a fault in Warmline" in proxy.calls()[1].verdict.detail


async def test_time_to_first_token_waits_for_a_token(client):
    async def pausing(incoming):
        response = web.StreamResponse()
        await response.prepare(incoming)
        await response.write(events({"choices": [{"delta": {"role": "assistant"}}]}))
        await asyncio.sleep(0.1)
        await response.write(events({"choices": [{"delta": {"content": "Hi"}}]}))
        await response.write(b': energy {"energy_joules": 12.5}\n\n')
        await response.write(events({"choices": [], "usage": {"prompt_tokens": 9}}))
        return response

    with proxied(pausing) as proxy:
        await post(client, proxy, path="/v1/chat/completions")
        [call] = proxy.calls()
    assert call.first_token >= 0.09
    assert call.usage.joules == 12.5
    assert "cache not reported" in live_line(call)


ANTHROPIC_SAYS = {"cache_miss_reason": {"type": "tools_changed", "cache_missed_input_tokens": 5}}
OPENAI_SAYS = {"type": "cache_miss", "reason": "tools_changed", "cache_missed_tokens": 5}


@pytest.mark.parametrize(
    ("path", "event", "said"),
    [
        (
            "/v1/messages",
            {"type": "message_start", "message": {"diagnostics": ANTHROPIC_SAYS}},
            ANTHROPIC_SAYS,
        ),
        (
            "/v1/responses",
            {"type": "response.completed", "response": {"prompt_cache_diagnostics": OPENAI_SAYS}},
            OPENAI_SAYS,
        ),
    ],
)
async def test_the_providers_own_diagnosis_is_kept(client, path, event, said):
    with proxied(answering(events(event))) as proxy:
        await post(client, proxy, path=path)
        [call] = proxy.calls()
    assert call.diagnostics == said
    assert "provider says tools_changed" in live_line(call)


def aws_frame(payload):
    data = json.dumps(payload).encode()
    return struct.pack(">III", len(data) + 19, 3, 0) + b"hdr" + data + b"\0" * 4


GEMINI_COUNTS = {
    "promptTokenCount": 30,
    "cachedContentTokenCount": 20,
    "candidatesTokenCount": 1,
    "thoughtsTokenCount": 2,
}
CONVERSE_COUNTS = {"inputTokens": 10, "cacheReadInputTokens": 20, "outputTokens": 3}


@pytest.mark.parametrize(
    ("path", "body", "reply", "model"),
    [
        (
            "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
            {"contents": [{"parts": [{"text": "Hi"}]}]},
            events({"usageMetadata": {"promptTokenCount": 30}}, {"usageMetadata": GEMINI_COUNTS}),
            "gemini/gemini-2.5-pro",
        ),
        (
            "/model/us.anthropic.claude-sonnet-4-6-v1%3A0/converse-stream",
            {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
            aws_frame({"role": "assistant"}) + aws_frame({"usage": CONVERSE_COUNTS}),
            "anthropic/claude-sonnet-4-6",
        ),
    ],
    ids=["gemini", "converse"],
)
async def test_the_apis_that_name_the_model_in_the_url(client, path, body, reply, model):
    with proxied(answering(reply)) as proxy:
        await post(client, proxy, json.dumps(body), path)
        [call] = proxy.calls()
    assert call.model == model
    assert call.usage.counts() == {"uncached": 10, "cache_write": 0, "cache_read": 20, "output": 3}


def test_a_vendors_upstream_is_not_sent_another_vendors_key():
    variables = client_variables("http://proxy", "https://api.anthropic.com")
    assert set(variables) == {"ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"}


def test_the_upstream_is_inferred_only_where_there_is_no_doubt():
    assert (
        usual_upstream({"OPENAI_BASE_URL": "http://a/v1", "ANTHROPIC_API_KEY": "k"})
        == "http://a/v1"
    )
    with pytest.raises(InputError, match="--upstream"):
        usual_upstream({"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"})
