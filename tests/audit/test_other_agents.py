import json
import sqlite3
from contextlib import closing

import pytest
import zstandard

from tests.support.transcripts import (
    SONNET,
    audit,
    causes,
    iso,
    kinds,
    lines,
    millis,
    totals,
    write,
)


def roles(path):
    return {line["name"]: line["calls"] for line in audit(path)["by"]["role"]}


def codex(kind, at, **payload):
    return {"timestamp": iso(at), "type": kind, "payload": payload}


def used(prompt, cached, output=10, written=0):
    return {
        "input_tokens": prompt,
        "cached_input_tokens": cached,
        "cache_write_input_tokens": written,
        "output_tokens": output,
        "reasoning_output_tokens": 4,
    }


def token_count(at, total, last=None):
    info = {"total_token_usage": total, "last_token_usage": last}
    return codex("event_msg", at, type="token_count", info=info)


def response(at, name, usage):
    return codex("token_usage_record", at, response_id=name, usage=usage)


OPENING = [
    codex("session_meta", 0, id="parent", cwd="/code"),
    codex("turn_context", 0, model="gpt-5", turn_id="t1", effort="low"),
]
COUNTED = [
    token_count(1, used(9000, 0), used(9000, 0)),
    token_count(2, used(9000, 0), used(9000, 0)),
    codex("event_msg", 2, type="token_count", info=None),
    token_count(3, used(19_000, 8960, 20)),
]


def test_codex_repeats_are_dropped_and_running_totals_subtracted(tmp_path):
    assert totals(write(tmp_path / "r.jsonl", OPENING + COUNTED)) == (2, 10_040, 0, 8960, 20)


@pytest.mark.parametrize("order", [1, -1])
def test_a_codex_call_written_as_both_kinds_of_record_counts_once(tmp_path, order):
    usage = used(11_000, 9984, written=1000)
    both = [response(4, "r3", usage), token_count(4, used(77_000, 1), usage)][::order]
    path = write(tmp_path / "r.jsonl", [*OPENING, *COUNTED, *both, response(5, "r4", usage)])
    assert totals(path) == (4, 10_072, 2000, 28_928, 40)


def test_codex_s_compaction_call_is_counted_and_explains_the_next(tmp_path):
    records = [
        response(1, "r1", used(90_000, 0)),
        response(2, "r2", used(90_500, 89_984)),
        codex("compacted", 2, compaction_response_id="r2"),
        token_count(2, used(0, 0, 0), used(0, 0, 0)),
        response(3, "r3", used(60_000, 5000)),
    ]
    path = write(tmp_path / "r.jsonl", OPENING + records)
    assert kinds(path) == ["cold_start", None, "compaction"]


def test_a_codex_fork_s_restamped_history_stays_with_its_parent(tmp_path):
    write(tmp_path / "z.jsonl", OPENING + COUNTED)
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}
    child = [
        codex("session_meta", 50, id="child", forked_from_id="parent", source=spawn),
        *(record | {"timestamp": iso(50)} for record in OPENING + COUNTED),
        codex("turn_context", 51, model="gpt-5", turn_id="t2"),
        response(52, "r9", used(10_100, 9984)),
    ]
    write(tmp_path / "a.jsonl", child)
    assert roles(tmp_path) == {"main": 2, "subagent": 1}


def test_a_codex_rollout_that_is_also_compressed_and_archived_counts_once(tmp_path):
    packed = tmp_path / "r.jsonl.zst"
    packed.write_bytes(zstandard.compress(lines(OPENING + COUNTED)))
    alone = totals(packed)
    write(tmp_path / "archived_sessions/r.jsonl", OPENING + COUNTED)
    assert totals(tmp_path) == alone == (2, 10_040, 0, 8960, 20)


def test_codex_names_a_changed_tool_and_a_changed_effort(tmp_path):
    def tools(*names):
        return codex(
            "response_item", 0, type="additional_tools", tools=[{"name": n} for n in names]
        )

    records = [
        *(tools("exec"), response(1, "a", used(9000, 0))),
        *(tools("exec", "web"), response(2, "b", used(9100, 0))),
        codex("turn_context", 3, model="gpt-5", effort="high"),
        response(4, "c", used(9200, 0)),
    ]
    found = causes(write(tmp_path / "r.jsonl", OPENING + records))
    assert [cause.evidence for cause in found[1:]] == ["tools: web added", "effort changed"]


def opencode_message(at, read, written, *, total=None, **fields):
    tokens = {"input": 5, "output": 10, "reasoning": 7, "cache": {"read": read, "write": written}}
    model = {"modelID": SONNET, "providerID": "anthropic"}
    message = {"role": "assistant", "time": {"created": millis(at)}, **model, **fields}
    return message | {"tokens": tokens | {"total": total}}


def opencode_database(path):
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("""
        PRAGMA journal_mode = WAL;
        CREATE TABLE session (id, parent_id, directory);
        CREATE TABLE session_v2 (id, parent_id, fork_session_id);
        CREATE TABLE message (id, session_id, time_created, data);
        CREATE TABLE session_message (id, session_id, type, seq, time_created, data);
        INSERT INTO session VALUES ('s', NULL, '/code'), ('child', 's', '/code');
    """)
    return database


def insert(database, session, message, kind=None):
    row = (session, message["time"]["created"], json.dumps(message))
    if kind:
        database.execute(
            "INSERT INTO session_message VALUES (random(), ?1, ?4, 0, ?2, ?3)", (*row, kind)
        )
    else:
        database.execute("INSERT INTO message VALUES (random(), ?, ?, ?)", row)


@pytest.mark.parametrize("agent", ["opencode", "kilo"])
def test_opencode_1_with_a_fork_a_subagent_and_a_compaction(tmp_path, agent):
    folder = tmp_path / "odd #?%20 é"
    folder.mkdir()
    with closing(opencode_database(folder / f"{agent}.db")) as database:
        for session in ("s", "fork"):
            insert(database, session, opencode_message(0, 0, 9000))
        insert(database, "child", opencode_message(1, 0, 4000, total=4015))
        insert(database, "s", opencode_message(2, 0, 0) | {"tokens": {"input": 0}})
        insert(database, "s", opencode_message(3, 9000, 50, summary=True))
        insert(database, "s", opencode_message(4, 0, 7000))
    assert totals(folder) == (4, 20, 20_050, 9000, 61)
    assert roles(folder) == {"main": 3, "subagent": 1}
    assert kinds(folder)[-1] == "compaction"
    assert audit(folder)["by"]["agent"][0]["name"] == agent
    assert [path.name for path in folder.iterdir()] == [f"{agent}.db"]


def test_opencode_s_three_generations_of_store_are_read_together(tmp_path):
    old, middle, new = (opencode_message(at, 9000 * at, 9000) for at in range(3))
    for name, message in (("msg_1", old), ("msg_2", middle)):
        path = tmp_path / f"storage/message/s/{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(message, indent=2))
    with closing(opencode_database(tmp_path / "opencode.db")) as database:
        insert(database, "s", middle)
        for message, kind in ((middle, "assistant"), (new, "compaction")):
            model = {"id": SONNET, "providerID": "anthropic"}
            kept = {"time": message["time"], "tokens": message["tokens"], "model": model}
            insert(database, "s", kept, kind)
    assert totals(tmp_path) == (3, 15, 27_000, 27_000, 51)


def test_a_live_database_is_read_up_to_its_last_commit(tmp_path):
    with closing(opencode_database(tmp_path / "opencode.db")) as database:
        insert(database, "s", opencode_message(0, 0, 9000))
        assert totals(tmp_path)[0] == 1
        insert(database, "s", opencode_message(1, 9000, 10))
        database.execute("BEGIN IMMEDIATE")
        insert(database, "s", opencode_message(2, 9010, 10))
        assert totals(tmp_path) == (2, 10, 9010, 9000, 34)


def gemini(name, at, prompt, cached, output=10):
    tokens = {"input": prompt, "cached": cached, "output": output, "thoughts": 5, "tool": 0}
    message = {"id": name, "timestamp": iso(at), "type": "gemini", "model": "gemini-2.5-pro"}
    return message | {"tokens": tokens}


def test_gemini_keeps_each_message_s_last_version_and_what_was_rewound(tmp_path):
    header = {"sessionId": "g", "projectHash": "h", "kind": "main"}
    first = gemini("a", 0, 20_000, 0)
    records = [
        header,
        {"$set": {"messages": [first]}},
        gemini("b", 1, 21_000, 19_000) | {"tokens": None},
        gemini("b", 1, 21_000, 19_000, output=1),
        gemini("b", 1, 21_000, 19_000),
        {"$rewindTo": "b"},
        gemini("c", 2, 20_500, 0),
    ]
    resumed = write(tmp_path / "app/chats/session-1.jsonl", records)
    resumed.with_suffix(".json").write_text(json.dumps(header | {"messages": [first]}, indent=2))
    child = [header | {"sessionId": "k", "kind": "subagent"}, gemini("d", 3, 100, 0)]
    write(tmp_path / "app/chats/g/k.jsonl", child)
    assert totals(tmp_path) == (4, 42_600, 0, 19_000, 60)
    assert roles(tmp_path) == {"main": 3, "subagent": 1}
    assert kinds(resumed) == ["cold_start", None, "history_edit"]
    assert [line["name"] for line in audit(tmp_path)["by"]["project"]] == ["app"]
    (tmp_path / "app/.project_root").write_text("/code/app")
    resumed.touch()
    assert [line["name"] for line in audit(resumed)["by"]["project"]] == ["/code/app"]


def pi(name, parent, at, read, written, **usage):
    usage |= {"input": 1, "output": 10, "cacheRead": read, "cacheWrite": written}
    message = {"role": "assistant", "provider": "anthropic", "model": SONNET, "usage": usage}
    entry = {"type": "message", "id": name, "parentId": parent, "timestamp": iso(at + 999)}
    return entry | {"message": message | {"timestamp": millis(at)}}


def pi_header(name, at=0):
    return {"type": "session", "version": 3, "id": name, "cwd": "/code", "timestamp": iso(at)}


def test_a_pi_call_follows_its_ancestor_and_a_fork_repeats_nothing(tmp_path):
    entries = [
        pi("a", None, 0, 0, 9000),
        pi("b", "a", 1, 9000, 50_000),
        pi("c", "a", 2, 9000, 30_000),
        {"type": "compaction", "id": "d", "parentId": "c", "tokensBefore": 39_000},
        pi("e", "d", 3, 2000, 25_000),
    ]
    path = write(tmp_path / "1.jsonl", [pi_header("p"), *entries])
    write(tmp_path / "0.jsonl", [pi_header("fork", 9), *entries[:2]])
    assert kinds(path) == ["cold_start", None, None, "compaction"]
    assert [(line["name"], line["calls"]) for line in audit(tmp_path)["by"]["session"]] == [
        ("p", 4)
    ]


def test_omp_s_pruned_results_lifetimes_and_subagents(tmp_path):
    pruned = {"role": "toolResult", "toolName": "read", "prunedAt": millis(5)}
    entries = [
        pi("a", None, 0, 0, 9000, cttl={"ephemeral1h": 9000}),
        {"type": "message", "id": "r", "parentId": "a", "message": pruned},
        pi("b", "r", 1, 9000, 5000),
        pi("c", "b", 6, 9000, 4900),
    ]
    title = {"type": "title", "title": ""}
    path = write(tmp_path / "1.jsonl", [title, pi_header("p"), *entries])
    write(tmp_path / "1/Scout.jsonl", [title, pi_header("k"), pi("a", None, 3, 0, 4000)])
    report = audit(tmp_path)
    assert kinds(path) == ["cold_start", None, "result_pruned"]
    assert roles(tmp_path) == {"main": 3, "subagent": 1}
    assert [line["name"] for line in report["by"]["agent"]] == ["omp"]
    assert report["unused_long_writes"]["tokens"] == 9000


def test_deepseek_harness_in_many_frames_names_the_block_that_changed(tmp_path):
    def event(kind, at, **data):
        return {"type": kind, "time": millis(at), "data": data}

    def answer(at, uncached, read, kind="assistant/message"):
        source = {"provider": "deepseek-official", "model": "deepseek-chat"}
        usage = {"inputTokens": uncached, "cacheReadTokens": read, "outputTokens": 10}
        return event(kind, at, message={"id": str(at), "source": source}, usage=usage)

    events = [
        {"type": "session", "version": 4, "id": "d", "createdAt": millis(0), "cwd": "/code"},
        event("request/header", 0, header={"tools": [{"name": "bash"}]}),
        answer(1, 9000, 0),
        event("request/header", 2, header={"tools": [{"name": "bash", "description": "new"}]}),
        answer(3, 9100, 0),
        answer(4, 100, 9100, "compaction/summary"),
        answer(5, 2000, 5000),
    ]
    path = tmp_path / "session.v4.jsonl.zstd"
    path.write_bytes(b"".join(zstandard.compress(lines([each])) for each in events))
    assert totals(tmp_path) == (4, 20_200, 0, 14_100, 40)
    assert kinds(path) == ["cold_start", "tool_set", None, "compaction"]
    assert causes(path)[1].evidence == "tools: bash changed"


def test_cline_s_input_includes_its_cached_tokens(tmp_path):
    def session(at, **fields):
        metrics = {"inputTokens": 9005, "cacheReadTokens": 8000, "cacheWriteTokens": 1000}
        message = {"id": "m", "role": "assistant", "ts": millis(at), "modelInfo": {"id": SONNET}}
        messages = [{"role": "user"}, message | {"metrics": metrics | {"outputTokens": 10}}]
        return json.dumps({"system_prompt": "x", "messages": messages, **fields}, indent=2)

    (tmp_path / "c.messages.json").write_text(session(0))
    (tmp_path / "agent_1.messages.json").write_text(session(1, origin={"parentThreadId": "c"}))
    assert totals(tmp_path) == (2, 10, 2000, 16_000, 20)
    assert roles(tmp_path) == {"main": 1, "subagent": 1}


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("claude-code", (878, 60_832, 2_465_217, 36_970_931, 181_363)),
        ("codex", (19, 133_698, 0, 136_832, 12_551)),
        ("gemini", (6, 153_635, 0, 48_951, 4293)),
        ("pi", (910, 4738, 5_981_552, 97_923_144, 271_051)),
    ],
)
def test_totals_of_real_sessions_equal_an_independent_count(public_data, folder, expected):
    assert totals(public_data / "transcripts" / folder) == expected


def test_real_sessions_cost_what_ccusage_says(public_data):
    assert round(audit(public_data / "transcripts/claude-code")["dollars"], 2) == 33.42


@pytest.mark.parametrize(("tier", "multiple"), [("priority", 2), ("flex", 0.5), ("new", None)])
def test_a_codex_tier_has_its_own_price_or_none(tmp_path, tier, multiple):
    def dollars(tier):
        usage = {"input_tokens": 9000, "cached_input_tokens": 0, "output_tokens": 10}
        payloads = [
            (
                "event_msg",
                {"type": "thread_settings_applied", "thread_settings": {"service_tier": tier}},
            ),
            ("turn_context", {"model": "gpt-5"}),
            ("token_usage_record", {"usage": usage}),
        ]
        records = [{"type": k, "timestamp": iso(200 * 86_400), "payload": p} for k, p in payloads]
        return audit(write(tmp_path / f"{tier}.jsonl", records))["dollars"]

    assert dollars(tier) == (multiple and pytest.approx(multiple * dollars("default")))


def test_a_hosted_model_s_name_on_one_s_own_server_is_unpriced(tmp_path):
    message = {"role": "assistant", "provider": "lmstudio", "model": SONNET, "usage": {"input": 9}}
    record = {"type": "message", "timestamp": iso(0), "message": message}
    assert audit(write(tmp_path / "s.jsonl", [record]))["dollars"] is None
