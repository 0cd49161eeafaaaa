"""What fills the context, and what can be inferred of rewrites that no store explains."""

import json
import random
import sqlite3

import pytest
from pytest import approx

from tests.support.transcripts import SONNET, audit, claude, iso, millis, prompt, reply, run, write
from warmline.profiler.transcripts.content import Additions

READ, WRITE = 0.3e-6, 3.75e-6
FILE = {"file_path": "/code/app/secret_plan.py"}


class Session:
    """A Claude Code session in which a token is three characters."""

    def __init__(self, name="s1"):
        self.name, self.records, self.at, self.held, self.new = name, [], 0, 0, 10_000

    def step(self, *tools, read=None, output=50, blocks=(), **fields):
        """Each tool is a name, its arguments and the tokens of its result."""
        self.at += 10
        key, read = f"{self.name}-{self.at}", self.held if read is None else read
        calls = [
            {"type": "tool_use", "id": f"{key}-{n}", "name": name, "input": arguments}
            for n, (name, arguments, _) in enumerate(tools)
        ]
        message = {"content": [*blocks, *calls] or [{"type": "text", "text": "x" * 3 * output}]}
        self.held += self.new
        fields |= {"message": message, "output": output, "sessionId": self.name}
        self.records.append(reply(key, self.at, read, self.held - read, **fields))
        for call, (_, _, tokens) in zip(calls, tools, strict=True):
            block = {"type": "tool_result", "tool_use_id": call["id"], "content": "x" * 3 * tokens}
            self.records.append(claude("user", self.at, message={"content": [block]}))
        self.new = output + sum(tokens for _, _, tokens in tools)
        return self

    def save(self, folder):
        return write(folder / f"{self.name}.jsonl", self.records)


def test_content_pays_for_its_write_and_for_every_later_read_and_rewrite(tmp_path):
    session = Session().step(("Read", FILE, 8000)).step().step().step(read=0)
    content = audit(session.save(tmp_path))["content"]
    assert content["file_reads"] == {"tokens": 24_000, "dollars": approx(8000 * (2 * WRITE + READ))}
    assert content["head"] == {"tokens": 40_000, "dollars": approx(20_000 * (WRITE + READ))}


def test_results_of_one_step_are_told_apart_and_the_dearest_named(tmp_path):
    tools = [
        ("Read", FILE, 6000),
        ("Bash", {"command": "cd /x && TOKEN=hunter2 go test ./secret/..."}, 3000),
        ("mcp__jira__search", {"query": "secret"}, 2000),
        ("Grep", {"pattern": "secret"}, 1000),
    ]
    path = Session().step(*tools, output=300).step().save(tmp_path)
    report = audit(path)
    tokens = [
        report["content"][kind]["tokens"]
        for kind in ("file_reads", "commands", "mcp:jira", "search")
    ]
    assert tokens == approx([6000, 3000, 2000, 1000], abs=5)
    names = {
        group: [each["name"] for each in found]
        for group, found in report["dearest_content"].items()
    }
    assert names == {"files": ["file 1 (.py)"], "commands": ["go test"], "servers": ["jira"]}
    shown = run("audit", path, "--by", "content", "--html", tmp_path / "a.html").stdout
    assert "warmline simulate" in " ".join(shown.split())
    everything = shown + json.dumps(report) + (tmp_path / "a.html").read_text()
    assert "secret" not in everything and "hunter2" not in everything
    assert FILE["file_path"] in run("audit", path, "--by", "content", "--with-paths").stdout


def test_hidden_reasoning_is_the_output_that_is_not_visible(tmp_path):
    blocks = [{"type": "thinking", "thinking": ""}, {"type": "text", "text": "x" * 300}]
    content = audit(Session().step(output=2100, blocks=blocks).step().save(tmp_path))["content"]
    assert content["reasoning"]["tokens"] == approx(2000, abs=10)


def test_a_compaction_ends_the_cost_of_what_came_before(tmp_path):
    session = Session().step(("Read", FILE, 30_000)).step()
    session.records.append(claude("system", 25, subtype="compact_boundary"))
    session.held, session.new = 10_000, 2000
    content = audit(session.step().step().save(tmp_path))["content"]
    assert (content["file_reads"]["tokens"], content["summaries"]["tokens"]) == (30_000, 4000)


@pytest.mark.parametrize("seed", range(5))
def test_the_parts_add_up_to_the_bill_under_any_filter(tmp_path, seed):
    pick, session = random.Random(seed), Session()
    for _ in range(60):
        session.at += pick.choice([0, 0, 400, 30_000])
        session.held -= pick.choice([0, 0, 0, session.held // 3])
        names = pick.sample(["Read", "Edit", "Bash", "mcp__a__b", "Task"], pick.randrange(3))
        tools = [(name, FILE, pick.randrange(3000)) for name in names]
        model = pick.choice([SONNET] * 9 + ["house-7b"])
        session.step(
            *tools, read=pick.choice([None, None, 0]), output=pick.randrange(900), model=model
        )
    path = session.save(tmp_path)
    for filters in ([], ["--since", "2026-06-02"], ["--model", "sonnet"]):
        report = audit(path, *filters)
        shares = report["content"].values()
        assert "not_recorded" not in report["content"]
        assert sum(each["dollars"] or 0 for each in shares) == approx(report["dollars"])
        assert sum(each["tokens"] for each in shares) == sum(list(report["totals"].values())[1:])
        assert min(min(each["tokens"], each["dollars"] or 0) for each in shares) >= 0


@pytest.mark.parametrize(
    ("tool", "arguments", "label"),
    [
        ("Bash", {"command": "sed -n 1,80p src/a.go | head"}, ("file_reads", "src/a.go")),
        ("shell", {"command": ["bash", "-lc", "rg -n thing"]}, ("search", "")),
        ("exec_command", {"cmd": "git -C /x diff HEAD~1"}, ("commands", "git diff")),
        ("Bash", {"command": "cat > a.py <<EOF"}, ("edits", "")),
        ("Bash", {"command": "./acme/deploy.sh prod"}, ("commands", "(a script)")),
        ("Bash", {"command": ".venv/bin/pytest -k name"}, ("commands", "pytest")),
        ("Bash", {"command": "KEY=$(print secret) run"}, ("commands", "")),
        ("exec", 'text(await tools.exec_command({cmd: "cat a.txt"}))', ("file_reads", "a.txt")),
        ("use", {"name": "docs__search"}, ("mcp:docs", "")),
        ("Bash", {"command": 7}, ("commands", "")),
    ],
)
def test_a_call_is_classed_by_what_it_does(tool, arguments, label):
    additions = Additions()
    additions.call("id", tool, arguments if isinstance(arguments, str) else json.dumps(arguments))
    assert additions.unanswered == {"id": label}


TEXT = "x" * 15_000
PROMPTS = (10_000, 15_050, 15_100)


def codex(folder, counts_first):
    def item(**payload):
        return {"type": "response_item", "timestamp": iso(1), "payload": payload}

    def count(number):
        usage = {"input_tokens": PROMPTS[number], "cached_input_tokens": 0, "output_tokens": 50}
        info = {"last_token_usage": usage, "total_token_usage": usage}
        return {
            "type": "event_msg",
            "timestamp": iso(number),
            "payload": {"type": "token_count", "info": info},
        }

    call = item(
        type="function_call", name="shell", call_id="c", arguments='{"command": "cat a.py"}'
    )
    output = item(type="function_call_output", call_id="c", output=TEXT)
    said = item(type="message", role="assistant", content=[{"text": "x" * 150}])
    early = [count(0), call, output, count(1), said, count(2)]
    write(
        folder / "s.jsonl",
        early if counts_first else [call, output, count(0), said, count(1), said, count(2)],
    )


def pi(folder):
    def answer(number, *content):
        usage = {"input": PROMPTS[number], "output": 50}
        return {
            "role": "assistant",
            "model": SONNET,
            "timestamp": millis(number),
            "usage": usage,
            "content": content,
        }

    call = {"type": "toolCall", "id": "c", "name": "read", "arguments": {"path": "a.py"}}
    output = {"role": "toolResult", "toolCallId": "c", "content": [{"type": "text", "text": TEXT}]}
    messages = [answer(0, call), output, answer(1), answer(2)]
    write(folder / "s.jsonl", [{"type": "message", "message": each} for each in messages])


def gemini_document(folder):
    messages = [
        {
            "id": str(n),
            "type": "gemini",
            "timestamp": iso(n),
            "tokens": {"input": size, "output": 50},
        }
        for n, size in enumerate(PROMPTS)
    ]
    messages[0]["toolCalls"] = [{"name": "read_file", "args": {"path": "a.py"}, "result": TEXT}]
    document = {"sessionId": "g", "projectHash": "h", "messages": messages}
    (folder / "full.jsonl").write_text(json.dumps(document, indent=2))


def opencode(folder):
    database = sqlite3.connect(folder / "opencode.db")
    database.execute("CREATE TABLE message (id, session_id, time_created, data)")
    database.execute("CREATE TABLE part (id, message_id, data)")
    for n, size in enumerate(PROMPTS):
        data = json.dumps({"role": "assistant", "tokens": {"input": size, "output": 50}})
        database.execute("INSERT INTO message VALUES (?, 's', ?, ?)", (n, millis(n), data))
    part = {
        "type": "tool",
        "tool": "read",
        "state": {"input": {"filePath": "a.py"}, "output": TEXT},
    }
    database.execute("INSERT INTO part VALUES (1, 0, ?)", (json.dumps(part),))
    database.commit()
    database.close()


def opencode_2(folder):
    state = {"input": {"path": "a.py"}, "content": [{"type": "text", "text": TEXT}]}
    contents = [[{"type": "tool", "name": "read", "state": state}], "damaged", []]
    database = sqlite3.connect(folder / "opencode.db")
    database.execute("CREATE TABLE session_message (session_id, type, time_created, data)")
    for n, (size, content) in enumerate(zip(PROMPTS, contents, strict=True)):
        data = json.dumps({"tokens": {"input": size, "output": 50}, "content": content})
        database.execute(
            "INSERT INTO session_message VALUES ('s', 'assistant', ?, ?)", (millis(n), data)
        )
    database.commit()
    database.close()


def deepseek_harness(folder):
    def event(kind, at, **data):
        return {"type": kind, "time": millis(at), "data": data}

    answers = [
        event("assistant/message", n, usage={"inputTokens": size, "outputTokens": 50})
        for n, size in enumerate(PROMPTS)
    ]
    call = event("tool/call", 0, callId="c", name="read", arguments='{"path": "a.py"}')
    output = event("tool/result", 0, message={"toolCallId": "c", "content": TEXT})
    header = {"type": "session", "createdAt": millis(0)}
    write(folder / "s.jsonl", [header, answers[0], call, output, *answers[1:]])


@pytest.mark.parametrize(
    "store",
    [
        lambda f: codex(f, True),
        lambda f: codex(f, False),
        pi,
        gemini_document,
        opencode,
        opencode_2,
        deepseek_harness,
    ],
)
def test_each_store_shows_the_file_that_was_read(tmp_path, store):
    store(tmp_path)
    report = audit(tmp_path, "--with-paths")
    assert report["content"]["file_reads"]["tokens"] == approx(10_000, rel=0.01)
    assert report["dearest_content"]["files"][0]["name"] == "a.py"


def test_an_unexplained_break_is_placed_by_its_read_count(tmp_path):
    session = (
        Session().step(("Read", FILE, 5000)).step(("Read", FILE, 5000)).step(("Read", FILE, 5000))
    )
    report = audit(session.step().step(read=16_000).step(read=9000).save(tmp_path))
    assert [each["where"] for each in report["dearest"]] == ["in the head", "after step 2"]
    found = report["unexplained"]
    assert (found["in_head"]["events"], found["in_history"]["events"], found["basis"]) == (
        1,
        1,
        "inferred",
    )
    assert report["causes"]["unexplained"]["events"] == 2


def load_skill(session):
    session.step(("Skill", {}, 10))


def slash_prompt(session):
    command = "<command-message>ship</command-message><command-name>/ship</command-name>"
    session.records += [prompt(session.at, command), prompt(session.at, "Steps", isMeta=True)]


def resume(session):
    hook = {"type": "hook_success", "hookName": "SessionStart:resume"}
    session.records.append(claude("attachment", session.at, attachment=hook))


def change_mode(session):
    session.records += [prompt(session.at, permissionMode=mode) for mode in ("default", "plan")]


@pytest.mark.parametrize(
    ("happen", "precursor"),
    [(load_skill, "skill"), (slash_prompt, "skill"), (resume, "resume"), (change_mode, "mode")],
)
@pytest.mark.parametrize("is_the_cause", [True, False])
def test_a_precursor_is_reported_only_if_rewrites_follow_it_far_more_often(
    tmp_path, happen, precursor, is_the_cause
):
    session = Session().step()
    for number in range(120):
        if number % 10 == 0:
            happen(session)
        breaks = number % 10 == 0 if is_the_cause else number % 3 == 0
        session.step(read=0 if breaks else None)
    path = session.save(tmp_path)
    after = audit(path)["unexplained"]["after"]
    expected = [(precursor, 12, 12)] if is_the_cause else []
    assert [(each["precursor"], each["events"], each["steps"]) for each in after] == expected
    assert ("12 of 12 steps" in run("audit", path, "--by", "unexplained").stdout) == is_the_cause
