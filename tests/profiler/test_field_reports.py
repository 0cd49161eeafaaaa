"""Each way in which real clients lose their cache, and the harmless things that look like one."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.requests import (
    IMAGE,
    MARK,
    assistant,
    call,
    prose,
    request,
    result,
    step,
    text,
    tool,
    turn,
    until,
    user,
    wired,
)
from warmline.lab.script import Answer, Fault

ASK = user("Fix the failing test in the parser.")
HISTORY = [ASK, *step("a"), *step("b")]
NEXT = step("c")
RULES = prose("rules")
REMINDER = "<system-reminder>Plan mode is on.</system-reminder>"
THOUGHT = {"type": "redacted_thinking", "data": "opaque"}
SUMMARY = user("This session continues an earlier conversation. Summary: two files were read.")
FOLD = user("Earlier steps are folded.\n[#1] read a\n[#2] read b")
SHUFFLED = tool("read")
SHUFFLED["input_schema"]["properties"] = {"limit": {}, "path": {"type": "string"}}
SORTED_CALL = call("a") | {"input": {"limit": 9, "path": "a"}}
CHAT = [ASK, *turn("x"), *turn("y")]


def billed(suffix, *messages):
    return request(*messages, system=[f"x-anthropic-billing-header: cch={suffix};", RULES])


BREAKS = {
    "a date in the system prompt": (
        request(*HISTORY, system=[RULES, "Today is 2026-12-25."]),
        request(*HISTORY, *NEXT, system=[RULES, "Today is 2026-12-26."]),
        ("system_text", "system[1]"),
    ),
    "a clock in the system prompt of separate chats": (
        request(user("Hello"), system=["It is 09:00:01.", RULES]),
        request(user("What is a cache?"), system=["It is 09:00:07.", RULES]),
        ("system_text", "system[0]"),
    ),
    "another folder after a resume": (
        request(*HISTORY, system=[f"{RULES}In /srv/one."]),
        request(*HISTORY, *NEXT, system=[f"{RULES}In /home/two."]),
        ("system_text", "system[0]"),
    ),
    "tools from a hash map": (
        request(*HISTORY),
        request(*HISTORY, *NEXT, tools=["read", "edit"]),
        ("tool_order", "tools[0]"),
    ),
    "a tool revealed": (
        request(*HISTORY),
        request(*HISTORY, *NEXT, tools=["edit", "read", "search"]),
        ("tool_set", "tools[2]"),
    ),
    "a tool reworded": (
        request(*HISTORY),
        request(*HISTORY, *NEXT, tools=["edit", tool("read") | {"description": "Also lists."}]),
        ("tool_set", "tools[1]"),
    ),
    "a reminder that moves to the newest message": (
        request(*HISTORY, assistant("Read."), user("Go on.", REMINDER)),
        request(
            *HISTORY, assistant("Read."), user("Go on."), assistant("Ok."), user("So?", REMINDER)
        ),
        ("reminder_moved", "messages[6].content[1]"),
    ),
    "a wrapper that is not replayed": (
        request(user("<system-reminder>Queued: also fix the docs.</system-reminder>")),
        request(user("Queued: also fix the docs."), *NEXT),
        ("reminder_moved", "messages[0].content[0]"),
    ),
    "a listing that is lost on resume": (
        request(user("<skills>pdf, xlsx</skills>", "Start."), *step("a")),
        request(
            user("Start."),
            *step("a"),
            assistant("Ok."),
            user("<skills>pdf, xlsx</skills>", "More."),
        ),
        ("reminder_moved", "messages[0].content[0]"),
    ),
    "a pruned result": (
        request(*HISTORY),
        request(ASK, assistant(call("a")), user(result("a", "[pruned]")), *step("b"), *NEXT),
        ("result_pruned", "messages[2].content[0]"),
    ),
    "an evicted image": (
        request(user("See this.", IMAGE), *step("a")),
        request(user("See this.", "[image removed]"), *step("a"), *NEXT),
        ("image_evicted", "messages[0].content[1]"),
    ),
    "an image evicted from a result": (
        request(ASK, assistant(call("a")), user(result("a", [text("Shot"), IMAGE])), *step("b")),
        request(
            ASK, assistant(call("a")), user(result("a", "Shot, since removed")), *step("b"), *NEXT
        ),
        ("image_evicted", "messages[2].content[0]"),
    ),
    "reasoning dropped at a new turn": (
        request(ASK, assistant(THOUGHT, call("a")), user(result("a"))),
        request(ASK, *step("a"), *turn("x")),
        ("thinking_dropped", "messages[1].content[0]"),
    ),
    "a sliding window": (
        request(*CHAT),
        request(*CHAT[2:], *turn("z")),
        ("sliding_window", "messages[0].content[0]"),
    ),
    "a window that keeps the first message": (
        request(*HISTORY),
        request(ASK, *step("b"), *NEXT),
        ("sliding_window", "messages[1].content[0]"),
    ),
    "a summary asked for in another shape": (
        request(*CHAT),
        request(user(f"{json.dumps(CHAT)}\nWrite it up."), system=["You write notes."], tools=[]),
        ("compaction", "tools[0]"),
    ),
    "a summary in place of the history": (
        request(*HISTORY),
        request(SUMMARY),
        ("compaction", "messages[0].content[0]"),
    ),
    "a summary before the latest steps": (
        request(*HISTORY, *NEXT),
        request(SUMMARY, *NEXT, *step("d")),
        ("compaction", "messages[0].content[0]"),
    ),
    "a fold": (
        request(*HISTORY, *NEXT),
        request(FOLD, *NEXT, *step("d")),
        ("fold", "messages[0].content[0]"),
    ),
    "a fold behind the first prompt, of all the steps": (
        request(*HISTORY),
        request(user(*ASK["content"], *FOLD["content"])),
        ("fold", "messages[1].content[0]"),
    ),
    "a second fold": (
        request(FOLD, *NEXT, *step("d")),
        request(user(FOLD["content"][0]["text"] + "\n[#3] read c"), *step("d"), *step("e")),
        ("fold", "messages[0].content[0]"),
    ),
    "shuffled schema keys": (
        request(*HISTORY),
        request(*HISTORY, *NEXT, tools=["edit", SHUFFLED]),
        ("key_order", "tools[1]"),
    ),
    "sorted arguments": (
        request(*HISTORY),
        request(ASK, assistant(SORTED_CALL), *HISTORY[2:], *NEXT),
        ("key_order", "messages[1].content[0]"),
    ),
    "an effort switch": (
        request(*HISTORY),
        request(*HISTORY, *NEXT, output_config={"effort": "low"}),
        ("parameter", "output_config"),
    ),
    "a model switch": (
        request(*HISTORY),
        request(*HISTORY, *NEXT, model="claude-opus-4-8"),
        ("model", "model"),
    ),
    "an edited answer": (
        request(*CHAT),
        request(ASK, assistant("Something else."), *CHAT[2:], *turn("z")),
        ("history_edit", "messages[1].content[0]"),
    ),
    "a first prompt rewritten whole": (
        request(user("Hello")),
        request(user("Good morning"), assistant("Done."), user("Thanks")),
        ("history_edit", "messages[0].content[0]"),
    ),
}

AS_STRING = request(*CHAT, *turn("z"))
AS_STRING["messages"][0]["content"] = ASK["content"][0]["text"]
ENVELOPE = dict(reversed(call("a").items())) | {"caller": None}
HARMLESS = {
    "an append, with the marker moved": (request(*HISTORY), request(*HISTORY, *NEXT)),
    "a retry": (request(*HISTORY), request(*HISTORY)),
    "a string for one text block": (request(*CHAT), AS_STRING),
    "a billing line that Anthropic drops": (billed("1a", *HISTORY), billed("2b", *HISTORY, *NEXT)),
    "another order of the envelope's keys": (
        request(*HISTORY),
        request(ASK, assistant(ENVELOPE), *HISTORY[2:], *NEXT),
    ),
    "a result as a list, with is_error false": (
        request(ASK, *step("a")),
        request(
            ASK,
            assistant(call("a")),
            user(result("a", [text(prose("a"))]) | {"is_error": False}),
            *NEXT,
        ),
    ),
    "defaults spelt out": (
        request(*HISTORY),
        request(*HISTORY, *NEXT, tool_choice={"type": "auto"}, output_config={"effort": "high"}),
    ),
    "settings that the cache ignores": (
        request(*HISTORY),
        request(
            *HISTORY, *NEXT, max_tokens=9, temperature=1, stream=True, metadata={"user_id": "u"}
        ),
    ),
    "a deferred tool": (
        request(*HISTORY),
        request(*HISTORY, *NEXT, tools=["edit", "read", tool("late") | {"defer_loading": True}]),
    ),
}


@pytest.fixture
def wire():
    with wired() as running:
        yield running


@pytest.mark.parametrize("case", BREAKS)
def test_a_break_is_named_and_placed(wire, case):
    before, after, expected = BREAKS[case]
    assert wire.send(before).kind == "cold_start"
    verdict = wire.send(after)
    assert (verdict.outcome, verdict.predecessor) == ("breaks", 1)
    assert (verdict.kind, verdict.broke.path) == expected


@pytest.mark.parametrize("case", HARMLESS)
def test_a_look_alike_raises_nothing(wire, case):
    before, after = HARMLESS[case]
    wire.send(before)
    verdict = wire.send(after)
    assert (verdict.outcome, verdict.kind, verdict.lost_tokens) == ("extends", None, 0)
    assert verdict.predicted_read == wire.lab.exchanges[0].usage.prompt


def test_the_loss_is_what_the_server_did_not_read_again(wire):
    before, after, _ = BREAKS["a date in the system prompt"]
    wire.send(before)
    verdict = wire.send(after)
    repeated = wire.lab.exchanges[0].usage.prompt
    assert verdict.lost_tokens == repeated
    assert verdict.lost_dollars == pytest.approx(repeated * 3e-6 * (1.25 - 0.1))


def test_tools_that_vanish_and_return_break_twice(wire):
    wire.send(request(ASK))
    gone = wire.send(request(ASK, *step("a"), tools=["edit"]))
    back = wire.send(request(*HISTORY))
    assert [(v.kind, v.predecessor) for v in (gone, back)] == [("tool_set", 1), ("tool_set", 2)]


def test_a_billing_line_breaks_where_it_is_not_dropped():
    with wired(provider="llamacpp") as wire:
        wire.send(billed("1a", *HISTORY))
        assert wire.send(billed("2b", *HISTORY, *NEXT)).kind == "attribution_block"


def test_a_billing_line_is_blamed_when_an_unknown_server_misses(wire):
    wire.send(billed("1a", *HISTORY))
    wire.lab.simulator.forget()
    assert wire.send(billed("2b", *HISTORY, *NEXT)).kind == "attribution_block"


def test_a_cache_key_that_changes_every_turn(wire):
    items = [{"role": "user", "content": prose("task")}]
    body = {"model": "gpt-5.6-sol", "input": items, "prompt_cache_key": "one"}
    wire.send(body, "responses")
    verdict = wire.send(body | {"prompt_cache_key": "two"}, "responses")
    assert (verdict.kind, verdict.broke.path) == ("parameter", "prompt_cache_key")


def test_a_parameter_that_the_server_ignores_is_no_break(wire):
    body = {"model": "local", "messages": [{"role": "user", "content": prose("task")}]}
    wire.send(body, "chat")
    assert wire.send(body | {"tool_choice": "none"}, "chat").kind is None


def test_no_marker(wire):
    wire.send(request(*HISTORY, marked=False))
    verdict = wire.send(request(*HISTORY, *NEXT, marked=False))
    assert (verdict.outcome, verdict.kind) == ("extends", "no_marker")
    assert verdict.lost_tokens == wire.lab.exchanges[0].usage.prompt


def test_a_marker_that_stays_on_the_first_prompt(wire):
    first = user(ASK["content"][0] | MARK)
    wire.send(request(first, *step("a"), marked=False))
    verdict = wire.send(request(first, *step("a"), *NEXT, marked=False))
    assert (verdict.kind, verdict.detail) == (
        "no_marker",
        "The last marker is at messages[0].content[0].",
    )


def test_a_prompt_too_short_to_cache_needs_no_marker(wire):
    wire.send(request(ASK, system=["Be brief."], marked=False))
    verdict = wire.send(
        request(ASK, assistant("Ok."), user("And?"), system=["Be brief."], marked=False)
    )
    assert verdict.kind is None


@pytest.mark.parametrize(("blocks", "kind"), [(18, None), (19, "marker_unreachable")])
def test_a_wide_step_puts_the_last_entry_out_of_reach(wire, blocks, kind):
    wire.send(request(*HISTORY))
    wide = user(*(f"note {number}" for number in range(blocks)))
    assert wire.send(request(*HISTORY, assistant("Ok."), wide)).kind == kind


@pytest.mark.parametrize("kept", ["none", "system"])
def test_markers_stripped_by_a_gateway(kept):
    def strip(body):
        fields = json.loads(body)
        for part in fields["messages"][-1]["content"] + fields["system"] * (kept == "none"):
            part.pop("cache_control")
        return json.dumps(fields).encode()

    with wired(on_the_way=strip) as wire:
        wire.send(request(*HISTORY))
        assert wire.send(request(*HISTORY, *NEXT)).kind == "marker_stripped"


@pytest.mark.parametrize(("idle", "kind"), [(299, None), (360, "expired")])
def test_expiry(wire, idle, kind):
    wire.send(request(*HISTORY))
    wire.clock.advance(idle)
    assert wire.send(request(*HISTORY, *NEXT)).kind == kind


def test_a_lifetime_that_was_downgraded_on_the_way():
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    with wired(on_the_way=lambda body: body.replace(b'"1h"', b'"5m"')) as wire:
        wire.send(request(*HISTORY, marked=False, **hour))
        wire.clock.advance(360)
        verdict = wire.send(request(*HISTORY, *NEXT, marked=False, **hour))
    assert verdict.kind == "expired"
    assert "asked for 1h, but 5m was billed" in verdict.detail


def test_another_account_is_a_route_change_only_if_it_misses(wire):
    wire.send(request(ASK), headers={"x-api-key": "one"})
    assert wire.send(request(ASK, *step("a")), headers={"x-api-key": "two"}).kind is None
    wire.lab.simulator.forget()
    verdict = wire.send(request(*HISTORY), headers={"x-api-key": "three"})
    assert (verdict.kind, verdict.detail) == ("route", "The API key changed.")


def test_a_beta_header_that_changes(wire):
    wire.send(request(*HISTORY))
    wire.lab.simulator.forget()
    assert (
        wire.send(request(*HISTORY, *NEXT), headers={"anthropic-beta": "new"}).kind == "parameter"
    )


def test_a_miss_that_nothing_explains_is_not_blamed_on_the_client(wire):
    wire.send(request(*HISTORY))
    wire.lab.simulator.forget()
    verdict = wire.send(request(*HISTORY, *NEXT))
    assert (verdict.outcome, verdict.kind) == ("extends", "unexplained")


def test_a_system_message_that_the_server_may_have_hoisted(wire):
    opening = [{"role": "user", "content": prose("task")}]
    wire.send({"model": "local", "messages": opening}, "chat")
    wire.lab.simulator.forget()
    later = [*opening, {"role": "system", "content": "Mind the budget."}]
    verdict = wire.send({"model": "local", "messages": later}, "chat")
    assert verdict.kind == "unexplained"
    assert "move those to the top" in verdict.detail


def test_streamed_counts_are_taken_once_and_priced_by_lifetime(wire):
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    wire.send(request(*HISTORY, marked=False, stream=True, **hour))
    [recorded], billed = wire.proxy.calls(), wire.lab.exchanges[0].usage
    assert recorded.usage.counts() == billed.counts()
    assert recorded.dollars == pytest.approx(billed.cache_write * 6e-6 + billed.output * 15e-6)


def test_fast_mode_is_priced_apart():
    def cost(**fields):
        with wired() as wire:
            wire.send(request(*HISTORY, model="claude-opus-5-5", **fields))
            return wire.proxy.calls()[0].dollars

    assert cost(speed="fast") == pytest.approx(2 * cost())


def test_an_inclusive_total_is_not_counted_twice(wire):
    body = {"model": "local", "messages": [{"role": "user", "content": prose("task")}]}
    wire.send(body, "chat")
    wire.send(body, "chat")
    first, second = (each.usage for each in wire.proxy.calls())
    assert second.prompt == first.prompt
    assert second.cache_read == wire.lab.exchanges[1].usage.cache_read > 1000


def test_subagents_and_title_calls_are_paired_by_content(wire):
    shared = "<system-reminder>Project rules.</system-reminder>"
    parent, child = user(shared, "Fix the parser."), user(shared, "List every caller of lex().")
    helper = {"system": [prose("helper")], "tools": ["read"]}
    bodies = [
        request(parent),
        request(parent, system=["Write a title."], tools=[], marked=False),
        request(parent, *step("a")),
        request(child, **helper),
        request(child, *step("x"), **helper),
        request(parent, *step("a"), *step("b")),
        request(child, *step("x"), *step("y"), **helper),
    ]
    verdicts = [wire.send(body, headers={"x-session-id": "same"}) for body in bodies]
    assert [verdict.predecessor for verdict in verdicts] == [None, None, 1, None, 4, 3, 5]
    assert {verdict.kind for verdict in verdicts} == {"cold_start", None}


def test_forks_side_questions_rewinds_and_new_sessions_break_nothing(wire):
    bodies = [
        request(*HISTORY),
        request(*HISTORY, assistant("Forking."), user("Take the lexer.")),
        request(*HISTORY, assistant("Forking."), user("Take the parser.")),
        request(*HISTORY, assistant("Forking."), user("Take the lexer."), *step("l")),
        request(*HISTORY, assistant("Forking."), user("Take the parser."), *step("p")),
        request(*HISTORY, *NEXT),
        request(ASK, *step("a"), user("Try another way.")),
        request(user("Write the release notes.")),
    ]
    verdicts = [wire.send(body) for body in bodies][1:]
    assert [verdict.kind for verdict in verdicts] == [None] * 7
    assert [verdict.predecessor for verdict in verdicts[:5]] == [1, 1, 2, 3, 1]


def test_an_edit_is_found_although_an_older_request_is_still_a_prefix(wire):
    for messages in ([ASK], [ASK, *step("a")], HISTORY):
        wire.send(request(*messages))
    verdict = wire.send(request(*HISTORY[:-1], user(result("b", "[pruned]")), *NEXT))
    assert (verdict.kind, verdict.predecessor) == ("result_pruned", 3)


def test_an_edit_to_the_very_first_answer_is_found(wire):
    signed = [ASK, assistant(THOUGHT, call("a")), user(result("a"))]
    for messages in ([ASK], signed, [*signed, *step("b")]):
        wire.send(request(*messages))
    verdict = wire.send(request(*HISTORY, *NEXT))
    assert (verdict.kind, verdict.predecessor) == ("thinking_dropped", 3)


@pytest.mark.parametrize(
    "after",
    [
        [user(REMINDER, "Start.", *SUMMARY["content"])],
        [SUMMARY, assistant("Ok."), user("Go on.", REMINDER)],
    ],
    ids=["behind the first prompt", "with the reminders sent again"],
)
def test_a_summary_among_kept_blocks_is_a_compaction(wire, after):
    opening = user(REMINDER, "Start.")
    wire.send(request(opening))
    wire.send(request(opening, *step("a"), *step("b")))
    verdict = wire.send(request(*after))
    assert (verdict.kind, verdict.predecessor) == ("compaction", 2)


@pytest.mark.parametrize("session", ["", "the same for every conversation"])
@pytest.mark.parametrize(
    "prompt",
    [
        "Read the git history and summarize it.",
        "Summarize the conversation so far in docs/meeting.txt",
        "Summary of the previous session, please",
        "Write a summary of the earlier commits.",
        "Why is the context compacted so early?",
        "The <summary> tag in the docs does not open.",
        "This session continues to time out. Find out why.",
    ],
)
def test_a_new_conversation_is_never_taken_for_a_compaction(wire, prompt, session):
    for messages in ([ASK], CHAT[:3], [user(prompt)], [user(prompt), *NEXT]):
        verdict = wire.send(request(*messages), headers={"x-session-id": session})
        assert verdict.outcome != "breaks"
    assert verdict.predecessor == 3


def test_a_summary_asked_for_on_the_side_and_then_swapped_in(wire):
    wire.send(request(*HISTORY))
    flattened = f"[User] {ASK['content'][0]['text']}\n[Result] {prose('a')}"
    aside = wire.send(request(user(flattened), system=["You write notes."], tools=[]))
    swapped = wire.send(request(SUMMARY))
    assert [(v.kind, v.predecessor) for v in (aside, swapped)] == [("compaction", 1)] * 2
    assert aside.payback is None


def test_a_summary_with_no_telling_words_is_known_from_the_side_call_that_wrote_it():
    notes = "Two files were read."
    with wired([Answer("Ok."), Answer(notes), Answer("Ok.")]) as wire:
        wire.send(request(*HISTORY))
        flattened = f"[User] {ASK['content'][0]['text']}\n[Result] {prose('a')}"
        wire.send(request(user(flattened), tools=[]))
        swapped = wire.send(request(user("Where are we?"), assistant(notes), user("Go", "on.")))
    assert (swapped.kind, swapped.predecessor) == ("compaction", 1)


def test_another_model_asked_twice_for_a_summary_of_renumbered_turns(wire):
    wire.send(request(*HISTORY))
    retold = [ASK, *step("a2"), *step("b2")]
    side = {"system": [prose("notes")], "tools": [], "model": "claude-opus-4-8"}
    bodies = [
        request(*retold, user("Write a <state_snapshot>."), **side),
        request(*retold, assistant("Done."), user("Check it."), **side),
        request(SUMMARY),
    ]
    verdicts = [wire.send(body) for body in bodies]
    assert [(v.outcome, v.predecessor) for v in verdicts] == [
        ("breaks", 1),
        ("branches", 2),
        ("breaks", 1),
    ]
    assert [v.kind for v in verdicts] == ["compaction", None, "compaction"]


def test_a_summary_request_marked_short_of_the_last_entry(wire):
    wire.send(request(ASK, *step("a")))
    wire.send(request(*HISTORY))
    ask = [ASK, *step("a"), assistant(call("b") | MARK), user(result("b"), "Summarise.")]
    verdict = wire.send(request(*ask, marked=False), headers={"anthropic-beta": "new"})
    assert verdict.kind == "marker_unreachable"
    assert verdict.detail == (
        "It ends at messages[4].content[0], and the last marker is at messages[3].content[0]."
    )


def test_a_request_sent_before_its_predecessor_was_answered():
    slow = [Answer("Ok.", seconds=5), Answer("Ok.")]
    body = {"model": "gpt-5.6-sol", "input": prose("task")}
    with wired(slow) as wire, ThreadPoolExecutor() as pool:
        first = pool.submit(wire.post, body, "responses")
        until(lambda: wire.clock.sleepers)
        wire.post(body, "responses")
        wire.clock.advance(5)
        first.result()
        assert [call.verdict.kind for call in wire.proxy.calls()] == ["cold_start"] * 2


def test_a_refused_request_is_no_predecessor():
    with wired([Answer("Ok."), Fault(529), Answer("Ok.")]) as wire:
        wire.send(request(ASK))
        assert wire.post(request(*HISTORY)).status_code == 529
        verdict = wire.send(request(*HISTORY))
    assert (verdict.predecessor, verdict.kind) == (1, None)


def test_history_that_the_server_holds_is_noted(wire):
    wire.post({"model": "gpt-5.6-sol", "input": "More.", "previous_response_id": "r1"}, "responses")
    verdict = wire.proxy.calls()[0].verdict
    assert verdict.outcome == "skipped"
    assert "previous_response_id" in verdict.detail
