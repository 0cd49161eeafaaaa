"""Turns each finished exchange into a call with a verdict, and records it."""

import os
from collections.abc import Callable
from urllib.parse import urlsplit

from msgspec.structs import replace

from warmline.cache.breaks import with_attribution
from warmline.cache.classify import is_summary_request
from warmline.cache.simulator import Simulator
from warmline.errors import InputError
from warmline.profiler.bodies import UnreadableError
from warmline.profiler.calls import ProxiedCall, Verdict
from warmline.profiler.capture import CaptureWriter, read_latest
from warmline.profiler.proxy.analysis.diagnosis import judge, judge_refused
from warmline.profiler.proxy.analysis.memory import RequestMemory
from warmline.profiler.proxy.analysis.pairing import SAME_CONVERSATION, Relation, find_predecessor
from warmline.profiler.proxy.analysis.parsed_request import ParsedRequest
from warmline.profiler.proxy.analysis.replies import ParsedReply, read_reply
from warmline.profiler.proxy.analysis.savings import with_longer_markers, with_savings
from warmline.profiler.proxy.body_reader import BodyReader
from warmline.profiler.proxy.callers import Caller, Callers, credentials
from warmline.profiler.proxy.exchange import Exchange
from warmline.profiler.proxy.request_body import (
    MOST_CONVERSATIONS,
    MOST_HELD_BYTES,
    ItemCache,
    RequestBody,
)
from warmline.profiler.targets import Target, Targets
from warmline.wire.prompt import Prompt
from warmline.wire.usage import Usage

# Enough of a summary to know it again.
_SUMMARY_BYTES = 200
# The last steps of a session, with its subagents' and its side calls.
_RESTORED_CALLS = 32
_SIMULATED_ENTRIES = 400_000
_FORGOTTEN = (
    f"its conversation may have been forgotten, past {MOST_CONVERSATIONS:,} conversations "
    f"or {MOST_HELD_BYTES // 1_000_000} MB of prompts"
)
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
        self,
        targets: Targets,
        cache: ItemCache,
        callers: Callers,
        capture: CaptureWriter | None,
        warn: Callable[[str], None],
        *,
        mends: bool,
    ) -> None:
        self.memory = RequestMemory()
        self._targets = targets
        self._reader = BodyReader(cache)
        self._callers = callers
        self._capture = capture
        self._warn = warn
        self._simulator = Simulator(_SIMULATED_ENTRIES)
        # Bills the requests as their clients wrote them.
        self._unmended = Simulator(_SIMULATED_ENTRIES) if mends else None

    def restore(self) -> None:
        """Loads the capture's last requests, so that a break on resuming a session shows."""
        if self._capture is None:
            return
        for call, prompt in read_latest(self._capture.path, _RESTORED_CALLS):
            if not call.succeeded:
                continue
            target = self._targets.find(prompt.dialect, prompt.model, prompt.parameters)
            request = ParsedRequest(
                call.number, call.at, call.at, prompt, target, ParsedReply(call.usage)
            )
            request.restored, request.caller = True, Caller.of_captured(call.person)
            old, relation = self._pair(
                request, call.verdict.predecessor if call.keepalive else None
            )
            self._judge(old, request, relation, is_keepalive=call.keepalive)
            self._bill_unmended(request, prompt)
            request.conversation = call.conversation

    def expire_capture(self) -> None:
        self._change_capture(CaptureWriter.expire, "now")

    def analyse(self, exchange: Exchange) -> tuple[ProxiedCall, ParsedRequest | None]:
        caller = exchange.caller or self._callers.identify(exchange.target, exchange.headers, {})
        call = ProxiedCall(
            exchange.number,
            exchange.at,
            exchange.dialect,
            "",
            Verdict("skipped", detail=exchange.failure or "the client left"),
            exchange.status,
            keepalive=bool(exchange.keeps_warm),
            conversation=caller.session,
            person=caller.person,
            repairs=exchange.repairs,
        )
        old = new = None
        try:
            if exchange.status and not exchange.failure:
                call, old, new = self._analyse_answered(call, exchange)
        except Exception as error:  # noqa: BLE001
            call = _skipped(call, f"a fault in Warmline ({type(error).__name__})")
        exchange.parsed = None
        prompt, predecessor = new.prompt if new else None, old.prompt if old else None
        self._change_capture(
            lambda capture: capture.write(call, prompt, predecessor),
            f"before request #{call.number}",
        )
        return call, new

    def _analyse_answered(
        self, call: ProxiedCall, exchange: Exchange
    ) -> tuple[ProxiedCall, ParsedRequest | None, ParsedRequest | None]:
        reply = read_reply(exchange)
        call = replace(
            call,
            usage=reply.usage,
            first_token=reply.first_token and round(reply.first_token, 4),
            diagnostics=reply.diagnostics,
        )
        try:
            body = exchange.parsed or self._reader.read(
                exchange.dialect, exchange.body(), exchange.url_model
            )
        except UnreadableError as error:
            return _skipped(call, f"the body is {error}"), None, None
        new = self._parsed(exchange, body, reply)
        call = replace(
            call,
            model=new.target.model,
            dollars=_cost(call, new.target),
            conversation=new.caller.session,
            person=new.caller.person,
        )
        if held := body.prompt.held_history:
            return _skipped(call, f"the server holds the history (`{held}`)"), None, None
        old, relation = self._pair(new, exchange.keeps_warm)
        new.conversation = _conversation(old, new, relation)
        call = replace(call, conversation=new.conversation)
        if not call.succeeded:
            verdict = judge_refused(old, new, continues=relation != "begins_alike")
            return replace(call, verdict=verdict), old, new
        verdict, predicted = self._judge(old, new, relation, is_keepalive=call.keepalive)
        own = exchange.own_prompt and with_longer_markers(exchange.own_prompt, exchange.ttl)
        if unmended := self._bill_unmended(new, own or body.prompt):
            call = replace(call, repairs=with_savings(call.repairs, unmended, predicted, new))
        return replace(call, verdict=verdict), old, new

    def _parsed(self, exchange: Exchange, body: RequestBody, reply: ParsedReply) -> ParsedRequest:
        prompt, headers = body.prompt, exchange.headers
        target = self._targets.find(prompt.dialect, prompt.model, prompt.parameters)
        return ParsedRequest(
            exchange.number,
            exchange.at,
            exchange.answered if target.rules.readable_while_streaming else exchange.ended,
            _as_server_reads(prompt, target),
            target,
            reply,
            route=_route(exchange, reply.served_by),
            betas=frozenset(map(str.strip, headers.get("anthropic-beta", "").split(","))),
            caller=exchange.caller or self._callers.identify(exchange.target, headers, body.fields),
            items=body.items,
        )

    def _pair(
        self, new: ParsedRequest, keeps_warm: int | None
    ) -> tuple[ParsedRequest | None, Relation]:
        kept = self.memory.numbered(keeps_warm) if keeps_warm else None
        return (kept, "continues") if kept else find_predecessor(self.memory, new)

    def _judge(
        self,
        old: ParsedRequest | None,
        new: ParsedRequest,
        relation: Relation,
        *,
        is_keepalive: bool,
    ) -> tuple[Verdict, Usage]:
        """Judges a request that was answered, and remembers it. The usage is simulated."""
        rules = new.target.rules
        prompt = _with_sold_lifetimes(new.prompt, new.target)
        predicted = self._simulator.bill(prompt, rules, new.at, new.readable_at)
        if self.memory.may_have_forgotten(new, old if relation in SAME_CONVERSATION else None):
            verdict = Verdict("skipped", detail=_FORGOTTEN)
        else:
            verdict = judge(old, new, continues=relation != "begins_alike", predicted=predicted)
        if old and is_keepalive:
            old.touched = new.at
            return verdict, predicted
        self.memory.remember(new)
        # After a summary is asked for on the side, the conversation goes on and the side call ends.
        compacts = verdict.kind == "compaction"
        if old and compacts and is_summary_request(old.prompt.blocks, new.prompt.blocks):
            old.summary = new.reply.text.strip().encode()[:_SUMMARY_BYTES]
            new.continued = True
            self.memory.retire(new)
        elif old and relation in SAME_CONVERSATION and verdict.outcome in ("extends", "breaks"):
            old.continued = True
            # A summary alone may have been matched with the wrong one, which must stay findable.
            if relation == "continues":
                self.memory.retire(old)
        return verdict, predicted

    def _bill_unmended(self, request: ParsedRequest, own: Prompt) -> Usage | None:
        if self._unmended is None:
            return None
        target = request.target
        prompt = _with_sold_lifetimes(_as_server_reads(own, target), target)
        return self._unmended.bill(prompt, target.rules, request.at, request.readable_at)

    def _change_capture(self, change: Callable[[CaptureWriter], None], when: str) -> None:
        if self._capture is None:
            return
        try:
            change(self._capture)
        except (OSError, InputError) as error:
            self._capture = None
            reason = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
            self._warn(f"The capture ends {when}: {reason}.")


def _conversation(old: ParsedRequest | None, new: ParsedRequest, relation: Relation) -> str:
    if new.caller.session:
        return new.caller.session
    # The same opening prompt as a conversation that has gone on is a new one, and no retry.
    if old and relation in SAME_CONVERSATION and old.conversation:
        starts_again = old.continued and not new.answers and not old.answers
        if not starts_again:
            return old.conversation
    return os.urandom(6).hex()


def _as_server_reads(prompt: Prompt, target: Target) -> Prompt:
    return prompt if target.rules.drops_attribution else with_attribution(prompt)


def _skipped(call: ProxiedCall, reason: str) -> ProxiedCall:
    return replace(call, verdict=Verdict("skipped", detail=reason))


def _cost(call: ProxiedCall, target: Target) -> float | None:
    if call.usage is None:
        return None
    if call.usage.dollars is not None:
        return call.usage.dollars
    rates = target.rates(call.usage.prompt, call.at)
    return rates.cost(call.usage) if rates else None


def _with_sold_lifetimes(prompt: Prompt, target: Target) -> Prompt:
    """A server that accepts a lifetime which it does not sell grants its default."""
    known = {None, "", *target.rules.lifetimes}
    blocks = [b if b.marker in known else replace(b, marker="") for b in prompt.blocks]
    implicit = prompt.implicit_marker if prompt.implicit_marker in known else ""
    return replace(prompt, blocks=blocks, implicit_marker=implicit)


def _route(exchange: Exchange, served_by: str) -> dict[str, int]:
    """Only compared, and only in memory."""
    url = urlsplit(exchange.target)
    route = {"provider behind the gateway": hash(served_by)} if served_by else {}
    for header, name in _ROUTE_HEADERS.items():
        if value := exchange.reply_headers.get(header) or exchange.headers.get(header):
            route[name] = hash(value)
    route["API key"] = hash(credentials(exchange.target, exchange.headers))
    route["URL"] = hash(url.path.rpartition("/")[0])
    return route
