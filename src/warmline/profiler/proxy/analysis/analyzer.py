"""Turns each finished exchange into a call with a verdict, and records it."""

from collections.abc import Callable
from urllib.parse import parse_qs, urlsplit

from msgspec.structs import replace

from warmline.cache.breaks import with_attribution
from warmline.cache.classify import is_summary_request
from warmline.cache.simulator import Simulator
from warmline.profiler.bodies import UnreadableError, limited_reader, read_prompt
from warmline.profiler.calls import ProxiedCall, Verdict
from warmline.profiler.capture import CaptureWriter, read_latest
from warmline.profiler.proxy.analysis.diagnosis import judge, judge_refused
from warmline.profiler.proxy.analysis.pairing import Lineage
from warmline.profiler.proxy.analysis.parsed_request import ParsedRequest
from warmline.profiler.proxy.analysis.replies import ParsedReply, read_reply
from warmline.profiler.proxy.exchange import Exchange
from warmline.profiler.targets import Target, Targets
from warmline.wire.dialects.registry import DIALECTS
from warmline.wire.prompt import Prompt

# Enough of a summary to know it again.
_SUMMARY_BYTES = 200
# The last steps of a session, with its subagents' and its side calls.
_RESTORED_CALLS = 32
_KEY_HEADERS = ("Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key")
_ROUTE_HEADERS = {
    "anthropic-organization-id": "organisation",
    "openai-organization": "organisation",
    "openai-project": "project",
    "x-litellm-model-id": "gateway's deployment",
    "x-ms-region": "region",
}


class Analyzer:
    """Classifies each relayed request. Not thread-safe. Errors never fail a request."""

    def __init__(
        self, targets: Targets, capture: CaptureWriter | None, warn: Callable[[str], None]
    ) -> None:
        self._targets = targets
        self._capture = capture
        self._warn = warn
        self._readers = {dialect: limited_reader(dialect) for dialect in DIALECTS}
        self._lineage = Lineage()
        self._simulator = Simulator()

    def restore(self) -> None:
        """Loads the capture's last requests, so that a break on resuming a session shows."""
        if self._capture is None:
            return
        for call, prompt in read_latest(self._capture.path, _RESTORED_CALLS):
            if not call.succeeded:
                continue
            target = self._targets.find(prompt.dialect, prompt.model, prompt.parameters)
            reply = ParsedReply(call.usage)
            request = ParsedRequest(
                call.number, call.at, call.at, prompt, target, reply, restored=True
            )
            self._compared(request, True, call.verdict.predecessor if call.keepalive else None)

    def analyse(self, exchange: Exchange) -> tuple[ProxiedCall, ParsedRequest | None]:
        unjudged = Verdict("skipped", detail=exchange.failure or "the client left")
        call = ProxiedCall(
            exchange.number,
            exchange.at,
            exchange.dialect,
            "",
            unjudged,
            exchange.status,
            keepalive=bool(exchange.keeps_warm),
        )
        old = new = None
        try:
            if exchange.status and not exchange.failure:
                call, old, new = self._judged(call, exchange)
        except Exception as error:  # noqa: BLE001
            reason = f"a fault in Warmline ({type(error).__name__})"
            call = replace(call, verdict=Verdict("skipped", detail=reason))
        self._record(
            call,
            new.prompt if new else None,
            old.prompt if old and call.verdict.predecessor else None,
        )
        return call, new

    def _judged(
        self, call: ProxiedCall, exchange: Exchange
    ) -> tuple[ProxiedCall, ParsedRequest | None, ParsedRequest | None]:
        reply = read_reply(exchange)
        call = replace(
            call,
            usage=reply.usage,
            first_token=reply.first_token and round(reply.first_token, 4),
            diagnostics=reply.diagnostics,
        )
        reader = self._readers[exchange.dialect]
        try:
            prompt = read_prompt(reader, exchange.body(), exchange.url_model)
        except UnreadableError as error:
            return _skipped(call, f"the body is {error}"), None, None
        target = self._targets.find(prompt.dialect, prompt.model, prompt.parameters)
        call = replace(call, model=target.model, dollars=_cost(call, target))
        if prompt.held_history:
            reason = f"the server holds the history (`{prompt.held_history}`)"
            return _skipped(call, reason), None, None
        prompt = prompt if target.rules.drops_attribution else with_attribution(prompt)
        betas = frozenset(map(str.strip, exchange.headers.get("anthropic-beta", "").split(",")))
        # Anthropic's entries can be read once the reply begins; others' once it has ended.
        readable_at = exchange.answered if target.rules.readable_while_streaming else exchange.ended
        route = _route(exchange, reply.served_by)
        new = ParsedRequest(call.number, call.at, readable_at, prompt, target, reply, route, betas)
        old, verdict = self._compared(new, call.succeeded, exchange.keeps_warm)
        return replace(call, verdict=verdict), old, new

    def _compared(
        self, new: ParsedRequest, succeeded: bool, keeps_warm: int | None
    ) -> tuple[ParsedRequest | None, Verdict]:
        kept = self._lineage.numbered(keeps_warm) if keeps_warm else None
        old, continues = (kept, True) if kept else self._lineage.predecessor(new)
        if not succeeded:
            return old, judge_refused(old, new, continues=continues)
        rules = new.target.rules
        predicted = self._simulator.bill(_with_sold_lifetimes(new), rules, new.at, new.readable_at)
        verdict = judge(old, new, continues=continues, predicted=predicted)
        if kept:
            kept.touched = new.at
            return old, verdict
        # After a summary is asked for on the side, the conversation goes on and the side call ends.
        compacts = verdict.kind == "compaction"
        if old and compacts and is_summary_request(old.prompt.blocks, new.prompt.blocks):
            old.summary = new.reply.text.strip().encode()[:_SUMMARY_BYTES]
            new.continued = True
        elif old and continues and verdict.outcome != "branches":
            old.continued = True
        self._lineage.remember(new)
        return old, verdict

    def _record(self, call: ProxiedCall, prompt: Prompt | None, predecessor: Prompt | None) -> None:
        if self._capture is None:
            return
        try:
            self._capture.write(call, prompt, predecessor)
        except OSError as error:
            self._capture = None
            self._warn(f"The capture ends before request #{call.number}: {error.strerror}.")


def _skipped(call: ProxiedCall, reason: str) -> ProxiedCall:
    return replace(call, verdict=Verdict("skipped", detail=reason))


def _cost(call: ProxiedCall, target: Target) -> float | None:
    if call.usage is None:
        return None
    if call.usage.dollars is not None:
        return call.usage.dollars
    rates = target.rates(call.usage.prompt, call.at)
    return rates.cost(call.usage) if rates else None


def _with_sold_lifetimes(request: ParsedRequest) -> Prompt:
    """A server that accepts a lifetime which it does not sell grants its default."""
    prompt, known = request.prompt, {None, "", *request.target.rules.lifetimes}
    blocks = [b if b.marker in known else replace(b, marker="") for b in prompt.blocks]
    implicit = prompt.implicit_marker if prompt.implicit_marker in known else ""
    return replace(prompt, blocks=blocks, implicit_marker=implicit)


def _route(exchange: Exchange, served_by: str) -> dict[str, int]:
    """Only compared, and only in memory."""
    url = urlsplit(exchange.target)
    keys = [exchange.headers.get(name) for name in _KEY_HEADERS]
    route = {"provider behind the gateway": hash(served_by)} if served_by else {}
    for header, name in _ROUTE_HEADERS.items():
        if value := exchange.reply_headers.get(header) or exchange.headers.get(header):
            route[name] = hash(value)
    route["API key"] = hash((*keys, *parse_qs(url.query).get("key", ())))
    route["URL"] = hash(url.path.rpartition("/")[0])
    return route
