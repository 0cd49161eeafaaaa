"""Each agent's store gives the same recording, however it splits, wraps and copies its text."""

import json
import os
from pathlib import Path

import pytest
import zstandard

from tests.replay import stores
from tests.replay.stores import (
    TEXT,
    claude_reply,
    claude_session,
    claude_user,
    codex,
    codex_count,
    codex_message,
    codex_session,
    pi_entry,
    pi_reply,
    pi_session,
    returns,
    says,
    uses,
)
from tests.support.agents import call
from tests.support.peers import run_peer
from tests.support.transcripts import START, claude, lines, write
from warmline.errors import WarmlineError
from warmline.lab.peers import repository
from warmline.lab.script import Answer, Fault
from warmline.profiler.replay.content.readers.codex_tools import call_of, complete
from warmline.profiler.replay.content.recording import Input, RecordedCall
from warmline.profiler.replay.reading import read_corpus
from warmline.session.events import Folded, ToolFinished, Withdrawn
from warmline.wire.messages import Text

STORES = {
    "claude-code": claude_session(),
    "pi": pi_session(),
    "pi without ids": [
        {name: value for name, value in each.items() if name not in ("id", "parentId")}
        for each in pi_session()
    ],
    **{
        f"codex, counted {when}": codex_session(when)
        for when in ("before the reply", "after the reply", "after the results")
    },
}


def recordings(path, warn=pytest.fail):
    sessions = read_corpus([Path(path)], warn).sessions
    return [each for session in sessions for each in session.recordings()]


def outline(recording):
    """What each step said or called. Brackets mark one that is charged elsewhere."""
    names = [step.text or step.calls[0].tool for step in recording.steps]
    pairs = zip(names, recording.steps, strict=True)
    return [name if step.is_charged else f"({name})" for name, step in pairs]


@pytest.mark.parametrize("store", STORES)
def test_every_store_gives_the_steps_of_the_neutral_format(tmp_path, store):
    (expected,) = recordings(stores.write_neutral(tmp_path / "s1.jsonl.xz"))
    (found,) = recordings(write(tmp_path / "s1.jsonl", STORES[store]))

    def content(recording):
        return [(s.inputs, s.text, s.calls, s.billed_prompt) for s in recording.steps]

    assert content(found) == content(expected)
    assert [step.at - START for step in found.steps] == [0, 10, 20]
    assert found.workspace == "/code/app"


@pytest.mark.parametrize("store", ["claude-code", "pi", "codex, counted after the reply"])
def test_compression_line_ends_and_a_torn_last_line_change_nothing(tmp_path, store):
    clean = recordings(write(tmp_path / "s1.jsonl", STORES[store]))
    saved = b"\xef\xbb\xbf" + lines(STORES[store]).replace(b"\n", b"\r\n") + b'{"type": "mess'
    (tmp_path / "s1.jsonl.zst").write_bytes(zstandard.compress(saved))
    assert recordings(tmp_path / "s1.jsonl.zst")[0].steps == clean[0].steps


def test_a_fork_is_charged_only_for_its_own_steps(tmp_path):
    write(tmp_path / "a.jsonl", claude_session())
    more = [claude_user("u4", 30, "a3", "More."), *claude_reply("a4", 34, "u4", 4_000, says("Ok."))]
    write(tmp_path / "b.jsonl", [each | {"sessionId": "s2"} for each in claude_session() + more])
    write(tmp_path / "c.jsonl", claude_session())
    assert [outline(each) for each in recordings(tmp_path)] == [
        ["Reading.", "shell", "Done."],
        ["(Reading.)", "(shell)", "(Done.)", "Ok."],
    ]


@pytest.mark.parametrize(
    "records",
    [
        [*claude_session(), *claude_reply("b", 40, "u2", 2_001, says("Again."))],
        [*pi_session(), pi_reply("b", 40, "u2", 2_001, says("Again."))],
    ],
    ids=["claude-code", "pi"],
)
def test_a_branch_does_not_see_the_steps_that_it_left(tmp_path, records):
    found = recordings(write(tmp_path / "s1.jsonl", records))
    assert [outline(each) for each in found] == [
        ["Reading.", "Again."],
        ["(Reading.)", "shell", "Done."],
    ]


def test_codex_forgets_a_turn_that_was_rolled_back(tmp_path):
    def turn(at, text):
        said, reply = codex_message(at, "user", "Try."), codex_message(at + 1, "assistant", text)
        return [said, reply, codex_count(at + 1, 4_000 + at)]

    back = codex(35, "event_msg", type="thread_rolled_back", num_turns=1)
    records = [*codex_session(), *turn(30, "Wrong."), back, *turn(40, "Right.")]
    latest, abandoned = recordings(write(tmp_path / "s1.jsonl", records))
    assert outline(latest)[2:] == ["Done.", "Right."]
    assert outline(abandoned)[2:] == ["(Done.)", "Wrong."]


def test_claude_s_parallel_calls_are_one_step_and_other_voices_are_none(tmp_path):
    edit = uses("t1", "Edit", file_path="a.py", old_string="a", new_string="b")
    first, second = claude_reply("a1", 4, "u1", 1_000, edit, uses("t2", "Read", file_path="b"))
    records = [
        claude_user("u1", 0, None, "Look."),
        first,
        claude_user("u2", 5, first["uuid"], returns("t1", "Edited.")),
        second,
        claude_user("u3", 6, "a1", returns("t2", "7\t<system-reminder>a</system-reminder>\n8\tb")),
        *claude_reply("side", 7, None, 500, says("Aside."), isSidechain=True),
        claude_user("u4", 8, "u2", "A skill.", isMeta=True),
        *claude_reply("error", 9, "u4", 0, says("Overloaded."), model="<synthetic>"),
        *claude_reply("a2", 14, "error", 2_000, says("Done.")),
    ]
    (found,) = recordings(write(tmp_path / "s1.jsonl", records + records))
    assert outline(found) == ["edit", "Done."]
    assert found.steps[0].calls == [
        RecordedCall("edit", {"path": "a.py", "old": "a", "new": "b"}, "Edited."),
        RecordedCall(
            "read", {"path": "b"}, "<system-reminder>a</system-reminder>\nb", first_line=7
        ),
    ]
    assert found.steps[1].inputs == [Input(unknown_characters=8)]


@pytest.mark.parametrize(
    "records",
    [
        [
            *claude_session(),
            claude("system", 30, subtype="compact_boundary", uuid="c", parentUuid=None),
            claude_user("s", 30, "c", "So far.", isCompactSummary=True),
            claude_user("u4", 31, "s", "More."),
            *claude_reply("a4", 34, "u4", 900, says("Ok.")),
        ],
        [
            *pi_session(),
            {"type": "compaction", "id": "c", "parentId": "a3", "summary": "So far."},
            pi_entry("u4", 31, "c", "user", "More."),
            pi_reply("aborted", 31, "u4", 0, says("O")),
            pi_reply("a4", 32, "aborted", 900, says("Ok.")),
        ],
        [
            *codex_session(),
            codex_message(29, "assistant", "So far."),
            codex(29, "token_usage_record", response_id="r", usage={"input_tokens": 3_100}),
            codex(30, "compacted", message="So far.", compaction_response_id="r"),
            codex_message(31, "user", "More."),
            codex_message(34, "assistant", "Ok."),
            codex_count(34, 900),
        ],
    ],
    ids=["claude-code", "pi", "codex"],
)
def test_a_compaction_comes_before_the_next_step(tmp_path, records):
    (found,) = recordings(write(tmp_path / "s1.jsonl", records))
    assert outline(found) == ["Reading.", "shell", "Done.", "Ok."]
    assert (found.steps[-1].summary, found.steps[-1].inputs) == ("So far.", [Input("More.")])


PATCH = "*** Begin Patch\n-a\n+b\n*** End Patch"


@pytest.mark.parametrize(
    ("name", "written", "tool", "arguments"),
    [
        (
            "exec",
            'await tools.exec_command({cmd: "cat " + \'"a"\'})',
            "shell",
            {"command": 'cat "a"'},
        ),
        ("exec", f"await tools.apply_patch({json.dumps(PATCH)})", "edit", {"patch": PATCH}),
        ("exec", "text(1 + 1)", "other", {"input": "text(1 + 1)"}),
        ("apply_patch", PATCH, "edit", {"patch": PATCH}),
        ("shell", json.dumps({"command": ["apply_patch", PATCH]}), "edit", {"patch": PATCH}),
        ("exec_command", '{"cmd": "ls', "shell", {"input": '{"cmd": "ls'}),
    ],
)
def test_codex_s_calls_are_unwrapped(name, written, tool, arguments):
    assert call_of(name, written) == RecordedCall(tool, arguments)


@pytest.mark.parametrize(
    "output",
    [
        "Exit code: 2\nWall time: 0 seconds\nOutput:\nno\nsuch file",
        json.dumps({"output": "no\nsuch file", "metadata": {"exit_code": 2}}),
        [
            "Script completed\nWall time 0.6 seconds\nOutput:\n",
            json.dumps({"exit_code": 2, "output": "no\nsuch file"}),
        ],
    ],
)
def test_codex_s_results_are_unwrapped(output):
    complete(made := RecordedCall("shell", {}), output)
    assert (made.result, made.is_error) == ("no\nsuch file", True)


async def test_warmline_s_pointers_folds_and_recalls_are_undone(timed_bench):
    bench = timed_bench
    bench.settings('[roles.headless]\nkeepalive = "off"')
    (bench.workspace / "a.py").write_text(TEXT)
    steps = [call("read", path="a.py"), call("read", path="a.py", offset=5)]
    steps += [call("shell", command=f"seq {n}000 {n}400") for n in range(1, 8)]
    await bench.turn("Look.", steps, fold="auto")
    bench.clock.advance(86_400)
    recall = call("use", name="recall", arguments={"handle": 9})
    await bench.turn("Go on.", [recall], continue_latest=True, fold="auto")
    assert bench.shown(ToolFinished)[1].unshortened
    assert bench.shown(Folded)

    (found,) = recordings(*Path(os.environ["WARMLINE_HOME"]).glob("projects/*/sessions/*.jsonl"))

    assert outline(found) == ["read", "read", *["shell"] * 7, "done", "done"]
    whole, part = (step.calls[0] for step in found.steps[:2])
    assert (whole.result, part.result, part.first_line) == (TEXT, "\n".join(stores.FILE[4:]), 5)
    assert Input("Go on.") in found.steps[-1].inputs
    assert found.workspace == str(bench.workspace)


async def test_what_a_provider_refused_is_not_replayed(timed_bench):
    bench = timed_bench
    bench.settings('[roles.headless]\nkeepalive = "off"')
    (bench.workspace / "a.py").write_text("unwelcome")
    steps = [call("read", path="a.py"), Answer("done"), Answer("done")]
    bench.lab.script = lambda each: Fault(400) if b"unwelcome" in each.body else steps.pop(0)
    for prompt in ("Look.", "This is unwelcome."):
        async with bench.agent(continue_latest=prompt != "Look.") as agent:
            with pytest.raises(WarmlineError):
                await agent.turn(Text(prompt))
            agent.allow_recovery()
            await agent.turn()

    (found,) = recordings(*Path(os.environ["WARMLINE_HOME"]).glob("projects/*/sessions/*.jsonl"))

    assert outline(found) == ["read", "done", "done"]
    assert found.steps[0].calls[0].result == bench.shown(Withdrawn)[0].text
    assert [each.text for step in found.steps for each in step.inputs if each.text] == ["Look."]


@pytest.mark.peers
@pytest.mark.parametrize("peer", ["claude-code", "codex", "pi"])
def test_a_real_client_s_store(tmp_path, peer):
    run = run_peer(peer, "compaction", tmp_path)
    user = run.users["first"]
    (found,) = recordings(user.home, warn=lambda _: None)
    assert found.workspace == str(user.workspace)
    assert found.steps[0].calls[0].result.strip() == repository.FILES["customs.txt"].strip()
    assert [step.summary is not None for step in found.steps] == [False] * 4 + [True, False]
