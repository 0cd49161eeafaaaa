"""One short session, as each agent stores it."""

import json
import lzma

from tests.support.transcripts import SONNET, claude, counts, iso, lines, millis

FILE = [f"def handler_{n}(request): return {n}" for n in range(40)]
TEXT = "\n".join(FILE)
PROMPTS = (1_000, 2_000, 3_000)


def claude_reply(key, at, parent, prompt, *blocks, model=SONNET, **fields):
    """A record for each block. The last one's uuid is `key`."""
    uuids = [*(f"{key}-{n}" for n in range(len(blocks) - 1)), key]
    for block, uuid, before in zip(blocks, uuids, [parent, *uuids], strict=False):
        message = {"id": key, "model": model, "content": [block], "usage": counts(0, prompt)}
        yield claude("assistant", at, uuid=uuid, parentUuid=before, message=message, **fields)


def claude_user(uuid, at, parent, content, **fields):
    message = {"role": "user", "content": content}
    return claude("user", at, uuid=uuid, parentUuid=parent, message=message, **fields)


def says(text):
    return {"type": "text", "text": text}


def uses(key, name, **arguments):
    return {"type": "tool_use", "id": key, "name": name, "input": arguments}


def returns(key, text):
    return [{"type": "tool_result", "tool_use_id": key, "content": text}]


def claude_session(model=SONNET, text=TEXT, session="s1"):
    shown = "\n".join(f"{n:6}→{line}" for n, line in enumerate(text.split("\n"), 1))
    reminder = "\n\n<system-reminder>\nBe careful.\n</system-reminder>\n"
    read = uses("t1", "Read", file_path="/code/app/a.py")
    shell = uses("t2", "Bash", command="cat a.py")
    records = [
        claude_user("u1", 0, None, "Look."),
        *claude_reply("a1", 4, "u1", PROMPTS[0], says("Reading."), read, model=model),
        claude_user("u2", 10, "a1", returns("t1", shown + reminder)),
        *claude_reply("a2", 14, "u2", PROMPTS[1], shell, model=model),
        claude_user("u3", 20, "a2", returns("t2", text)),
        *claude_reply("a3", 24, "u3", PROMPTS[2], says("Done."), model=model),
    ]
    for record in records:
        record["sessionId"] = session
        if record["type"] == "assistant":
            record["message"]["id"] += session
    return records


def pi_entry(key, at, parent, role, content, **fields):
    message = {"role": role, "content": content, "timestamp": millis(at), **fields}
    return {"type": "message", "id": key, "parentId": parent, "message": message}


def pi_reply(key, at, parent, prompt, *content):
    billed = {"model": SONNET, "usage": {"cacheWrite": prompt, "output": 10 if prompt else 0}}
    return pi_entry(key, at, parent, "assistant", list(content), provider="anthropic", **billed)


def pi_session():
    read = {"type": "toolCall", "id": "t1", "name": "read", "arguments": {"path": "/code/app/a.py"}}
    shell = {"type": "toolCall", "id": "t2", "name": "bash", "arguments": {"command": "cat a.py"}}
    return [
        {"type": "session", "id": "s1", "cwd": "/code/app", "timestamp": iso(0)},
        pi_entry("u1", 0, None, "user", "Look."),
        pi_reply("a1", 0, "u1", PROMPTS[0], says("Reading."), read),
        pi_entry("u2", 10, "a1", "toolResult", [says(TEXT)], toolCallId="t1"),
        pi_reply("a2", 10, "u2", PROMPTS[1], shell),
        pi_entry("u3", 20, "a2", "toolResult", [says(TEXT)], toolCallId="t2"),
        pi_reply("a3", 20, "u3", PROMPTS[2], says("Done.")),
    ]


def codex(at, record, **payload):
    return {"timestamp": iso(at), "type": record, "payload": payload}


def codex_message(at, role, text):
    return codex(at, "response_item", type="message", role=role, content=[says(text)])


def codex_count(at, prompt):
    usage = {"input_tokens": prompt, "output_tokens": 10, "reasoning_output_tokens": 0}
    info = {"total_token_usage": usage, "last_token_usage": usage}
    return codex(at, "event_msg", type="token_count", info=info)


def codex_session(counted="after the reply"):
    def call(at, key, name, **arguments):
        named = {"call_id": key, "name": name, "arguments": json.dumps(arguments)}
        return codex(at, "response_item", type="function_call", **named)

    def output(at, key, text):
        return [codex(at, "response_item", type="function_call_output", call_id=key, output=text)]

    def step(at, prompt, reply, results):
        return {
            "before the reply": [codex_count(at, prompt), *reply, *results],
            "after the reply": [*reply, codex_count(at, prompt), *results],
            "after the results": [*reply, *results, codex_count(at + 6, prompt)],
        }[counted]

    header = "Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n"
    read = call(4, "t1", "read_file", file_path="/code/app/a.py")
    shell = call(14, "t2", "shell", command=["bash", "-lc", "cat a.py"])
    return [
        codex(0, "session_meta", id="s1", cwd="/code/app"),
        codex(0, "turn_context", model=SONNET),
        codex_message(0, "developer", "You are an agent."),
        codex_message(0, "user", "Look."),
        *step(
            4, PROMPTS[0], [codex_message(4, "assistant", "Reading."), read], output(10, "t1", TEXT)
        ),
        *step(14, PROMPTS[1], [shell], output(20, "t2", header + TEXT)),
        *step(24, PROMPTS[2], [codex_message(24, "assistant", "Done.")], []),
    ]


def write_neutral(path):
    def reply(at, prompt, text=""):
        usage = {"cache_write": prompt, "output": 10}
        return {"type": "assistant", "t": at, "model": SONNET, "text": text, "usage": usage}

    events = [
        {"type": "session"},
        {"type": "user", "t": 0, "text": "Look."},
        reply(4, PROMPTS[0], "Reading."),
        {"type": "tool_call", "id": 1, "tool": "read", "args": {"path": "/code/app/a.py"}},
        {"type": "tool_result", "t": 10, "id": 1, "text": TEXT},
        reply(14, PROMPTS[1]),
        {"type": "tool_call", "id": 2, "tool": "shell", "args": {"command": "cat a.py"}},
        {"type": "tool_result", "t": 20, "id": 2, "text": TEXT},
        reply(24, PROMPTS[2], "Done."),
    ]
    path.write_bytes(lzma.compress(lines(events)))
    return path
