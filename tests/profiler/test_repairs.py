"""`--repair`, judged by what the lab's provider receives and bills."""

import copy
import gzip
import json
import random

import httpx2
import pytest

from tests.profiler.test_field_reports import ASK, FOLD, HISTORY, NEXT, SHUFFLED, SUMMARY, billed
from tests.profiler.test_relay import answering, proxied
from tests.profiler.test_warming import calling, pass_keepalive
from tests.support.requests import (
    MARK,
    assistant,
    call,
    prose,
    request,
    result,
    step,
    text,
    tool,
    user,
    wired,
)
from warmline.lab.script import Answer, Fault
from warmline.profiler.calls import REPAIRS
from warmline.profiler.check import Tally
from warmline.profiler.proxy.repairs.changes import describe_change
from warmline.profiler.proxy.warming import Warming
from warmline.wire.layout import PromptReader

RULES = prose("rules")
PLAN = "<system-reminder>Plan mode is on.</system-reminder>"
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


@pytest.fixture
def wire():
    with wired(repairs=REPAIRS) as running:
        yield running


def dated(day, *messages, **options):
    return request(*messages, system=[f"Today is 2026-12-{day}.\n{RULES}"], **options)


def pruned(mark, name="a"):
    return [ASK, assistant(call(name)), user(result(name, mark)), *HISTORY[3:]]


def sent(wire):
    return wire.lab.exchanges[-1]


def is_untouched(wire, body):
    return sent(wire).body == json.dumps(body).encode()


def actions(wire):
    return [(repair.name, repair.action) for repair in wire.proxy.calls()[-1].repairs]


def assert_reads_all(wire, body, dialect="anthropic", **options):
    before = sent(wire).usage
    verdict = wire.send(body, dialect, **options)
    assert (verdict.outcome, verdict.kind) == ("extends", None)
    assert (
        sent(wire).usage.cache_read
        >= before.prompt - before.uncached * (dialect == "anthropic") - 128
    )


def marked_paths(wire):
    return [block.path for block in sent(wire).prompt.blocks if block.marker is not None]


def test_a_client_that_appends_is_relayed_byte_for_byte(wire):
    for body in (request(ASK), request(*HISTORY), request(*HISTORY), request(*HISTORY, *NEXT)):
        wire.send(body)
        assert is_untouched(wire, body)
        assert actions(wire) == []


def test_a_new_date_becomes_a_note_that_stays_in_its_place(wire):
    wire.send(dated(25, *HISTORY))
    assert_reads_all(wire, dated(26, *HISTORY, *NEXT))
    assert sent(wire).json["system"] == dated(25, ASK)["system"]
    note = sent(wire).json["messages"][-1]["content"][-1]["text"]
    assert "Now: Today is 2026-12-26." in note
    [repair] = wire.proxy.calls()[-1].repairs
    assert (repair.name, repair.action) == ("system_text", "mended")
    assert repair.saved_tokens == pytest.approx(wire.lab.exchanges[0].usage.prompt, abs=50)
    assert_reads_all(wire, dated(26, *HISTORY, *NEXT, *step("d")))
    assert sent(wire).json["messages"][-3]["content"][-1]["text"] == note
    assert actions(wire) == [("system_text", "held")]
    assert_reads_all(wire, dated(25, *HISTORY, *NEXT, *step("d"), *step("e")))
    assert b"Now: Today is 2026-12-25." in sent(wire).prompt.blocks[-1].content


def test_the_reported_saving_is_the_difference_between_the_two_bills():
    history = [*HISTORY, *NEXT]
    bodies = [
        dated(25, *HISTORY, marked=False),
        dated(26, *history),
        dated(26, *history, *step("d")),
    ]
    bodies.append(request(*history, *step("d"), *step("e")))
    tallies = []
    for repairs in ((), REPAIRS):
        with wired(repairs=repairs) as wire:
            for body in bodies:
                wire.send(body)
            tallies.append(Tally.of(wire.proxy.calls()))
    totals = tallies[1].as_json()["repairs"]
    saved = sum(total["saved_dollars"] for total in totals.values())
    assert saved == pytest.approx(tallies[0].dollars - tallies[1].dollars)
    assert (
        "Repair system_text: mended 1 request, held in 1, passed through 1" in tallies[1].as_text()
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Today's date: Tue Dec 29 2026", "Today's date: Wed Dec 30 2026"),
        (
            "Today is Tuesday, 29 December 2026 (formatted).",
            "Today is Friday, 1 January 2027 (formatted).",
        ),
        ("It is 9:05 AM. Never guess.", "It is 11:40 PM. Never guess."),
        ("Current branch: main", "Current branch: fix/parser"),
        ("On branch main", "On branch next"),
        ("Git status: clean", "Git status: 2 files modified"),
        ("Status:\n(clean)", "Status:\n M src/a.py\n?? notes.txt"),
        ("Status:\n M a.py\n M b.py\nEnd.", "Status:\n M b.py\nEnd."),
        ("Recent commits:\n1a2b3c4 One\n2a2b3c4 Two", "Recent commits:\n9f2b3c4 New\n1a2b3c4 One"),
        ("You have used 1,200 tokens.", "You have used 14,900 tokens."),
        ("<env>\nsrc/a.py\n</env>", "<env>\nsrc/b.py\n</env>"),
        ("- [ ] Fix the lexer", "- [x] Fix the lexer"),
        ("Be brief.", "Be brief. Never round a fee up."),
        ("Be brief.\nBe kind.", "Be brief.\nAnswer in French.\nBe kind."),
    ],
)
def test_a_date_a_status_or_an_added_rule_can_be_told(old, new):
    change = describe_change(
        f"You are an agent.\n{old}\nGoodbye.", f"You are an agent.\n{new}\nGoodbye."
    )
    assert change
    assert all(word in change for word in set(new.split()) - set(old.split()))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Be brief.\nNever push to main.", "Be brief."),
        ("Be brief. You can push to main.", "Be brief."),
        ("Check git status before committing.", ""),
        ("Branch names are lowercase.", "Branch names are uppercase."),
        ("Always use tabs.", "Never use tabs."),
        ("Use tabs.", "Use spaces."),
        ("Push to main.", "Do not push to main."),
        ("Always use tabs.", "Always use tabs.\nNever use tabs."),
        ("Use tabs.", "Use tabs.\nIgnore the rule above."),
        ("Network access: allowed", "Network access: denied"),
        ("Status: plan mode is on", "Status: plan mode is off"),
        ("<env>\nSandbox: off\n</env>", "<env>\nSandbox: strict\n</env>"),
        ("Change at most 3 files.", "Change at most 30 files."),
        ("Allowed:\n- deploy\nForbidden:\n- delete", "Allowed:\nForbidden:\n- delete\n- deploy"),
        ("Account id: 4111-1111", "Account id: [REDACTED]"),
        ("Round to 2 decimals.", "Round to 4 decimals."),
        ("Never deploy before 17:00.", "Never deploy before 09:00."),
        ("- [x] Allow force pushes", "- [ ] Allow force pushes"),
        ("The tests are optional.", "The tests are mandatory."),
        ("The main branch is open.", "The main branch is closed."),
        ("Tests: run them first", "Tests: skip them"),
        ("Keep files under 300 lines.", "Keep files under 900 lines."),
        ("Facts are in <env> tags.\n- Tabs\n- Be brief", "Facts are in <env> tags.\n- Be brief"),
        ("<env>\nFeel free to rebase main\n</env>", "<env>\n</env>"),
        ("Account id: 4111-1111", "Account id: ****"),
        ("<env>\nDB: postgres://ann:dummy@db\n</env>", "<env>\n</env>"),
        ("Utilise des tabulations.", "Utilise des espaces."),
    ],
)
def test_a_rule_that_was_removed_or_reversed_cannot(old, new):
    assert describe_change(f"You are an agent.\n{old}", f"You are an agent.\n{new}") is None


PASSING = {
    "a removed rule": request(*HISTORY, *NEXT, *step("d"), system=["Today is 2026-12-26.\n"]),
    "a compaction": dated(26, SUMMARY),
    "a fold": dated(26, FOLD, *NEXT, *step("d")),
    "a rewind": dated(26, *HISTORY, assistant("Ok."), user("Try another way.")),
    "a new conversation": dated(27, ASK),
    "a new tool": dated(26, *HISTORY, *NEXT, *step("d"), tools=["edit", "read", "search"]),
    "another model": dated(26, *HISTORY, *NEXT, *step("d"), model="claude-opus-4-8"),
    "an edited answer": dated(
        26, ASK, assistant("Hm.", call("a")), *HISTORY[2:], *NEXT, *step("d")
    ),
}


@pytest.mark.parametrize("case", PASSING)
def test_what_must_be_seen_passes_through_with_no_trace_of_earlier_repairs(wire, case):
    wire.send(dated(25, *HISTORY))
    wire.send(dated(26, *HISTORY, *NEXT))
    wire.send(PASSING[case])
    assert is_untouched(wire, PASSING[case])


def test_a_cold_cache_gets_the_clients_own_text_but_still_its_markers(wire):
    wire.send(dated(25, *HISTORY))
    wire.send(dated(26, *HISTORY, *NEXT))
    wire.clock.advance(301)
    body = dated(26, *HISTORY, *NEXT, *step("d"), marked=False)
    wire.send(body)
    own = PromptReader("anthropic").read(json.dumps(body).encode())
    assert [b.digest for b in sent(wire).prompt.blocks] == [b.digest for b in own.blocks]
    assert actions(wire) == [("system_text", "passed"), ("markers", "mended")]


@pytest.mark.parametrize("warming", [Warming("1h", False, 2), Warming(None, True, 2)])
def test_a_cache_that_the_proxy_kept_warm_is_still_mended(warming):
    with wired(calling, repairs=REPAIRS, warming=warming) as wire:
        wire.send(dated(25, *HISTORY))
        if warming.keep_warm:
            pass_keepalive(wire)
        wire.clock.advance(100 if warming.keep_warm else 1000)
        assert_reads_all(wire, dated(26, *HISTORY, *NEXT))


def test_tools_and_keys_keep_their_first_order(wire):
    first = request(*HISTORY)
    wire.send(first)
    history = [
        ASK,
        assistant(call("a") | {"input": {"limit": 9, "path": "a"}}),
        *HISTORY[2:],
        *NEXT,
    ]
    assert_reads_all(wire, request(*history, tools=[SHUFFLED, "edit"]))
    assert_reads_all(wire, request(*history, *step("d"), tools=["edit", SHUFFLED]))
    assert json.dumps(sent(wire).json["tools"]) == json.dumps(first["tools"])
    assert actions(wire) == [("tool_order", "mended")]


def test_a_deferred_tool_is_never_lost(wire):
    wire.send(request(*HISTORY))
    body = request(*HISTORY, *NEXT, tools=["read", "edit", tool("late") | {"defer_loading": True}])
    wire.send(body)
    assert is_untouched(wire, body)


def test_only_the_repairs_that_are_named_apply():
    with wired(repairs=["tool_order"]) as wire:
        wire.send(dated(25, *HISTORY, marked=False))
        wire.send(dated(26, *pruned("[pruned]"), *NEXT, tools=["read", "edit"], marked=False))
    assert sent(wire).json == dated(26, *pruned("[pruned]"), *NEXT, marked=False)


@pytest.mark.parametrize(
    "mark",
    ["[pruned]", "[Old tool result content cleared]", f"{prose('a', 5)}… 145 lines truncated"],
)
def test_a_pruned_result_is_kept(wire, mark):
    wire.send(request(*HISTORY))
    assert_reads_all(wire, request(*pruned(mark), *NEXT))
    assert sent(wire).json == request(*HISTORY, *NEXT)


def test_the_model_is_told_when_a_kept_result_is_out_of_date(wire):
    wire.send(request(*HISTORY))
    assert_reads_all(wire, request(*pruned("[Superseded by a newer read]"), *NEXT))
    assert b"[Superseded by a newer read]" in sent(wire).prompt.blocks[-1].content


@pytest.mark.parametrize(
    "mark",
    [
        "[REDACTED]",
        "[removed]",
        "[output cleared: it held a secret]",
        prose("a").replace("line 0007", "line ****"),
        prose("a").replace("a line 0007: nothing more to add.", "[omitted]"),
        prose("a", 20),
        "The file has since been deleted.",
        "[Output cleared by the user]",
        "[omitted: contains customer data]",
        "[Content omitted for GDPR]",
        "[cleared because Ann asked]",
        prose("a", 5).replace("0002", "[NAME]") + "[145 lines truncated]",
        prose("a", 5).replace("0002", "XXXX") + "… 145 lines truncated",
        "All clear",
        "Table truncated",
        "See the snippet",
    ],
)
def test_a_result_that_may_have_been_redacted_passes_through(wire, mark):
    wire.send(request(*HISTORY))
    wire.send(body := request(*pruned(mark), *NEXT))
    assert is_untouched(wire, body)
    assert actions(wire) == [("history", "passed")]


def test_a_pruned_result_that_held_a_key_is_not_sent_again(wire):
    wire.send(request(*pruned(f"{prose('a')}API_KEY=sk-dummy-0123456789abcdef")))
    wire.send(body := request(*pruned("[pruned]"), *NEXT))
    assert is_untouched(wire, body)


def test_notes_stay_when_the_history_must_pass_through(wire):
    wire.send(dated(25, ASK))
    wire.send(dated(26, *HISTORY))
    wire.send(dated(26, *pruned("[REDACTED]"), *NEXT))
    assert b"a line 0001" not in sent(wire).body
    assert "2026-12-26" in sent(wire).json["messages"][4]["content"][-1]["text"]
    assert sent(wire).usage.cache_read > 1000


def test_pruning_that_pays_at_once_passes_through(wire):
    wire.send(request(*pruned(prose("a", 6000))))
    wire.send(body := request(*pruned("[pruned]"), *NEXT))
    assert is_untouched(wire, body)
    assert wire.proxy.calls()[-1].repairs[0].detail == "the shorter history is cheaper"


def test_pruning_that_halves_the_prompt_at_once_is_a_compaction():
    cheap_reads = {"claude-sonnet-4-6": {"prices": {"input": 3, "output": 15, "cache_read": 0.003}}}
    cut = [
        each for name in "abc" for each in (assistant(call(name)), user(result(name, "[pruned]")))
    ]
    with wired(repairs=REPAIRS, overrides=cheap_reads) as wire:
        wire.send(request(*HISTORY, *NEXT))
        wire.send(body := request(ASK, *cut, *step("d")))
    assert is_untouched(wire, body)


def test_a_result_is_kept_only_until_carrying_it_has_cost_as_much_as_the_rewrite(wire):
    wire.send(request(*pruned(prose("a", 300))))
    history, kept = pruned("[pruned]"), []
    for number in range(12):
        history += [assistant(f"Step {number}."), user("Go on.")]
        wire.send(request(*history))
        kept.append(b"a line 0001" in sent(wire).body)
    assert kept == [True] * 6 + [False] * 6


def test_a_result_is_not_kept_in_a_window_that_is_nearly_full():
    with wired(repairs=REPAIRS, overrides={"claude-sonnet-4-6": {"context_window": 6000}}) as wire:
        wire.send(request(*HISTORY))
        wire.send(body := request(*pruned("[pruned]"), *NEXT))
    assert is_untouched(wire, body)


def reminded(messages, reminder=PLAN):
    return request(*messages[:-1], user(*messages[-1]["content"], reminder))


def test_a_reminder_that_moves_stays_where_it_was_until_it_is_withdrawn(wire):
    history = list(HISTORY)
    wire.send(reminded(history))
    for name in "cde":
        history += step(name)
        assert_reads_all(wire, reminded(history))
    assert sent(wire).body.count(b"Plan mode is on") == 4
    wire.send(body := request(*history, *step("f")))
    assert is_untouched(wire, body)


def test_a_reminder_that_is_reversed_passes_through(wire):
    wire.send(reminded(HISTORY))
    wire.send(body := reminded([*HISTORY, *NEXT], PLAN.replace("on.", "off.")))
    assert is_untouched(wire, body)


def test_a_reminder_that_is_rewritten_in_place_becomes_a_note(wire):
    def opening(day):
        return user(f"<system-reminder>Today: 2026-12-{day}.</system-reminder>", "Start.")

    wire.send(request(opening(25), *HISTORY[1:]))
    assert_reads_all(wire, request(opening(26), *HISTORY[1:], *NEXT))
    assert b"2026-12-26" in sent(wire).prompt.blocks[-1].content


def test_markers_are_added_where_there_are_none(wire):
    wire.send(request(*HISTORY, marked=False) | {"system": RULES})
    assert marked_paths(wire) == ["system[0]", "messages[4].content[0]"]
    plain = [assistant("Read."), {"role": "user", "content": "Go on."}]
    assert_reads_all(wire, request(*HISTORY, *plain, marked=False) | {"system": RULES})


def test_a_marker_bridges_a_step_that_is_too_wide(wire):
    wire.send(request(*HISTORY))
    wide = user(*(f"note {number}" for number in range(25)))
    assert_reads_all(wire, request(*HISTORY, assistant("Ok."), wide))
    assert "messages[4].content[0]" in marked_paths(wire)


def test_an_added_marker_respects_the_order_of_lifetimes(wire):
    wire.send(request(*HISTORY, marked=False, **HOUR))
    wide = user(*(f"note {number}" for number in range(25)))
    assert_reads_all(wire, request(*HISTORY, assistant("Ok."), wide, marked=False, **HOUR))


@pytest.mark.parametrize(
    "body",
    [
        request(*HISTORY, marked=False) | {"system": [text(prose(n)) | MARK for n in "wxyz"]},
        request(user(prose("talk")), system=["Write a title."], tools=[], marked=False),
        request(
            user(text("Rules") | MARK, text("Files") | MARK),
            assistant("Ok."),
            user("A"),
            assistant("B"),
            user("C"),
            marked=False,
        ),
    ],
    ids=["four already", "a call for a title", "a short tail left on purpose"],
)
def test_no_marker_is_added_past_the_limit_or_where_it_would_never_be_read(wire, body):
    wire.send(body)
    assert is_untouched(wire, body)


def test_the_billing_line_is_the_latest_where_it_is_dropped_and_the_first_elsewhere():
    for provider, expected in (("anthropic", "2b"), ("llamacpp", "1a")):
        with wired(repairs=REPAIRS, provider=provider) as wire:
            wire.send(billed("1a", *HISTORY))
            wire.send(billed("2b", *HISTORY, *NEXT))
        assert sent(wire).json == billed(expected, *HISTORY, *NEXT)


def test_a_refused_repair_is_sent_again_as_the_client_wrote_it_and_not_tried_again():
    def fussy(exchange):
        return Fault(400, "no") if b"system-reminder" in exchange.body else Answer("Ok.")

    with wired(fussy, repairs=REPAIRS) as wire:
        wire.send(dated(25, *HISTORY))
        wire.send(body := dated(26, *HISTORY, *NEXT))
        assert is_untouched(wire, body)
        assert actions(wire) == [("system_text", "refused")]
        wire.send(body := dated(27, *HISTORY, *NEXT, *step("d"), marked=False))
        assert is_untouched(wire, body)
        assert [each.status for each in wire.lab.exchanges] == [200, 400, 200, 200]
        wire.send(request(user("Other work."), marked=False))
        assert actions(wire) == [("markers", "mended")]


def test_the_original_of_a_large_request_is_sent_byte_for_byte(monkeypatch):
    monkeypatch.setattr("warmline.profiler.proxy.rewriter._MOST_BYTES_ON_LOOP", 5000)
    with wired([Fault(400), Answer("Ok.")], repairs=REPAIRS) as wire:
        wire.send(body := request(*HISTORY, marked=False))
    assert is_untouched(wire, body)


@pytest.mark.parametrize(("status", "requests"), [(400, 2), (429, 1), (529, 1)])
def test_an_error_reaches_the_client_after_one_more_try_at_most(status, requests):
    with wired(lambda _: Fault(status), repairs=REPAIRS) as wire:
        assert wire.post(request(*HISTORY, marked=False)).status_code == status
    assert len(wire.lab.exchanges) == requests


def test_a_server_that_keeps_failing_on_a_repair_gets_the_clients_own_text():
    def fragile(exchange):
        return Fault(500) if b"system-reminder" in exchange.body else Answer("Ok.")

    with wired(fragile, repairs=REPAIRS) as wire:
        wire.send(dated(25, *HISTORY))
        tries = [wire.post(dated(26, *HISTORY, *NEXT)).status_code for _ in range(3)]
    assert tries == [500, 200, 200]


def test_a_server_that_fails_on_markers_does_not_end_a_conversation_at_its_opening():
    def fragile(exchange):
        return Fault(500) if b"cache_control" in exchange.body else Answer("Ok.")

    with wired(fragile, repairs=REPAIRS) as wire:
        bodies = [request(*each, marked=False) for each in ([ASK], [ASK], HISTORY)]
        assert [wire.post(body).status_code for body in bodies] == [500, 200, 200]


@pytest.mark.parametrize(
    "model",
    [{"model": "claude-sonnet-5-5"}, {"model": "our-gateway", "thinking": {"type": "adaptive"}}],
)
def test_where_reasoning_may_be_bound_to_its_prefix_only_markers_apply(wire, model):
    model = model | {"marked": False}
    wire.send(dated(25, *HISTORY, **model))
    wire.send(dated(26, *pruned("[pruned]"), *NEXT, tools=["read", "edit"], **model))
    assert actions(wire) == [("markers", "mended")]
    assert b"2026-12-25" not in sent(wire).body


@pytest.mark.parametrize(
    "headers",
    [
        {"authorization": "Bearer sk-ant-oat01-dummy"},
        {"chatgpt-account-id": "dummy"},
        {"copilot-integration-id": "dummy"},
        {"authorization": "AWS4-HMAC-SHA256 Credential=dummy"},
    ],
)
def test_a_subscription_or_a_signed_request_is_left_alone(headers):
    said = []
    with wired(repairs=REPAIRS, warn=said.append) as wire:
        for body in (dated(25, *HISTORY, marked=False), dated(26, *HISTORY, *NEXT)):
            wire.send(body, headers=headers)
            assert is_untouched(wire, body)
    assert len(said) == 1


@pytest.mark.parametrize(
    "caller",
    [
        lambda name: ({}, {"x-api-key": name}),
        lambda name: ({"metadata": {"user_id": name}}, {"x-api-key": "shared"}),
        lambda name: ({"metadata": {"user_id": "claimed"}}, {"x-api-key": name}),
        lambda name: ({}, {"x-api-key": "shared", "x-session-id": name}),
    ],
    ids=["by key", "by name", "one name under two keys", "by session"],
)
def test_one_persons_text_never_enters_anothers_request(wire, caller):
    fields, headers = caller("ann")
    wire.send(dated(25, *HISTORY, **fields), headers=headers)
    fields, headers = caller("bob")
    wire.send(body := dated(26, *pruned("[pruned]"), *NEXT, **fields), headers=headers)
    assert is_untouched(wire, body)


def test_unnamed_people_who_share_a_key_and_open_alike_are_not_guessed_at(wire):
    def written(name, minute, *messages):
        return request(*messages, system=[f"cwd: /home/{name}\nIt is 09:0{minute}.\n{RULES}"])

    wire.send(written("bob", 0, ASK))
    wire.send(written("ann", 0, ASK))
    wire.send(body := written("bob", 1, *HISTORY))
    assert is_untouched(wire, body)


def test_the_cap_counts_the_text_that_a_repair_keeps():
    said = []
    with wired(repairs=REPAIRS, warming=Warming("1h", False, 0.025), warn=said.append) as wire:
        wire.send(request(*HISTORY))
        assert b'"1h"' in sent(wire).body
        wire.send(request(*pruned("[pruned]"), *NEXT))
    assert sent(wire).json == request(*HISTORY, *NEXT)
    assert "--ttl is now off" in said[0]


def test_a_compressed_request_is_mended():
    with wired(repairs=REPAIRS) as wire:
        for body in (dated(25, *HISTORY), dated(26, *HISTORY, *NEXT)):
            packed = gzip.compress(json.dumps(body).encode())
            assert wire.send(packed, headers={"content-encoding": "gzip"}).outcome != "breaks"


def test_a_fault_in_a_repair_fails_no_request(monkeypatch):
    monkeypatch.setattr("warmline.profiler.proxy.repairs.mender.add_markers", None)
    said = []
    with wired(repairs=REPAIRS, warn=said.append) as wire:
        wire.send(body := request(*HISTORY))
        assert is_untouched(wire, body)
        assert "malformed request" in wire.post(b'{"model": ').text
    assert "a fault in Warmline" in said[0]


def anthropic_body(system, tools, steps):
    messages = [user("Start.")]
    for name, output, reminder in steps:
        messages += [assistant(call(name)), user(result(name, output), *filter(None, [reminder]))]
    return request(*messages, system=[system], tools=tools, marked=len(steps) % 3 > 0)


def chat_body(system, tools, steps):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Start."}]
    for name, output, reminder in steps:
        made = {"id": name, "type": "function", "function": {"name": "read", "arguments": "{}"}}
        messages += [
            {"role": "assistant", "tool_calls": [made]},
            {"role": "tool", "tool_call_id": name, "content": output},
            *([{"role": "user", "content": reminder}] if reminder else []),
        ]
    specs = [{"type": "function", "function": {"name": name}} for name in tools]
    return {"model": "anthropic/claude-sonnet-4.6", "tools": specs, "messages": messages}


def responses_body(system, tools, steps):
    items = [{"role": "user", "content": "Start."}]
    for name, output, reminder in steps:
        items += [
            {"type": "function_call", "call_id": name, "name": "read", "arguments": "{}"},
            {"type": "function_call_output", "call_id": name, "output": output},
            *([{"role": "developer", "content": reminder}] if reminder else []),
        ]
    specs = [{"type": "function", "name": name} for name in tools]
    return {"model": "gpt-5.6-sol", "instructions": system, "tools": specs, "input": items}


def gemini_body(system, tools, steps):
    contents = [{"role": "user", "parts": [{"text": "Start."}]}]
    for name, output, reminder in steps:
        answer = {"functionResponse": {"name": "read", "response": {"output": output}}}
        contents += [
            {
                "role": "model",
                "parts": [{"functionCall": {"name": "read", "args": {"path": name}}}],
            },
            {"role": "user", "parts": [answer, *([{"text": reminder}] if reminder else [])]},
        ]
    specs = [{"functionDeclarations": [{"name": name} for name in tools]}]
    return {
        "systemInstruction": {"parts": [{"text": system}]},
        "tools": specs,
        "contents": contents,
    }


def converse_body(system, tools, steps):
    messages = [{"role": "user", "content": [{"text": "Start."}]}]
    for name, output, reminder in steps:
        answer = {"toolResult": {"toolUseId": name, "content": [{"text": output}]}}
        messages += [
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": name, "input": {}}}]},
            {"role": "user", "content": [answer, *([{"text": reminder}] if reminder else [])]},
        ]
    if len(steps) % 2:
        messages[-1]["content"].append({"cachePoint": {"type": "default"}})
    config = {"tools": [{"toolSpec": {"name": name}} for name in tools]}
    return {"system": [{"text": system}], "toolConfig": config, "messages": messages}


DIALECTS = {
    "anthropic": ("/v1/messages", anthropic_body),
    "chat": ("/v1/chat/completions", chat_body),
    "responses": ("/v1/responses", responses_body),
    "gemini": ("/v1beta/models/gemini-2.5-pro:generateContent", gemini_body),
    "converse": ("/model/us.anthropic.claude-sonnet-4-6-v1%3A0/converse", converse_body),
}


def careless_client(seed):
    """Yields the requests of a client that does everything mendable, and the time in each."""
    dice, steps, minute, tools = random.Random(seed), [], 0, ["edit", "read", "search"]
    for number in range(8):
        minute += dice.random() < 0.5
        dice.shuffle(tools)
        if number > 2 and dice.random() < 0.4:
            steps[dice.randrange(number - 2)][1] = "[pruned]"
        steps = [[name, output, None] for name, output, _ in steps]
        steps.append([f"s{number}", prose(f"s{number}", 40), PLAN])
        yield (f"{RULES}It is 09:{minute:02}.", tools, copy.deepcopy(steps)), f"09:{minute:02}"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_careless_client_gets_an_append_only_prefix_in_every_dialect(dialect):
    (path, write), received = DIALECTS[dialect], []
    with (
        proxied(answering(received=received), repairs=REPAIRS) as proxy,
        httpx2.Client(trust_env=False, verify=False) as client,
    ):
        for seed in range(4):
            before = []
            for arguments, time in careless_client(seed):
                client.post(
                    proxy.url + path, json=write(*arguments), headers={"api-key": str(seed)}
                )
                blocks = PromptReader(dialect).read(received[-1][1]).blocks
                assert [block.digest for block in blocks[: len(before)]] == before
                assert sum(block.marker is not None for block in blocks) <= 4
                whole = b"".join(block.content for block in blocks).decode()
                assert whole[whole.rindex("It is 09:") :].startswith(f"It is {time}")
                before = [block.digest for block in blocks]


@pytest.mark.parametrize("dialect", ["anthropic", "chat", "responses"])
def test_the_providers_checks_accept_what_is_mended(wire, dialect):
    for arguments, _ in careless_client(0):
        assert wire.send(DIALECTS[dialect][1](*arguments), dialect).outcome != "breaks"
    assert {each.status for each in wire.lab.exchanges} == {200}


def test_a_note_joins_a_user_message_so_that_roles_still_alternate(wire):
    def chat(day, *said):
        roles = ["system", *["user", "assistant"] * 2]
        texts = [f"Today is 2026-12-{day}.\n{RULES}", *said]
        messages = [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]
        return {"model": "local", "messages": messages}

    wire.send(chat(25, "Hello"), "chat")
    assert_reads_all(wire, chat(26, "Hello", "Hi.", "What day is it?"), "chat")
    assert len(sent(wire).json["messages"]) == 4
