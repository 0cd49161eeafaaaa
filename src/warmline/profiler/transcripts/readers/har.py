"""HAR files: recorded HTTP, whose model requests are paired by their first message."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field

from warmline.cache.model_names import resolve_model
from warmline.profiler.transcripts.calls import BilledCall, Thread
from warmline.profiler.transcripts.shapes import Shape, first_change
from warmline.profiler.transcripts.source import Source
from warmline.wire.messages import Json
from warmline.wire.parser import WRONG_SHAPE
from warmline.wire.prompt import Prompt
from warmline.wire.usage import Usage

AGENT = "har"


class _Body(Struct):
    text: str | None = None
    encoding: str | None = None

    @property
    def content(self) -> bytes:
        text = self.text or ""
        return base64.b64decode(text) if self.encoding == "base64" else text.encode()


class _Request(Struct, rename="camel"):
    url: str = ""
    post_data: _Body | None = None


class _Response(Struct):
    status: int = 0
    content: _Body = field(default_factory=_Body)


class _Entry(Struct, rename="camel"):
    started_date_time: str
    request: _Request
    response: _Response


class _Log(Struct):
    entries: list[_Entry]


class _Archive(Struct):
    log: _Log


def recognises(record: Json) -> bool:
    return isinstance(log := record.get("log"), dict) and "entries" in log


def read(source: Source) -> Iterator[BilledCall]:
    from warmline.profiler.bodies import UnreadableError, limited_reader, read_prompt
    from warmline.profiler.targets import provider_at
    from warmline.wire.dialects.registry import endpoint_at

    source.origin = "HAR"
    entries = [entry for archive in source.document(_Archive) for entry in archive.log.entries]
    timed = [(at, entry) for entry in entries if (at := source.time(entry.started_date_time))]
    sent: dict[Thread, Shape] = {}
    for at, entry in sorted(timed, key=lambda pair: pair[0]):
        try:
            endpoint = endpoint_at(urlsplit(entry.request.url).path)
            if endpoint is None or entry.request.post_data is None:
                source.skip("not a call")
                continue
            dialect, model = endpoint
            prompt = read_prompt(limited_reader(dialect), entry.request.post_data.content, model)
            usage = _usage(dialect, entry.response)
        except (UnreadableError, ValueError):
            source.skip("damaged")
            continue
        if usage is None:
            source.skip("no usage reported")
            continue
        if not source.is_possible(usage, at):
            continue
        shape = _shape(prompt)
        opening = next(iter(shape.messages), "")
        thread = Thread(AGENT, "", f"{source.shown.stem}-{opening[:8]}")
        model = resolve_model(prompt.model, provider_at(entry.request.url), dialect)
        call = BilledCall(shape.messages[-1] if opening else "", at, thread, model, usage)
        call.change, sent[thread] = first_change(sent.get(thread), shape), shape
        yield call


def _usage(dialect_name: str, response: _Response) -> Usage | None:
    from warmline.wire.dialects.registry import DIALECTS
    from warmline.wire.failures import ProviderError

    dialect, body, usage = DIALECTS[dialect_name], response.content.content, None
    if not 200 <= response.status < 300:
        return None
    is_whole = body.lstrip()[:1] in (b"{", b"[")
    if dialect.codec:
        parser = dialect.codec.parser()
        with suppress(ProviderError):
            parser.load(body) if is_whole else parser.feed(body + b"\n\n")
        with suppress(ProviderError):
            return parser.usage
    with suppress(*WRONG_SHAPE):
        for payload in [body] if is_whole else dialect.stream_payloads(body):
            events = msgspec.json.decode(payload)
            for event in events if isinstance(events, list) else [events]:
                usage = dialect.event_usage(event) or usage
    return usage


def _shape(prompt: Prompt) -> Shape:
    def section(name: str) -> list[str]:
        return [block.digest for block in prompt.blocks if block.section == name]

    tools = [(block.path, block.digest) for block in prompt.blocks if block.section == "tools"]
    return Shape(tools, section("system"), prompt.parameters, section("messages"))
