"""Usage as gateways and vendors export it. Every export here holds the same four calls."""

import base64
import csv
import gzip
import json
import random

import pytest
from pytest import approx

from tests.support.transcripts import START, audit, iso, reply, run, totals, write
from warmline.errors import InputError
from warmline.profiler.transcripts import source
from warmline.profiler.transcripts.exports import files, table

MODEL = "claude-sonnet-4-5-20250929"
# Seconds, read, written and output. Each has 5 uncached tokens too. The third finds a cold cache.
CALLS = [
    (0, 0, 30_000, 100),
    (20, 30_000, 1000, 200),
    (1000, 0, 32_000, 50),
    (1030, 32_000, 500, 150),
]
TOTALS = (4, 20, 63_500, 62_000, 500)
BILL = (20 * 3 + 63_500 * 3.75 + 62_000 * 0.3 + 500 * 15) / 1e6
WASTE = 31_000 * (3.75 - 0.3) / 1e6
DAY = "2026-06-01"


def cost(read, written, output):
    return (5 * 3 + written * 3.75 + read * 0.3 + output * 15) / 1e6


def litellm(at, read, written, output):
    usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {
        "request_id": f"chatcmpl-{at}",
        "startTime": iso(at),
        "model": MODEL,
        "spend": cost(read, written, output),
        "prompt_tokens": 5 + read + written,
        "completion_tokens": output,
        "metadata": {"usage_object": usage, "user_api_key_alias": "ci"},
        "user": "ana",
        "team_id": "payments",
        "session_id": "s1",
    }


def telemetry(at, read, written, output):
    return {
        "event.name": "api_request",
        "event.timestamp": iso(at),
        "session.id": "s1",
        "user.email": "ana",
        "model": MODEL,
        "input_tokens": 5,
        "cache_read_tokens": read,
        "cache_creation_tokens": written,
        "output_tokens": output,
        "cost_usd": cost(read, written, output),
    }


def attributes(values):
    return [{"key": key, "value": {"stringValue": str(value)}} for key, value in values.items()]


def otlp_logs(*call):
    other = {"event.name": "tool_result", "session.id": "s1"}
    records = [{"attributes": attributes(each)} for each in (other, telemetry(*call))]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def otlp_spans(at, read, written, output):
    usage = {
        "gen_ai.request.model": MODEL,
        "gen_ai.conversation.id": "s1",
        "gen_ai.usage.input_tokens": 5 + read + written,
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_creation.input_tokens": written,
        "gen_ai.usage.output_tokens": output,
    }
    spans = [
        {
            "spanId": f"{operation}{at}",
            "startTimeUnixNano": str(int(START + at) * 10**9),
            "attributes": attributes(usage | {"gen_ai.operation.name": operation}),
        }
        for operation in ("invoke_agent", "chat")
    ]
    resource = {"attributes": attributes({"user.id": "ana"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def langfuse(at, read, written, output):
    usage = {"input": 5, "output": output - 10, "output_reasoning": 10}
    cached = {"input_cache_read": read, "input_cache_creation": written}
    return {
        "id": f"o{at}",
        "traceId": "t",
        "type": "GENERATION",
        "startTime": iso(at),
        "model": MODEL,
        "output": "The answer",
        "usageDetails": usage | {name: count for name, count in cached.items() if count},
        "userId": "ana",
        "sessionId": "s1",
    }


def langfuse_by_lifetime(at, read, written, output):
    usage = {"input": 5, "output": output, "cache_read_input_tokens": read}
    usage |= {"input_cache_creation_5m": written, "input_cache_creation_1h": 0}
    return langfuse(at, read, written, output) | {"usageDetails": usage}


def langfuse_from_langchain(at, read, written, output):
    usage = {"input": 5, "output": output, "input_cache_read": read, "input_cache_creation": 0}
    usage |= {"input_ephemeral_5m_input_tokens": written}
    limits = {"modelParameters": {"max_tokens": 4096}}
    return langfuse(at, read, written, output) | {"usageDetails": usage} | limits


def litellm_payload(at, read, written, output):
    row = litellm(at, read, written, output)
    names = {"request_id": "id", "spend": "response_cost", "session_id": "trace_id"}
    row["metadata"]["user_api_key_user_id"] = row.pop("user")
    row |= {"call_type": "acompletion", "startTime": START + at}
    return {names.get(name, name): cell for name, cell in row.items()}


def helicone(at, read, written, output, *, inclusive=False):
    return {
        "request_id": f"h{at}",
        "request_created_at": iso(at),
        "model": MODEL,
        "prompt_tokens": 5 + inclusive * (read + written),
        "prompt_cache_read_tokens": read,
        "prompt_cache_write_tokens": written,
        "completion_tokens": output,
        "total_tokens": 5 + read + written + output,
        "request_user_id": "ana",
        "properties": {"Helicone-Session-Id": "s1"},
    }


def helicone_inclusive(*call):
    return helicone(*call, inclusive=True)


def bedrock(at, read, written, output):
    cached = {"cacheReadInputTokenCount": read, "cacheWriteInputTokenCount": written}
    return {
        "timestamp": iso(at),
        "requestId": f"b{at}",
        "modelId": f"us.anthropic.{MODEL}-v1:0",
        "identity": {"arn": "arn:aws:sts::1:assumed-role/dev/ana"},
        "requestMetadata": {"session": "s1"},
        "input": {"inputTokenCount": 5} | cached,
        "output": {"outputTokenCount": output},
    }


def logs_insights(*call):
    record = bedrock(*call)
    record["output"]["outputBodyJson"] = {"total_tokens": 7}
    return {"@timestamp": record["timestamp"], "@message": record}


def sdk_log(at, read, written, output):
    cached = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    usage = {"input_tokens": 5, "output_tokens": output} | cached
    return {"timestamp": iso(at), "model": MODEL, "session": "s1", "user": "ana", "usage": usage}


def own(at, read, written, output):
    counts = {"uncached": 5, "cache_read": read, "cache_write": written, "output": output}
    return {"timestamp": iso(at), "model": MODEL, "session": "s1", "user": "ana"} | counts


def each(make, calls=CALLS):
    return [make(*call) for call in calls]


def as_lines(folder, records):
    return write(folder / "export.jsonl", records)


def as_array(folder, records):
    (folder / "export.json").write_text(json.dumps(records, indent=2))
    return folder / "export.json"


def as_page(folder, records):
    return as_array(folder, {"data": records})


def as_gzip(folder, records):
    content = "".join(json.dumps(record) + "\n" for record in records)
    (folder / "export.json.gz").write_bytes(gzip.compress(content.encode()))
    return folder / "export.json.gz"


def as_csv(folder, records, name="export.csv"):
    with (folder / name).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(records[0])
        for record in records:
            writer.writerow(json.dumps(c) if isinstance(c, dict) else c for c in record.values())
    return folder / name


FLAT = [litellm, telemetry, langfuse, helicone, helicone_inclusive, bedrock, sdk_log, own]
FLAT += [langfuse_by_lifetime, langfuse_from_langchain, litellm_payload, logs_insights]


@pytest.mark.parametrize(
    ("make", "save"),
    [
        *((make, save) for make in FLAT for save in (as_lines, as_csv)),
        *((make, save) for make in (litellm, langfuse) for save in (as_array, as_page, as_gzip)),
        *((make, save) for make in (otlp_logs, otlp_spans) for save in (as_lines, as_array)),
    ],
)
def test_an_export_of_calls_gives_the_bill_the_waste_and_the_person(tmp_path, make, save):
    save(tmp_path, each(make)[::-1])
    report = audit(tmp_path)
    assert tuple(report["totals"].values()) == TOTALS
    assert (report["dollars"], report["wasted"]) == approx((BILL, WASTE))
    assert [line["name"] for line in report["by"]["user"]] == ["ana"]
    assert report["notes"] == report["passed_over"] == []


def test_the_published_samples_have_their_stated_totals(public_data):
    for path in (public_data / "exports").glob("*[!d]"):
        report = audit(path)
        bill = 0.1293 if path.name.startswith("openai") else 0.36657
        assert (report["dollars"], report["totals"]["cache_read"]) == (approx(bill), 84_000), path


@pytest.mark.parametrize(
    ("facts", "has_more"),
    [
        ({"page": 1, "total_pages": 2}, True),
        ({"page": 2, "total_pages": 2}, False),
        ({"meta": {"page": 1, "totalPages": 9}}, True),
        ({"metadata": {"has_more": True}}, True),
    ],
)
def test_a_page_that_is_not_the_last_says_so(tmp_path, facts, has_more):
    assert bool(audit(as_array(tmp_path, {"data": each(litellm)} | facts))["notes"]) == has_more


def test_claude_code_s_analytics_page_has_a_row_for_each_person_and_model(tmp_path):
    tokens = {"input": 20, "cache_creation": 63_500, "cache_read": 62_000, "output": 500}
    models = [{"model": MODEL, "tokens": tokens, "estimated_cost": {"amount": 26}}]
    day = {"date": DAY, "actor": {"email_address": "ana"}, "model_breakdown": models}
    report = audit(as_array(tmp_path, {"data": [day]}))
    assert (report["dollars"], report["notes"]) == (approx(BILL), [])
    assert report["by"]["user"][0]["name"] == "ana"


def test_a_call_counts_once_however_a_cloud_spells_its_model(tmp_path):
    cloud = {"model": f"us.anthropic.{MODEL}-v1:0", "custom_llm_provider": "bedrock"}
    as_csv(tmp_path, [row | cloud for row in each(litellm)])
    as_lines(tmp_path, each(telemetry))
    assert totals(tmp_path) == TOTALS


def test_a_row_with_a_list_of_its_own_is_no_page(tmp_path):
    assert totals(as_lines(tmp_path, [row | {"events": []} for row in each(own)])) == TOTALS


def test_litellm_s_daily_activity_page(tmp_path):
    metrics = {"spend": 0.5, "prompt_tokens": 900, "completion_tokens": 9, "api_requests": 3}
    day = {"date": DAY, "metrics": metrics | {"cache_read_input_tokens": 600}}
    report = audit(as_array(tmp_path, {"results": [day], "metadata": {"total_spend": 0.5}}))
    assert (*report["totals"].values(), report["dollars"]) == (3, 300, 0, 600, 9, 0.5)
    assert report["notes"] == []


def test_the_export_of_litellm_s_usage_page(tmp_path):
    row = {"Date": DAY, "Team": "pay", "Team ID": "t1", "Spend ($)": "1,234.5000", "Requests": 4}
    row |= {"Successful Requests": 3, "Prompt Tokens": 900, "Completion Tokens": 9}
    report = audit(as_csv(tmp_path, [row | {"Cache Read Input Tokens": 600}]))
    assert (*report["totals"].values(), report["dollars"]) == (3, 300, 0, 600, 9, 1234.5)
    assert report["by"]["team"][0]["name"] == "pay"


def test_writes_that_are_given_only_by_lifetime_are_added_up(tmp_path):
    row = {"timestamp": iso(0), "model": MODEL, "uncached": 0, "cache_read": 0, "output": 0}
    report = audit(as_csv(tmp_path, [row | {"cache_write_5m": 1000, "cache_write_1h": 2000}]))
    assert (report["totals"]["cache_write"], report["dollars"]) == (3000, approx(0.01575))


def test_a_missing_amount_is_not_made_free_by_a_zero_beside_it(tmp_path):
    row = {"generation_id": "g", "created_at": iso(0), "model": MODEL, "tokens_prompt": 1000}
    row |= {"tokens_completion": 0, "cost_total": "", "byok_usage_inference": 0}
    report = audit(as_csv(tmp_path, [row]))
    assert (report["dollars"], report["dollars_are"]) == (approx(0.003), "estimated")


def test_rows_too_large_for_any_call_are_sums_and_pay_no_long_prompt_s_price(tmp_path):
    rows = [
        {"timestamp": DAY, "model": MODEL, "prompt": n, "output": 0} for n in (500_000, 9_500_000)
    ]
    report = audit(as_csv(tmp_path, rows))
    assert (report["totals"]["calls"], report["dollars"]) == (None, approx(30))


MINE = {"When": DAY, "model": MODEL, "Fresh": 5, "Output Tokens": 7}


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (MINE, [], "each of: timestamp, prompt or uncached. Its columns are When, model, Fresh"),
        (MINE, ["--column=timestamp=Wen"], "--column names Wen, which it lacks"),
        (MINE, ["--column=uncached=Fresh"], "each of: timestamp. Its"),
        ({"usage_date_utc": DAY, "token_type": "output", "cost_usd": 1}, [], "Export the usage"),
        ({"start_time": START, "amount_value": 1}, [], "OpenAI's cost report"),
    ],
)
def test_a_table_that_cannot_be_read_is_told_what_it_needs(tmp_path, row, options, message):
    write(tmp_path / "s.jsonl", each(transcript))
    as_csv(tmp_path, [row])
    assert message in audit(tmp_path, *options)["unreadable"][0]


@pytest.mark.parametrize(
    ("row", "name"),
    [
        (
            langfuse(*CALLS[0]) | {"usageDetails": {"input": 5, "input_new": 9}},
            "usageDetails.input_new",
        ),
        (litellm(*CALLS[0]) | {"cache_hit_tokens": 9}, "cache_hit_tokens"),
        (own(*CALLS[0]) | {"web_search_count": 9}, "web_search_count"),
    ],
)
def test_a_column_is_not_hidden_by_one_with_a_shorter_name(tmp_path, row, name):
    assert f"were not used: {name}." in " ".join(audit(as_lines(tmp_path, [row]))["notes"])


def test_a_mapping_that_does_not_fit_is_said_not_to(tmp_path):
    report = audit(as_csv(tmp_path, each(own)), "--column", "team=Department")
    assert "no column Department" in report["notes"][0]


def test_a_cloud_s_regional_surcharge_is_named(tmp_path):
    on_vertex = [row | {"spend": 0, "custom_llm_provider": "vertex"} for row in each(litellm)]
    for rows, cloud in ((each(bedrock), "Bedrock"), (on_vertex, "Vertex")):
        caveats = audit(as_lines(tmp_path, rows))["caveats"]
        assert [each for each in caveats if each.startswith(cloud) and "10% more" in each]


def test_cloudwatch_s_events_hold_bedrock_s_records(tmp_path):
    events = [{"timestamp": 1, "message": json.dumps(record)} for record in each(bedrock)]
    assert totals(as_array(tmp_path, {"events": events})) == TOTALS


def test_openrouter_s_bill_includes_what_went_to_the_user_s_own_key(tmp_path):
    row = {"generation_id": "g", "created_at": f"{DAY} 09:00:00.000", "tokens_cached": 900}
    row |= {"model_permaslug": "anthropic/claude-4.5-sonnet-20250929", "tokens_prompt": 1000}
    row |= {"tokens_completion": 5, "cost_total": 0.01, "byok_usage_inference": 0.3}
    report = audit(as_csv(tmp_path, [row]))
    assert (report["dollars"], report["wasted"], report["hit_rate"]) == (approx(0.31), None, 0.9)
    assert "no column for cache writes" in " ".join(report["caveats"])


@pytest.mark.parametrize("streamed", [False, True])
def test_a_har_file_is_explained_from_its_bodies(tmp_path, streamed):
    entries = [{"startedDateTime": iso(0), "request": {"url": "https://x/a.css"}, "response": {}}]
    for number, call in enumerate(CALLS):
        turns = [{"role": "user", "content": f"turn {n}"} for n in range(number + 1)]
        system = "New rules" if number > 1 else "Rules"
        body = json.dumps({"model": MODEL, "system": system, "messages": turns})
        message = {"type": "message", "content": [], "usage": sdk_log(*call)["usage"]}
        content = {"text": json.dumps(message | {"stop_reason": "end_turn"})}
        if streamed:
            event = f"data: {json.dumps({'type': 'message_start', 'message': message})}\n\n"
            content = {"text": base64.b64encode(event.encode()).decode(), "encoding": "base64"}
        request = {"url": "https://api.anthropic.com/v1/messages?b=1", "postData": {"text": body}}
        response = {"status": 200, "content": content}
        entries.append({"startedDateTime": iso(call[0]), "request": request, "response": response})
    report = audit(as_array(tmp_path, {"log": {"entries": entries}}))
    assert tuple(report["totals"].values()) == TOTALS
    assert report["causes"]["system_text"]["dollars"] == approx(WASTE)


def console(**cells):
    counts = {"no_cache": 20, "cache_write_5m": 63_500, "cache_write_1h": 0, "cache_read": 62_000}
    row = {"usage_date_utc": DAY, "model_version": MODEL, "usage_output_tokens": 500}
    return row | {f"usage_input_tokens_{name}": count for name, count in counts.items()} | cells


def test_sums_give_spend_and_hit_rate_and_leave_waste_and_calls_unknown(tmp_path):
    report = audit(as_csv(tmp_path, [console()]))
    assert (report["dollars"], report["hit_rate"]) == approx((BILL, 62_000 / 125_520))
    assert (report["wasted"], report["totals"]["calls"], report["causes"]) == (None, None, {})
    assert "sums" in report["wasted_unknown"]
    assert "waste unknown" in run("audit", tmp_path).stdout


@pytest.mark.parametrize(
    ("cells", "dollars"),
    [
        ({"usage_input_tokens_no_cache": 1_000_020}, BILL + 3),
        ({"usage_input_tokens_cache_write_1h": 100_000}, BILL + 0.6),
        ({"usage_type": "batch", "usage_date_utc": "2026-12-01"}, BILL / 2),
        ({"usage_type": "batch"}, None),
        ({"context_window": "> 200k"}, 2 * BILL - 500 * 7.5e-6),
    ],
)
def test_a_sum_is_priced_by_its_columns_and_not_as_one_long_prompt(tmp_path, cells, dollars):
    assert audit(as_csv(tmp_path, [console(**cells)]))["dollars"] == approx(dollars)


def test_an_api_page_has_empty_buckets_and_may_not_be_the_last(tmp_path):
    result = {"num_model_requests": 4, "model": "gpt-5", "input_tokens": 1000, "output_tokens": 9}
    buckets = [{"start_time": START, "results": [result | {"input_cached_tokens": 600}]}]
    buckets.append({"start_time": START + 3600, "results": []})
    report = audit(as_array(tmp_path, {"data": buckets, "has_more": True}))
    assert tuple(report["totals"].values()) == (4, 400, 0, 600, 9)
    assert "more pages follow" in report["notes"][0]


@pytest.mark.parametrize(
    ("left_out", "why"), [("session", "no session"), ("cache_read", "no cache")]
)
def test_waste_that_cannot_be_known_is_never_zero(tmp_path, left_out, why):
    as_csv(tmp_path, [{k: v for k, v in row.items() if k != left_out} for row in each(own)])
    report = audit(tmp_path)
    assert report["wasted"] is report["by"]["user"][0]["wasted"] is None
    assert why in report["wasted_unknown"]
    assert (
        "$0.00 "
        not in run("audit", tmp_path, "--by", "user").stdout + run("audit", tmp_path).stdout
    )


def test_views_of_sums_say_what_they_cannot_show(tmp_path):
    path = as_csv(tmp_path, [console()])
    shown = {by: run("audit", path, "--by", by).stdout for by in ("unexplained", "content", "team")}
    assert "$0.00" not in shown["unexplained"]
    assert "Waste is unknown" in shown["unexplained"]
    assert "hold no content" in shown["content"]
    assert "--column team=COLUMN" in shown["team"]
    assert "1 step in 1 day after" in run("compare", "--at", DAY, path).stdout
    report = audit(path)
    losses = [*report["rewrites_by_gap"].values(), report["large_rereads"]]
    assert {loss["dollars"] for loss in losses} == {None}


@pytest.mark.parametrize(
    ("rows", "caveat"),
    [
        ([console(model_version="")], "Export the sums grouped by model"),
        (each(lambda *c: litellm(*c) | {"spend": 0, "custom_llm_provider": "vertex"}), "10% more"),
        (each(own, [(0, 0, 30_000, 1), (9, 0, 20_000, 1)]), "may be a subagent"),
    ],
)
def test_what_an_export_leaves_open_is_said(tmp_path, rows, caveat):
    assert caveat in " ".join(audit(as_csv(tmp_path, rows))["caveats"])


def test_litellm_s_failures_own_cache_hits_and_invented_sessions_mislead_nothing(tmp_path):
    rows = [row | {"session_id": f"trace-{n}", "spend": 0} for n, row in enumerate(each(litellm))]
    failed = {"request_id": "f", "prompt_tokens": 0, "completion_tokens": 0, "metadata": {}}
    rows += [rows[0] | failed, rows[0] | {"request_id": "again", "cache_hit": "True"}]
    report = audit(as_lines(tmp_path, rows))
    assert (report["totals"]["calls"], report["dollars"], report["wasted"]) == (
        4,
        approx(BILL),
        None,
    )


def test_columns_that_look_like_usage_and_were_not_used_are_named(tmp_path):
    extra = {"cost_eur": 0.2, "audio_tokens": 7, "time_to_first_token_ms": 3, "image_tokens": 0}
    shown = run("audit", as_csv(tmp_path, [row | extra for row in each(own)]))
    assert "were not used: cost_eur, audio_tokens. See --column" in shown.stderr


def test_rows_that_lack_a_count_or_have_damaged_json_are_named(tmp_path):
    rows = each(litellm)
    rows[0]["completion_tokens"], rows[1]["metadata"] = "n/a", '{"usage_object": {"cache_re'
    notes = " ".join(audit(as_csv(tmp_path, rows))["notes"])
    assert "output is missing, and counts as 0, in 1 line" in notes
    assert "a cell of JSON is damaged in 1 line" in notes


def test_numbers_and_dates_as_a_spreadsheet_saves_them_again(tmp_path):
    resaved = console(usage_date_utc="1 Jun 2026", usage_output_tokens="5.00E+02")
    assert audit(as_csv(tmp_path, [resaved]))["dollars"] == approx(BILL)
    with pytest.raises(InputError):
        audit(as_csv(tmp_path, [console(usage_output_tokens="1.2E+08")]))


def test_any_other_table_is_read_through_a_mapping(tmp_path):
    names = {"timestamp": "When", "uncached": "Fresh", "output": "Out", "user": "Employee ID"}
    path = as_csv(tmp_path, [{names.get(k, k): v for k, v in row.items()} for row in each(own)])
    with pytest.raises(InputError, match="--column"):
        audit(path)
    mapping = [f"--column={field}={column}" for field, column in names.items()]
    assert totals(path, *mapping) == TOTALS
    assert audit(path, *mapping, "--column=team=session")["by"]["team"][0]["name"] == "s1"
    assert run("compare", "--at", DAY, path, *mapping).exit_code == 0
    with pytest.raises(InputError, match="the fields are"):
        audit(path, "--column", "tokens=Out")


def transcript(at, read, written, output):
    fields = {"model": MODEL, "uncached": 5, "output": output, "requestId": f"req_{at}"}
    return reply(f"msg_{at}", at + 8, read, written, **fields)


@pytest.mark.parametrize("ids", ["msg", "req"])
def test_a_table_with_a_transcript_s_ids_counts_once(tmp_path, ids):
    write(tmp_path / "s.jsonl", each(transcript))
    as_csv(tmp_path, [own(c[0] + 9000, *c[1:]) | {"id": f"{ids}_{c[0]}"} for c in CALLS])
    assert totals(tmp_path) == TOTALS


def test_a_table_with_other_ids_holds_other_calls(tmp_path):
    write(tmp_path / "s.jsonl", each(transcript))
    as_csv(tmp_path, [own(*call) | {"id": f"other_{call[0]}"} for call in CALLS])
    assert totals(tmp_path)[0] == 8


def test_calls_in_many_sources_count_once_and_keep_their_owner(tmp_path):
    write(tmp_path / "s.jsonl", each(transcript)[:3])
    for make in (litellm, telemetry, helicone):
        write(tmp_path / f"{make.__name__}.jsonl", each(make))
    as_csv(tmp_path, each(litellm))
    report = audit(tmp_path)
    assert tuple(report["totals"].values()) == TOTALS
    assert [(line["name"], line["calls"]) for line in report["by"]["user"]] == [("ana", 4)]
    assert "file_reads" in report["content"]


def test_overlapping_exports_without_ids_count_once_but_equal_rows_of_one_do_not(tmp_path):
    as_csv(tmp_path, each(own)[:3], "monday.csv")
    as_csv(tmp_path, each(own)[1:], "tuesday.csv")
    assert totals(tmp_path) == TOTALS
    assert totals(as_csv(tmp_path, each(own) * 2))[0] == 8


def test_sums_beside_calls_of_the_same_days_are_warned_of(tmp_path):
    as_csv(tmp_path, [console()])
    as_lines(tmp_path, each(own))
    assert "it counts twice" in " ".join(audit(tmp_path)["caveats"])


@pytest.mark.parametrize(
    ("model", "overlaps"), [(f"us.anthropic.{MODEL}-v1:0", True), ("", True), ("gpt-5", False)]
)
def test_sums_beside_other_sums_are_warned_of_where_models_overlap(tmp_path, model, overlaps):
    as_csv(tmp_path, [console()])
    row = {"date": DAY, "model": model, "custom_llm_provider": "bedrock", "api_requests": 2}
    as_lines(tmp_path, [row | {"spend": 1, "prompt_tokens": 9, "completion_tokens": 9}])
    assert ("it counts twice" in " ".join(audit(tmp_path)["caveats"])) == overlaps


@pytest.mark.parametrize(
    "row",
    [
        {"timestamp": iso(0), "gen_ai.request.model": MODEL, "gen_ai.usage.input_tokens": 5}
        | {"gen_ai.usage.output_tokens": 5, "openai.response.service_tier": "unlisted"},
        langfuse(*CALLS[0]) | {"modelParameters": {"service_tier": "unlisted"}},
    ],
)
def test_a_traced_call_in_another_tier_does_not_get_the_standard_price(tmp_path, row):
    assert audit(as_lines(tmp_path, [row]))["dollars"] is None


def test_a_key_that_was_logged_whole_is_in_no_report(tmp_path):
    keys = ["sk-dummy-0123456789abcdefghij", "sk-payments-nightly-review-bot"]
    report = audit(as_csv(tmp_path, [own(*CALLS[0]) | {"key": key} for key in keys]))
    assert {line["name"] for line in report["by"]["key"]} == {"sk-…efghij", keys[1]}


@pytest.mark.parametrize("save", [as_csv, as_array])
def test_batches_and_parts_of_any_size_give_the_same_report(tmp_path, monkeypatch, save):
    pick = random.Random(0)
    rows = [
        litellm(at + 7 * n, read, written, output)
        | {"request_id": f"{n}-{at}", "session_id": f"s{n}" if n % 5 else "", "user": f"u{n % 3}"}
        | {"note": 'a},{"request_id": b\n' * pick.randrange(3)}
        for n in range(30)
        for at, read, written, output in CALLS
    ]
    pick.shuffle(rows)
    (tmp_path / "small").mkdir()
    whole = audit(save(tmp_path, rows))
    monkeypatch.setattr(files, "_ROWS_AT_A_TIME", 7)
    monkeypatch.setattr(table, "_CALLS_AT_A_TIME", 3)
    monkeypatch.setattr(source.Source.__init__, "__defaults__", (300,))
    cut = audit(save(tmp_path / "small", [*rows, rows[0]]))
    assert (cut["totals"], cut["wasted"]) == (whole["totals"], approx(24 * WASTE))


def test_lines_are_split_at_once_only_where_csv_reads_the_same_cells():
    pick, header, split = random.Random(0), ["h", "i"], 0
    cells = ["a", "b c", "", "12"] * 6 + [" a", '"a,b"', "a,b", "h", ","]
    endings = ["\n", "\r\n"] * 6 + ["\r", "\n\n", ""]
    for _ in range(2000):
        rows = (",".join(pick.choices(cells, k=2)) + pick.choice(endings) for _ in range(3))
        lines = "".join(rows).splitlines(keepends=True)
        if columns := files._split_columns(header, lines, ","):
            split += 1
            expected = list(csv.reader(lines, skipinitialspace=True))
            assert [list(row) for row in zip(*columns, strict=True)] == expected
    assert 200 < split < 1800


def test_a_bad_cell_below_cells_of_several_lines_is_named_by_its_own_line(tmp_path):
    rows = [row | {"note": "two\nlines"} for row in each(own)]
    rows[2]["output"] = "many"
    write(tmp_path / "s.jsonl", each(transcript))
    as_csv(tmp_path, rows)
    assert "line 6: output is 'many'" in audit(tmp_path)["unreadable"][0]


def test_nothing_in_a_folder_is_passed_over_in_silence(tmp_path):
    lines = as_lines(tmp_path, each(own))
    lines.write_text(lines.read_text().replace("}\n", "},\n", 1))
    unknown = ["a.json", "b.jsonl", "c.csv", "d.xlsx", "e.txt"]
    for name in unknown:
        (tmp_path / name).write_text('{"hello": 1}\n')
    for command in (["audit", "--csv"], ["compare", "--at", DAY], ["tune"]):
        warnings = run(*command, tmp_path).stderr
        assert all(name in warnings for name in unknown)
        assert "export.jsonl: skipped records: 1 damaged" in warnings


def test_people_and_periods_divide_and_filter_audit_and_compare(tmp_path):
    rows = [
        own(at + day * 86_400, *counts) | {"session": f"{user}{day}", "user": user, "team": team}
        for user, team, days in [("ana", "pay", (0, 1, 31)), ("bo", "web", (6, 7))]
        for day in days
        for at, *counts in CALLS
    ]
    as_csv(tmp_path, rows)
    by = {
        key: [(e["name"], e["calls"]) for e in lines]
        for key, lines in audit(tmp_path)["by"].items()
    }
    assert by["team"] == [("pay", 12), ("web", 8)]
    assert by["week"] == [("2026-06-01", 12), ("2026-06-08", 4), ("2026-06-29", 4)]
    assert by["month"] == [("2026-06", 16), ("2026-07", 4)]
    assert totals(tmp_path, "--user", "BO")[0] == totals(tmp_path, "--team", "web")[0] == 8
    shown = run("compare", "--at", "2026-06-05", "--by", "user", "--json", tmp_path).stdout
    steps = [
        (g["name"], g["before"]["steps"], g["after"]["steps"]) for g in json.loads(shown)["groups"]
    ]
    assert steps == [("all", 8, 12), ("ana", 8, 4), ("bo", 0, 8)]
    assert "team pay" in run("compare", "--at", "2026-06-05", "--by", "team", tmp_path).stdout
