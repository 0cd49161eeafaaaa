"""The `web_search` built-in. The provider searches in a request of its own.

Declaring a provider's search among a session's tools would change its head, and leave every result
page in the history. Here only the answer and its sources are appended.
"""

import asyncio
from contextlib import AsyncExitStack, suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from warmline.agent.costs.budget import Budget, input_cost
from warmline.agent.model.delivery import deliver
from warmline.agent.model.routes import explained
from warmline.agent.prompts import prompt
from warmline.agent.runtime import Runtime
from warmline.session.events import Searched
from warmline.session.recorder import Recorder
from warmline.text import one_line
from warmline.tools.arguments import parse_arguments
from warmline.tools.base import Action, ToolContext, ToolError, ToolOutcome, tool_spec
from warmline.transport.retry import Retries
from warmline.wire.failures import ProviderError
from warmline.wire.messages import Json, Text, UserTurn
from warmline.wire.request import Capabilities, Head, Request
from warmline.wire.web_search import MOST_SEARCHES, Findings, SearchParser, search_body

_SECONDS = 180
_MOST_OUTPUT_TOKENS = 4_000
_MOST_PAUSES = 3
_MOST_SOURCES = 15
# What a limit on dollars must have room for: result pages are billed as input.
_ASSUMED_TOKENS = 20_000


class _Arguments(Struct, forbid_unknown_fields=True):
    query: Annotated[str, Meta(pattern=r"\S", max_length=2_000)]


class WebSearch:
    spec = tool_spec(
        "web_search",
        "Search the web for query. Gives a short answer and its sources, which web_fetch can read.",
        required=1,
        query="string",
    )

    def __init__(self, runtime: Runtime, recorder: Recorder, budget: Budget) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._budget = budget

    @property
    def tool_type(self) -> str | None:
        """What the route calls its search, if it has one."""
        return self._runtime.rules(self._recorder.conversation.route.model).web_search or None

    def prepare(self, arguments: Json, context: ToolContext) -> Action:
        query = parse_arguments(arguments, _Arguments).query.strip()
        if not context.sandbox.network:
            raise ToolError("The network is off: the settings say `network = false`.")
        if not (tool_type := self.tool_type):
            raise ToolError("This model's provider has no web search. Use web_fetch.")

        async def run() -> ToolOutcome:
            try:
                async with asyncio.timeout(_SECONDS):
                    return _report(await self._search(query, tool_type))
            except TimeoutError as error:
                raise ToolError(f"The search did not finish in {_SECONDS} seconds.") from error

        return Action("web_search", "execute", query, run, confined=True, approved_whole=True)

    async def _search(self, query: str, tool_type: str) -> list[Findings]:
        route = self._recorder.conversation.route
        # No markers and no betas: nothing here is read again.
        capabilities = Capabilities(
            body_version=route.capabilities.body_version,
            refuses_output_limit=route.capabilities.refuses_output_limit,
        )
        head, turns = Head((), prompt("web_search"), ""), [UserTurn(content=(Text(query),))]
        name = route.model.partition("/")[2]
        request = Request(name, capabilities, head, turns, max_output=_MOST_OUTPUT_TOKENS)
        body = search_body(route.dialect, request, tool_type)
        found = [await self._send(body)]
        while (paused := found[-1].paused_turn) and len(found) <= _MOST_PAUSES:
            body["messages"].append(paused)
            found.append(await self._send(body))
        return found

    async def _send(self, body: Json) -> Findings:
        runtime = self._runtime
        limits = runtime.settings.limits
        retries = Retries(limits.retries, limits.overload_seconds)
        while True:
            try:
                async with AsyncExitStack() as stack:
                    if runtime.gate:
                        await stack.enter_async_context(runtime.gate(self._likely_cost))
                    if self._budget.limit is not None:
                        stack.enter_context(self._budget.reserve(self._likely_cost()))
                    return await self._attempt(body)
            except ProviderError as error:
                if (wait := retries.wait_after(error)) is None:
                    cause = explained(runtime, self._recorder.conversation.route, error)
                    hint = " Search may be turned off for this account." * (error.status == 400)
                    raise ToolError(f"The search failed. {cause}{hint}") from error
                await runtime.clock.sleep(wait)

    async def _attempt(self, body: Json) -> Findings:
        runtime, recorder = self._runtime, self._recorder
        route = recorder.conversation.route
        parser, searches = SearchParser(route.dialect), 0
        try:
            encoded, streams = msgspec.json.encode(body), "stream" in body
            await deliver(runtime, recorder, encoded, parser, lambda _: None, streams=streams)
            found = parser.findings()
            searches = found.searches
        finally:
            with suppress(ProviderError):
                if (usage := parser.usage) or searches:
                    fee = searches * runtime.rules(route.model).search_dollars
                    recorder.record(Searched(usage, searches, fee))
        return found

    def _likely_cost(self) -> float:
        model = self._recorder.conversation.route.model
        tariff = self._runtime.tariff(model)
        rates = tariff.rates(_ASSUMED_TOKENS) if tariff else None
        fees = MOST_SEARCHES * self._runtime.rules(model).search_dollars
        return input_cost(model, rates, None, 0, _ASSUMED_TOKENS) + fees


def _report(found: list[Findings]) -> ToolOutcome:
    answer = "\n".join(each.text for each in found if each.text)
    sources = {url: title for each in found for url, title in each.sources.items()}
    if sources:
        lines = [f"- {one_line(title, 120)} {url}" for url, title in sources.items()]
        return ToolOutcome("\n".join([answer, "", "Sources:", *lines[:_MOST_SOURCES]]).strip())
    if errors := ", ".join(dict.fromkeys(error for each in found for error in each.errors)):
        return ToolOutcome(f"The search failed: {errors}.", is_error=True)
    # A gateway may drop the tool, and the model then answers from memory.
    return ToolOutcome(f"No web page backs this answer, so it may be out of date.\n{answer}")
