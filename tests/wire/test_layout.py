"""Session logs and captures hold digests and parameters, so these values must never change."""

import json

import pytest

from warmline.wire.layout import PromptReader

MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
POINT = {"cachePoint": {"type": "default"}}
SCHEMA = {"type": "object", "properties": {"b": {}, "a": {}}}
BODIES = {
    "anthropic": {
        "tools": [{"name": "read", "input_schema": SCHEMA}],
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: cch=1;"},
            {"type": "text", "text": "Rules"} | MARK,
        ],
        "messages": [
            {"role": "user", "content": "Hi"},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm", "signature": "s"},
                    {"type": "tool_use", "id": "c", "name": "read", "input": {"b": 1, "a": None}},
                ],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}],
            },
        ],
        "thinking": {"type": "adaptive", "block_binding": {}, "display": "omitted"},
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": False},
    },
    "responses": {
        "input": [
            {
                "type": "additional_tools",
                "id": "t",
                "tools": [{"type": "namespace", "name": "fs", "tools": [{"name": "read"}]}],
            },
            {"role": "developer", "content": "Rules"},
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
            {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "e"},
            {
                "type": "function_call",
                "id": "f",
                "status": "completed",
                "call_id": "c",
                "name": "read",
                "arguments": "{}",
            },
            {"type": "function_call_output", "call_id": "c", "output": "ok"},
        ],
        "reasoning": {"effort": "low", "summary": "auto"},
        "text": {"format": {"type": "text"}, "verbosity": "medium"},
        "prompt_cache_key": "k",
    },
    "chat": {
        "messages": [
            {"role": "system", "content": "Rules"},
            {"role": "user", "content": "Hi"},
            {
                "role": "assistant",
                "content": None,
                "reasoning_content": "Hm",
                "tool_calls": [
                    {"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}}
                ],
            },
            {"role": "tool", "tool_call_id": "c", "content": "ok"},
        ],
        "parallel_tool_calls": True,
        "reasoning_effort": None,
    },
    "gemini": {
        "tools": [{"functionDeclarations": [{"name": "read", "parameters": SCHEMA}]}],
        "systemInstruction": {"parts": [{"text": "Rules"}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Hi"}]},
            {
                "role": "model",
                "parts": [{"functionCall": {"name": "read", "args": {}}, "thoughtSignature": "s"}],
            },
        ],
        "generationConfig": {
            "temperature": 1,
            "thinkingConfig": {"thinkingLevel": "LOW", "includeThoughts": True},
        },
    },
    "converse": {
        "toolConfig": {
            "tools": [{"toolSpec": {"name": "read"}}, POINT],
            "toolChoice": {"auto": {}},
        },
        "system": [{"text": "Rules"} | MARK],
        "messages": [{"role": "user", "content": [{"text": "Hi"}, POINT]}],
    },
}
PINNED = {
    "anthropic": [
        "d91d0a97d5ad66de tools tool tools[0] None",
        "f9ae1e2f78ebf697 system text system[1] '1h'",
        "b026f33da14ac1a2 messages text messages[0].content None",
        "01c1f86659d36fac messages reasoning messages[1].content[0] None",
        "6e74ae95e19820a7 messages tool_call messages[1].content[1] None",
        "7d0a1a0d5d5e1466 messages tool_result messages[2].content[0] None",
    ],
    "responses": [
        "b949dab8de8ede31 tools tool input[0].tools[0] None",
        "19bc806a626d119d tools tool input[0].tools[0].tools[0] None",
        "869b475706777bb3 system text input[1].content None",
        "b026f33da14ac1a2 messages text input[2].content[0] None",
        "2b62d2b396dcbb52 messages reasoning input[3] None",
        "df3efc04ee4a6e7e messages tool_call input[4] None",
        "f488192855c26eea messages tool_result input[5] None",
    ],
    "chat": [
        "f9ae1e2f78ebf697 system text messages[0].content None",
        "b026f33da14ac1a2 messages text messages[1].content None",
        "2c296014bb9fa2f9 messages reasoning messages[2].reasoning_content None",
        "86b2cd71a7f7f7f9 messages tool_call messages[2].tool_calls[0] None",
        "33379819f22e0895 messages tool_result messages[3] None",
    ],
    "gemini": [
        "d4a8c8d72f9fd80e tools tool tools[0].functionDeclarations[0] None",
        "f9ae1e2f78ebf697 system text systemInstruction.parts[0] None",
        "b026f33da14ac1a2 messages text contents[0].parts[0] None",
        "8efe1dcf231d1602 messages reasoning contents[1].parts[0] None",
        "2829bb3471338ae2 messages tool_call contents[1].parts[0] None",
    ],
    "converse": [
        "49ca6236a4e4ca15 tools tool toolConfig.tools[0] ''",
        "f9ae1e2f78ebf697 system text system[0] None",
        "b026f33da14ac1a2 messages text messages[0].content[0] ''",
    ],
}
PARAMETERS = {
    "anthropic": {"thinking": {"type": "adaptive"}},
    "responses": {"prompt_cache_key": "k", "reasoning": {"effort": "low"}},
    "chat": {},
    "gemini": {"thinkingConfig": {"thinkingLevel": "LOW"}},
    "converse": {},
}


@pytest.mark.parametrize("dialect", BODIES)
def test_blocks_and_parameters_are_pinned(dialect):
    prompt = PromptReader(dialect).read(json.dumps(BODIES[dialect]).encode())
    blocks = [f"{b.digest} {b.section} {b.type} {b.path} {b.marker!r}" for b in prompt.blocks]
    assert blocks == PINNED[dialect]
    assert prompt.parameters == PARAMETERS[dialect]


@pytest.mark.parametrize("dialect", BODIES)
def test_a_reader_with_a_past_reads_the_same_as_a_new_one(dialect):
    reader, body = PromptReader(dialect), json.dumps(BODIES[dialect]).encode()
    for variant in (body, body.replace(b"Hi", b"Ho"), body):
        assert reader.read(variant) == PromptReader(dialect).read(variant)
