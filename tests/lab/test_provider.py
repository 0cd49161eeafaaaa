"""Warmline's own encoders, transport and parsers, against the lab."""

import asyncio

import pytest
from msgspec.structs import replace

from tests.support.rich_conversation import dialect_of, rich_request
from warmline.lab.clock import ManualClock
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer, Fault, ScriptedCall
from warmline.transport.http import HttpTransport
from warmline.wire.dialects.registry import CODECS
from warmline.wire.failures import ProviderError
from warmline.wire.messages import AssistantTurn

CLAUDE, GPT = "anthropic/claude-sonnet-5-5", "openai/gpt-6.1-sol"
ONE_OF_EACH = [CLAUDE, GPT, "chat/m"]
PRESETS = ["deepseek/m", "gemini/m", "neuralwatt/m", "openrouter/anthropic/claude-sonnet-5.5"]


@pytest.fixture
async def ask():
    transport = HttpTransport()

    async def send(lab, model, on_delta=lambda _: None, **changes):
        request = rich_request(model, reasoning=False, **changes)
        request = replace(request, head=replace(request.head, system="Be careful. " * 2000))
        dialect = CODECS[dialect_of(model)]
        url, parser = lab.base_url(dialect_of(model)) + dialect.path, dialect.parser()
        headers = dialect.headers(request.capabilities, None)
        await transport.exchange(url, headers, dialect.encode(request), parser, on_delta)
        return parser.finish()

    yield send
    await transport.close()


@pytest.mark.parametrize("model", ONE_OF_EACH + PRESETS)
async def test_the_client_reads_what_the_lab_said_and_billed(ask, model):
    answer = Answer("Reading it now.", [ScriptedCall("read", '{"path": "a cut')], "Hm.")
    with LabProvider(lambda _: answer, provider=model.partition("/")[0]) as lab:
        cold, warm = await ask(lab, model), await ask(lab, model)
    turn = AssistantTurn(warm.parts)
    assert (turn.text, turn.calls[0].arguments) == ("Reading it now.", '{"path": "a cut')
    assert [cold.usage.counts(), warm.usage.counts()] == [e.usage.counts() for e in lab.exchanges]
    assert cold.usage.cache_read == 0
    assert warm.usage.cache_read >= warm.usage.prompt - 1
    assert (warm.usage.joules is not None) == (model == "neuralwatt/m")


@pytest.mark.parametrize(("model", "lifetime"), [(CLAUDE, 300), (GPT, 1800)])
async def test_a_keepalive_renews_the_cache_and_takes_no_step(ask, model, lifetime):
    clock, hits = ManualClock(), []
    with LabProvider([Answer("Hi")] * 3, clock=clock) as lab:
        await ask(lab, model)
        for wait, keepalive in [(lifetime - 1, True), (lifetime - 1, False), (lifetime, False)]:
            clock.advance(wait)
            reply = await ask(lab, model, keepalive=keepalive)
            hits.append((reply.usage.cache_write == 0, len(reply.parts)))
    assert hits == [(True, 0), (True, 1), (False, 1)]


@pytest.mark.parametrize(("model", "readable"), [(CLAUDE, True), (GPT, False)])
async def test_only_anthropic_serves_an_entry_while_its_reply_streams(ask, model, readable):
    clock = ManualClock()
    with LabProvider([Answer("Slow", seconds=60), Answer("Quick")], clock=clock) as lab:
        slow = asyncio.create_task(ask(lab, model))
        while not clock.sleepers:
            await asyncio.sleep(0.01)
        assert bool((await ask(lab, model)).usage.cache_read) == readable
        clock.advance(60)
        assert (await slow).stop == "end"


@pytest.mark.parametrize("model", ONE_OF_EACH)
async def test_faults_come_after_some_output(ask, model):
    script = [Fault(stream="cut"), Fault(message="it broke", stream="error"), Fault(stream="hang")]
    with LabProvider(script) as lab:
        for message in ("ended before", "it broke"):
            deltas = []
            with pytest.raises(ProviderError, match=message):
                await ask(lab, model, deltas.append)
            assert deltas
        started = asyncio.Event()
        hung = asyncio.create_task(ask(lab, model, lambda _: started.set()))
        await started.wait()
        with pytest.raises(ProviderError, match="run out"):
            await ask(lab, model)
        assert hung.cancel()
        await asyncio.wait([hung])
