import json

import pytest

from tests.support.transcripts import (
    SONNET,
    audit,
    causes,
    claude,
    counts,
    kinds,
    prompt,
    reply,
    result,
    totals,
    write,
)
from warmline.profiler.audit.calls import explain_paths

FIRST = reply("a", 0, 0, 20_000)
SECOND = reply("b", 10, 20_000, 500)
MISS = reply("b", 10, 0, 20_500)


def test_a_call_is_counted_once_with_its_largest_output_and_earliest_time(tmp_path):
    early = reply("a", 0, 0, 20_000, output=2, message={"stop_reason": None})
    write(tmp_path / "s.jsonl", [early, result(1), reply("a", 5, 0, 20_000, output=300), early])
    (call,) = (each.finding.call for each in explain_paths([tmp_path]))
    assert (call.usage.output, call.at % 60, call.partial) == (300, 0, False)


def test_output_without_a_stop_reason_is_called_a_lower_bound(tmp_path):
    write(tmp_path / "s.jsonl", [reply("a", 0, 0, 20_000, message={"stop_reason": None})])
    assert "lower bound" in " ".join(audit(tmp_path)["caveats"])


def test_a_fork_pays_only_for_its_own_calls_and_does_not_start_cold(tmp_path):
    write(tmp_path / "z.jsonl", [FIRST, SECOND])
    forked = [each | {"sessionId": "s2"} for each in (FIRST, SECOND, reply("c", 20, 20_500, 9))]
    write(tmp_path / "a.jsonl", forked)
    report = audit(tmp_path)
    assert {line["name"]: line["calls"] for line in report["by"]["session"]} == {"s1": 2, "s2": 1}
    assert report["causes"]["cold_start"]["events"] == 1
    assert report["skipped"] == {"copied from another session": 2}


def test_a_side_question_s_replay_stays_with_the_main_thread(tmp_path):
    write(tmp_path / "s1.jsonl", [FIRST, SECOND])
    replay = FIRST | {"isSidechain": True, "agentId": "aside_question-1", "requestId": "other"}
    write(tmp_path / "s1/subagents/agent-aside_question-1.jsonl", [replay])
    assert [(line["name"], line["calls"]) for line in audit(tmp_path)["by"]["role"]] == [
        ("main", 2)
    ]


@pytest.mark.parametrize("has_own_file", [False, True])
def test_nested_subagent_calls_are_counted_once_outside_the_main_thread(tmp_path, has_own_file):
    nested = reply("n", 5, 0, 5000, output=1)
    data = {"type": "agent_progress", "agentId": "x", "message": nested}
    write(tmp_path / "s1.jsonl", [FIRST, claude("progress", 5, data=data), SECOND])
    if has_own_file:
        own = reply("n", 5, 0, 5000, output=70, isSidechain=True, agentId="x")
        path = write(tmp_path / "s1/subagents/workflows/w/agent-x.jsonl", [own])
        path.with_suffix(".meta.json").write_text(json.dumps({"agentType": "Explore"}))
    report = audit(tmp_path)
    assert totals(tmp_path) == (3, 0, 25_500, 20_000, 90 if has_own_file else 21)
    assert list(report["causes"]) == ["cold_start"]
    role = "subagent:Explore" if has_own_file else "subagent"
    assert {line["name"] for line in report["by"]["role"]} == {"main", role}


def test_parallel_subagents_of_version_1_are_told_apart_by_their_ancestors(tmp_path):
    def side(record, uuid, parent):
        return record | {"isSidechain": True, "uuid": uuid, "parentUuid": parent}

    records = [
        side(prompt(0), "x0", None),
        side(prompt(0), "y0", None),
        side(reply("x", 1, 0, 9000), "x1", "x0"),
        side(reply("y", 2, 0, 30_000), "y1", "y0"),
        side(result(3), "x2", "x1"),
        side(result(3), "y2", "y1"),
        side(reply("y+", 4, 30_000, 50), "y3", "y2"),
        side(reply("x+", 5, 9000, 50), "x3", "x2"),
    ]
    assert kinds(write(tmp_path / "s.jsonl", records)) == ["cold_start", "cold_start", None, None]


def test_synthetic_and_empty_calls_are_skipped_before_pairing(tmp_path):
    errors = [reply("e", 3, 0, 0, model="<synthetic>"), reply("f", 4, 0, 0)]
    path = write(tmp_path / "s.jsonl", [FIRST, *errors, SECOND])
    assert kinds(path) == ["cold_start", None]
    assert audit(path)["skipped"] == {"nothing billed": 2}


def test_an_advisor_is_added_and_its_turn_does_not_double_the_context(tmp_path):
    advisor = counts(0, 0, 2000, 21_000) | {"type": "advisor_message", "model": "claude-opus-4-7"}
    first, last = (counts(n, 500) | {"type": "message"} for n in (20_000, 20_500))
    usage = counts(40_500, 1000, 20) | {"iterations": [first, advisor, last]}
    turn = reply("b", 10, 0, 0, message={"usage": usage})
    path = write(tmp_path / "s.jsonl", [FIRST, turn, turn, reply("c", 20, 21_000, 9000)])
    assert totals(path) == (4, 21_000, 30_000, 61_500, 2040)
    assert kinds(path) == ["cold_start", None, None, None]


def test_a_fallback_s_failed_attempt_adds_nothing(tmp_path):
    attempts = [counts(0, 900) | {"type": kind} for kind in ("message", "fallback_message")]
    turn = reply("a", 0, 0, 0, message={"usage": counts(0, 900) | {"iterations": attempts}})
    assert totals(write(tmp_path / "s.jsonl", [turn])) == (1, 0, 900, 0, 10)


def test_the_compaction_call_is_read_from_its_own_file(tmp_path):
    def model_call(at, **attachment):
        attachment |= {"type": "model_call", "source": "compact"}
        side = {"isSidechain": True, "agentId": "model-calls", "uuid": str(at)}
        return claude("attachment", at, attachment=attachment, **side)

    boundary = claude("system", 9, subtype="compact_boundary", compactMetadata={"trigger": "auto"})
    write(tmp_path / "s1.jsonl", [FIRST, boundary, reply("b", 10, 12_000, 3000)])
    summary = [
        model_call(5, sent={"model": SONNET}),
        model_call(6, came={"usage": counts(20_000, 7)}),
    ]
    write(tmp_path / "s1/subagents/model-calls/calls.jsonl.record", summary)
    assert totals(tmp_path) == (3, 0, 23_007, 32_000, 30)
    assert kinds(tmp_path) == ["cold_start", "compaction", None]


def test_cleared_tool_results_explain_a_miss(tmp_path):
    cleared = claude("system", 5, subtype="microcompact_boundary")
    assert kinds(write(tmp_path / "s.jsonl", [FIRST, cleared, MISS]))[1] == "result_pruned"


@pytest.mark.parametrize(
    ("reason", "kind", "basis"),
    [
        ("tools_changed", "tool_set", "provider"),
        ("system_changed", "system_text", "provider"),
        ("previous_message_not_found", "unexplained", "unexplained"),
    ],
)
def test_the_provider_s_diagnosis_is_used_even_from_a_later_line(tmp_path, reason, kind, basis):
    later = reply(
        "b", 11, 0, 20_500, message={"diagnostics": {"cache_miss_reason": {"type": reason}}}
    )
    cause = causes(write(tmp_path / "s.jsonl", [FIRST, MISS, later]))[1]
    assert (cause.kind, cause.basis) == (kind, basis)


def logged_request(name, *, tools=("Bash", "Read"), system="Be brief.", effort="low", **fields):
    shape = {"system": [{"text": "Hi."}, {"text": system}], "tools": [{"name": n} for n in tools]}
    params = {"output_config": {"effort": effort}}
    return [
        claude("api-request-shape", 0, shapeHash=name, shape=shape),
        claude("api-request", 0, id=name, shapeHash=name, params=params, **fields),
    ]


@pytest.mark.parametrize(
    ("change", "kind", "evidence"),
    [
        ({"tools": ("Bash", "Web")}, "tool_set", "tools: Read removed, Web added"),
        ({"tools": ("Read", "Bash")}, "tool_order", "the same tools in another order"),
        ({"system": "Be long."}, "system_text", "system[1] changed"),
        ({"effort": "high"}, "parameter", "output_config changed"),
        ({"keep": 1}, "history_edit", "messages[1] of 2 changed"),
        ({}, "unexplained", "idle only 10s; no change is recorded"),
    ],
)
def test_the_request_log_names_the_block_that_changed(tmp_path, change, kind, evidence):
    records = [
        *logged_request("r1", keep=0, tail=["m0", "m1"]),
        FIRST | {"requestRef": "r1"},
        *logged_request("r2", **{"base": "r1", "keep": 2, "tail": ["m2"]} | change),
        MISS | {"requestRef": "r2"},
    ]
    cause = causes(write(tmp_path / "s.jsonl", records))[1]
    assert (cause.kind, cause.evidence) == (kind, evidence)


def test_a_prompt_snapshot_names_the_block_that_changed(tmp_path):
    def snapshot(text):
        return claude(
            "attachment", 0, attachment={"type": "prompt_snapshot", "systemPrompt": [text]}
        )

    path = write(tmp_path / "s.jsonl", [snapshot("Monday"), FIRST, snapshot("Tuesday"), MISS])
    assert causes(path)[1].evidence == "system[0] changed"


@pytest.mark.parametrize("request_ids", [True, False])
def test_a_relay_that_gives_every_reply_one_id_hides_no_call(tmp_path, request_ids):
    def session(name, size):
        for n in range(3):
            ids = {"sessionId": name, "requestId": f"{name}{n}" if request_ids else None}
            yield from [reply("same", n, n * size, size, **ids)] * 2
            yield result(n)

    write(tmp_path / "a.jsonl", session("a", 5000))
    write(tmp_path / "fork.jsonl", session("a", 5000))
    write(tmp_path / "b.jsonl", session("b", 7000))
    assert totals(tmp_path)[:3] == (6, 0, 36_000)
