"""Web search is a small request of its own. The replies here follow the vendors' SDK types."""

import json

import anthropic
import httpx2
import openai
import pytest
from aiohttp import web

from tests.support.agents import CHAT, CLAUDE, GPT, breaks
from tests.support.catalogs import notes, results, use
from warmline.agent.costs.ledger import logged_ledger
from warmline.agent.factory import open_agent
from warmline.agent.options import Options, Services
from warmline.lab.script import Answer
from warmline.transport.serving import LoopbackServer
from warmline.wire.messages import Text

SEARCH = use("web_search", query="newest Python")
URL = "https://python.example/news"
FOUND = f"It is 3.15.\n\nSources:\n- News {URL}"


def claude_reply(*content, stop="end_turn", searches=1):
    tools = {"web_search_requests": searches, "web_fetch_requests": 0}
    usage = {"input_tokens": 9_000, "output_tokens": 100, "server_tool_use": tools}
    reply = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    reply |= {"content": list(content), "stop_reason": stop}
    anthropic.types.Message.model_validate(reply)
    return lambda: web.json_response(reply)


CALL = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
PAGE = {"type": "web_search_result", "url": URL, "title": "News", "encrypted_content": "opaque"}
RESULT = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE]}
WORDS = [{"type": "text", "text": "It is "}, {"type": "text", "text": "3.15."}]


def gpt_reply():
    cited = {"type": "url_citation", "url": URL, "title": "News", "start_index": 0, "end_index": 2}
    text = {"type": "output_text", "text": "It is 3.15.", "annotations": [cited]}
    call = {"type": "web_search_call", "action": {"type": "search", "query": "q"}}
    items = [call, {"type": "message", "role": "assistant", "content": [text]}]
    items = [item | {"id": "i", "status": "completed"} for item in items]
    openai.types.responses.ResponseFunctionWebSearch.model_validate(items[0])
    openai.types.responses.ResponseOutputMessage.model_validate(items[1])
    usage = {"input_tokens": 9_000, "output_tokens": 100}
    events = [{"type": "response.output_item.done", "item": item} for item in items]
    ended = {"status": "completed", "output": [], "usage": usage}
    events.append({"type": "response.completed", "response": ended})
    return web.Response(text="".join(f"data: {json.dumps(event)}\n\n" for event in events))


class Provider:
    """Answers searches itself, and passes the session's own requests to the lab."""

    def __init__(self, bench):
        self.bench, self.replies, self.searches = bench, [], []
        application = web.Application()
        application.router.add_post("/{path:.*}", self._answer)
        self.site = LoopbackServer(application)

    async def _answer(self, request):
        body = await request.read()
        if len(json.loads(body)["tools"]) == 1:
            self.searches.append(json.loads(body))
            return self.replies.pop(0)()
        async with httpx2.AsyncClient() as client:
            url = self.bench.lab.url + request.path
            answer = await client.post(url, content=body, headers=dict(request.headers))
        return web.Response(body=answer.content, status=answer.status_code)

    async def turn(self, *replies, model=CLAUDE, **choices):
        bench, self.replies = self.bench, list(replies)
        bench.lab.script = [SEARCH, Answer("done")]
        url = bench.base_url(model).replace(bench.lab.url, self.site.url)
        choices = {"workspace": bench.workspace, "approve_all": True} | choices
        options = Options(model=model, base_url=url, **choices)
        async with open_agent(options, bench.events.append, Services(clock=bench.clock)) as agent:
            await agent.turn(Text("go"))
        return agent


@pytest.fixture
def provider(bench):
    provider = Provider(bench)
    provider.site.start()
    yield provider
    provider.site.stop()


@pytest.mark.parametrize(
    ("model", "reply"), [(CLAUDE, claude_reply(CALL, RESULT, *WORDS)), (GPT, gpt_reply)]
)
async def test_a_search_leaves_the_prefix_alone_and_is_billed(bench, provider, model, reply):
    agent = await provider.turn(reply, model=model)
    assert results(bench) == [FOUND]
    [search] = provider.searches
    assert len(json.dumps(search)) < 700
    assert search["tools"][0]["type"].startswith("web_search")
    assert breaks(bench.lab.exchanges) == []
    assert b"opaque" not in bench.last.body

    line = agent.statement().lines[-1]
    rates = agent.parts.runtime.tariff(model).rates(9_000)
    assert (line.name, line.calls) == ("web searches", 1)
    assert line.dollars == pytest.approx(9_000 * rates.input + 100 * rates.output + 0.01)
    stored = logged_ledger(agent.parts.recorder.log.header, agent.events, {})
    assert stored.statement().lines[-1] == line


async def test_a_paused_search_is_sent_back_unchanged_after_an_overload(bench, provider):
    paused = claude_reply(CALL, RESULT, stop="pause_turn")
    await provider.turn(lambda: web.Response(status=529), paused, claude_reply(*WORDS, searches=0))
    assert provider.searches[-1]["messages"][-1] == {"role": "assistant", "content": [CALL, RESULT]}
    assert results(bench) == [FOUND]


FAILED = RESULT | {"content": {"type": "web_search_tool_result_error", "error_code": "unavailable"}}
REFUSAL = {"type": "error", "error": {"type": "invalid_request_error", "message": "Not enabled"}}


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (claude_reply(CALL, FAILED, *WORDS), "The search failed: unavailable."),
        (claude_reply(*WORDS, searches=0), "No web page backs this answer"),
        (lambda: web.json_response(REFUSAL, status=400), "may be turned off for this account"),
    ],
)
async def test_a_search_that_did_not_happen_says_so(bench, provider, reply, told):
    await provider.turn(reply)
    assert told in results(bench)[0]


@pytest.mark.parametrize(
    ("choices", "told"),
    [
        ({"model": CHAT}, "has no web search"),
        ({"approve_all": False}, "needs approval"),
        ({"max_dollars": 0.05}, "Stopped at the limit"),
    ],
)
async def test_nothing_is_sent_without_a_search_an_approval_or_the_money(
    bench, provider, choices, told
):
    await provider.turn(**choices)
    assert told in results(bench)[0]
    assert provider.searches == []
    assert ("web_search" in notes(bench, "catalog")[0]) == ("model" not in choices)
