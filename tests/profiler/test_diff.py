import json
import random
from pathlib import Path
from typing import get_args

import pytest

from tests.profiler.test_field_reports import ASK, BREAKS, HARMLESS, HISTORY, NEXT, billed
from tests.support.requests import assistant, call, prose, request, result, step, user
from tests.wire.test_layout import BODIES
from warmline.cache.kinds import KINDS, Kind


@pytest.fixture
def diff(cli):
    def run(first, second, *options):
        for name, body in (("a.json", first), ("b.json", second)):
            Path(name).write_bytes(body if isinstance(body, bytes) else json.dumps(body).encode())
        code, said = cli("diff", "a.json", "b.json", *options)
        return code, json.loads(said) if "--json" in options and code < 2 else said

    return run


def edited(dialect, old, new):
    text = json.dumps(BODIES[dialect])
    assert old in text
    return json.loads(text.replace(old, new, 1))


def test_every_kind_has_its_advice():
    assert tuple(KINDS) == get_args(Kind)


@pytest.mark.parametrize("case", BREAKS)
def test_a_break_exits_1(diff, case):
    before, after, expected = BREAKS[case]
    code, report = diff(before, after, "--json")
    assert (code, report["extends"], (report["kind"], report["path"])) == (1, False, expected)


@pytest.mark.parametrize("case", HARMLESS)
def test_a_look_alike_exits_0(diff, case):
    before, after = HARMLESS[case]
    code, report = diff(before, json.dumps(after, indent=4, ensure_ascii=False).encode(), "--json")
    assert (code, report["extends"]) == (0, True)


@pytest.mark.parametrize(
    ("dialect", "old", "new", "kind", "path"),
    [
        ("responses", "Rules", "Rulez", "system_text", "input[1].content"),
        (
            "responses",
            '[{"name": "read"}]',
            '[{"name": "view"}]',
            "tool_set",
            "input[0].tools[0].tools[0]",
        ),
        ("responses", '"output": "ok"', '"output": ""', "result_pruned", "input[5]"),
        ("responses", '"id": "f"', '"id": "g"', None, None),
        (
            "chat",
            '"reasoning_content": "Hm", ',
            "",
            "thinking_dropped",
            "messages[2].reasoning_content",
        ),
        (
            "chat",
            '"arguments": "{}"',
            '"arguments": "{ }"',
            "key_order",
            "messages[2].tool_calls[0]",
        ),
        (
            "chat",
            "Rules",
            "x-anthropic-billing-header: cch=2;",
            "attribution_block",
            "messages[0].content",
        ),
        (
            "gemini",
            '"thoughtSignature": "s"',
            '"thoughtSignature": "skip"',
            "thinking_dropped",
            "contents[1].parts[0]",
        ),
        (
            "gemini",
            '"b": {}, "a": {}',
            '"a": {}, "b": {}',
            "key_order",
            "tools[0].functionDeclarations[0]",
        ),
        ("gemini", "Rules", "Rulez", "system_text", "systemInstruction.parts[0]"),
        ("gemini", "LOW", "HIGH", "parameter", "thinkingConfig"),
        ("converse", "Hi", "Ho", "history_edit", "messages[0].content[0]"),
        ("converse", '"read"', '"view"', "tool_set", "toolConfig.tools[0]"),
        ("converse", ', {"cachePoint": {"type": "default"}}', "", None, None),
    ],
)
def test_the_other_dialects(diff, dialect, old, new, kind, path):
    _, report = diff(BODIES[dialect], edited(dialect, old, new), "--json")
    assert (report["dialect"], report.get("kind"), report.get("path")) == (dialect, kind, path)


def test_the_offset_is_in_bytes_of_the_value_that_differs(diff):
    before, after = (
        request(ASK, assistant(call("a")), user(result("a", f"naïve\n{word}")))
        for word in ("cat", "car")
    )
    _, report = diff(before, after, "--json")
    assert (report["field"], report["offset"]) == (".content", 9)
    assert (report["before"], report["after"]) == ("naïve\ncat", "naïve\ncar")


def test_any_single_edit_is_found_where_it_was_made(diff):
    chance = random.Random(4)
    texts = [prose(f"message {number}", 5) for number in range(9)]
    for _ in range(20):
        index, offset = chance.randrange(9), chance.randrange(len(texts[0]))
        changed = [
            t[:offset] + "#" + t[offset + 1 :] if i == index else t for i, t in enumerate(texts)
        ]
        bodies = [
            request(*((assistant if i % 2 else user)(t) for i, t in enumerate(each)))
            for each in (texts, changed)
        ]
        _, report = diff(*bodies, "--json")
        assert (report["path"], report["offset"]) == (f"messages[{index}].content[0]", offset)


def test_pruning_shows_its_arithmetic(diff):
    def history(first):
        return [
            ASK,
            assistant(call("a")),
            user(result("a", first)),
            assistant(call("b")),
            user(result("b", "y" * 400_000)),
        ]

    bodies = request(*history("x" * 40_004)), request(*history("gone"), *NEXT)
    _, report = diff(*bodies, "--json")
    assert report["saved_tokens"] == 10_000
    assert report["tokens"] == pytest.approx(100_000, abs=100)
    assert report["dollars"] == pytest.approx(report["tokens"] * (3.75 - 0.3) / 1e6)
    assert report["payback"] == {"saved_dollars_per_turn": pytest.approx(0.003), "turns": 116}
    assert "$0.35 / $0.0030 = 116 turns to break even" in " ".join(diff(*bodies)[1].split())


def test_an_unknown_model_is_unpriced(diff):
    before, after, _ = BREAKS["a pruned result"]
    _, report = diff(before | {"model": "mystery"}, after | {"model": "mystery"}, "--json")
    assert (report["dollars"], report["payback"]) == (None, None)


def test_the_billing_line_counts_on_a_server_that_reads_it(diff):
    bodies = billed("1", *HISTORY), billed("2", *HISTORY, *step("c"))
    assert "Only the billing line changed" in diff(*bodies)[1]
    assert "attribution_block at system[0]" in diff(*bodies, "--provider", "llamacpp")[1]


def test_excerpts_cannot_drive_the_terminal(diff):
    _, said = diff(
        request(user("a\x1b]0;x\x07")), request(user("b\x1b[2J")), "--provider", "anthropic"
    )
    assert "b\\x1b[2J" in said


def test_a_file_saved_on_windows_reads_the_same(diff):
    saved = b"\xef\xbb\xbf" + json.dumps(request(ASK), indent=2).replace("\n", "\r\n").encode()
    assert diff(saved, request(*HISTORY))[0] == 0


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "b.json is empty"),
        (b'{"messages": [', "b.json is not valid JSON"),
        (b"[]", "b.json is not a model request"),
        (b'{"name": "x"}', "it has no `messages`"),
        (b'{"system": "x", "messages": [{"content": "x"}]}', "wrong shape"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
        (b"[" * 100_000, "nested more than 200"),
        (BODIES["gemini"], "different dialects (anthropic and gemini)"),
        (request(ASK, thread={"type": "continue"}), "the server holds its history"),
    ],
    ids=range(9),
)
def test_unusable_input_exits_2_and_says_why(diff, body, message):
    code, said = diff(request(ASK), body)
    assert code == 2
    assert message in said
