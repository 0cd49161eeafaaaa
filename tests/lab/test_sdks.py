"""The official SDKs as clients of the lab. They check each event against their own types."""

import anthropic
import openai
import pytest

from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer, Fault, ScriptedCall

TEXT = "I will read both files, déjà vu or not."
THOUGHT = "Both files may hold the fault."
ANSWER = Answer(
    TEXT, [ScriptedCall("read", {"path": "src/a.py"}), ScriptedCall("read", {"path": "b"})], THOUGHT
)
ARGUMENTS = ['{"path":"src/a.py"}', '{"path":"b"}']
TASK = {"role": "user", "content": "Fix it. " * 1024}
MESSAGES = {"model": "claude-sonnet-5-5", "max_tokens": 99, "cache_control": {"type": "ephemeral"}}


@pytest.fixture
def lab():
    with LabProvider([], key="key") as provider:
        yield provider


def client(sdk, base_url):
    return sdk(api_key="key", base_url=base_url, max_retries=0, _strict_response_validation=True)


@pytest.fixture
def claude(lab):
    with client(anthropic.Anthropic, lab.base_url("anthropic")) as opened:
        yield opened


@pytest.fixture
def gpt(lab):
    with client(openai.OpenAI, lab.base_url("chat")) as opened:
        yield opened


def test_messages_stream_and_can_be_sent_back(lab, claude):
    lab.script += [ANSWER, Answer("Done.")]
    with claude.messages.stream(messages=[TASK], **MESSAGES) as stream:
        assert "".join(stream.text_stream) == TEXT
        first = stream.get_final_message()
    thinking, _, *calls = first.content
    assert (thinking.thinking, first.stop_reason) == (THOUGHT, "tool_use")
    assert [call.input for call in calls] == [call.arguments for call in ANSWER.calls]
    assert first.usage.cache_creation.ephemeral_5m_input_tokens == 2048

    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "x"} for call in calls]
    reply = {"role": "assistant", "content": first.content}
    second = claude.messages.create(
        messages=[TASK, reply, {"role": "user", "content": results}], **MESSAGES
    )
    assert (second.content[0].text, second.usage.cache_read_input_tokens) == ("Done.", 2048)


def test_responses_stream_and_can_be_sent_back(lab, gpt):
    lab.script += [ANSWER, Answer("Done.")]
    with gpt.responses.stream(model="gpt-6.1-sol", input=[TASK]) as stream:
        texts = [event.snapshot for event in stream if event.type == "response.output_text.delta"]
        first = stream.get_final_response()
    reasoning, _, *calls = first.output
    assert (texts[-1], first.output_text, reasoning.summary[0].text) == (TEXT, TEXT, THOUGHT)
    assert [call.arguments for call in calls] == ARGUMENTS
    assert first.usage.input_tokens_details.cache_write_tokens == 2048

    results = [{"type": "function_call_output", "call_id": c.call_id, "output": "x"} for c in calls]
    second = gpt.responses.create(model="gpt-6.1-sol", input=[TASK, *first.output, *results])
    assert (second.output_text, second.usage.input_tokens_details.cached_tokens) == ("Done.", 2048)


def test_chat_completions_stream_and_can_be_sent_back(lab, gpt):
    lab.script += [ANSWER, Answer("Done.")]
    completions, options = gpt.chat.completions, {"include_usage": True}
    with completions.stream(model="m", messages=[TASK], stream_options=options) as stream:
        first = stream.get_final_completion()
    reply = first.choices[0].message
    assert (reply.content, reply.reasoning_content) == (TEXT, THOUGHT)
    assert [call.function.arguments for call in reply.tool_calls] == ARGUMENTS
    assert first.usage.prompt_tokens == 2048

    results = [{"role": "tool", "tool_call_id": c.id, "content": "x"} for c in reply.tool_calls]
    second = completions.create(model="m", messages=[TASK, reply, *results])
    assert second.choices[0].message.content == "Done."
    assert second.usage.prompt_tokens_details.cached_tokens == 2048


@pytest.fixture(params=["anthropic", "responses", "chat"])
def events(request, claude, gpt):
    create = {
        "anthropic": lambda: claude.messages.create(messages=[TASK], stream=True, **MESSAGES),
        "responses": lambda: gpt.responses.create(model="m", input="Hi", stream=True),
        "chat": lambda: gpt.chat.completions.create(model="m", messages=[TASK], stream=True),
    }[request.param]
    return lambda: [event.to_json() for event in create()]


@pytest.mark.parametrize(
    ("stop", "words"),
    [("length", ("max_tokens", "max_output_tokens", "length")), ("refusal", ("refusal", "filter"))],
)
def test_an_unfinished_reply_says_why(lab, events, stop, words):
    lab.script.append(Answer("No", stop=stop))
    ending = "".join(events()[-2:])
    assert any(f'{word}"' in ending for word in words)


def test_a_status_becomes_the_sdks_own_error(lab, events):
    lab.script.append(Fault(429, "slow down", {"retry-after": "7"}))
    with pytest.raises((anthropic.RateLimitError, openai.RateLimitError), match="slow") as raised:
        events()
    assert raised.value.response.headers["retry-after"] == "7"


def test_an_error_inside_a_stream_reaches_the_caller(lab, events):
    lab.script.append(Fault(message="it broke", stream="error"))
    try:
        last = events()[-1]
    except (anthropic.APIStatusError, openai.APIError) as error:
        last = error.message
    assert "it broke" in last
