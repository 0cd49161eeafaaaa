"""What the lab's provider serves only because a real harness needs it."""

import json

import httpx2
import openai

from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer, ScriptedCall


def test_a_custom_tool_and_a_namespace_stream_as_the_sdk_expects():
    calls = [
        ScriptedCall("exec", "text(1 + 1), and no JSON", custom=True),
        ScriptedCall("wait", {}, "agents"),
    ]
    with (
        LabProvider([Answer(calls=calls)]) as lab,
        openai.OpenAI(
            api_key="key", base_url=lab.base_url("responses"), _strict_response_validation=True
        ) as client,
    ):
        events = list(client.responses.create(model="gpt-6.1-sol", input="Go.", stream=True))
    custom, function = events[-1].response.output
    deltas = [each.delta for each in events if each.type == "response.custom_tool_call_input.delta"]
    assert custom.input == "".join(deltas) == calls[0].arguments
    assert (function.name, function.namespace) == ("wait", "agents")


def test_gemini_streams_a_call_and_bills_its_return_as_cached():
    task = {"role": "user", "parts": [{"text": "Fix it. " * 4096}]}
    result = {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {}}}]}
    script = [Answer("Looking.", [ScriptedCall("read", {"path": "a"})]), Answer("Done.")]
    with LabProvider(script, key="key") as lab:

        def post(method, *contents):
            url = f"{lab.url}/v1beta/models/gemini-3.1-pro-preview:{method}"
            return httpx2.post(url, json={"contents": contents}, headers={"x-goog-api-key": "key"})

        lines = post("streamGenerateContent?alt=sse", task).text.strip().split("\n\n")
        chunks = [json.loads(line.removeprefix("data: "))["candidates"][0] for line in lines]
        reply = {"role": "model", "parts": [each["content"]["parts"][0] for each in chunks]}
        unanswered = post("generateContent", task, reply, task)
        second = post("generateContent", task, reply, result).json()
    assert reply["parts"][1]["functionCall"] == {"name": "read", "args": {"path": "a"}}
    assert [each.get("finishReason") for each in chunks] == [None, "STOP"]
    assert unanswered.status_code == 400
    assert second["usageMetadata"]["cachedContentTokenCount"] == 8192
