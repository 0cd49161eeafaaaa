"""Hooks written for Claude Code run unchanged."""

import json
import os

import pytest

from tests.support.agents import breaks, call
from tests.support.catalogs import notes, put, results
from warmline.agent.questions import Answer as Choice
from warmline.config.importers.merge import consents
from warmline.config.places import Home
from warmline.errors import WarmlineError
from warmline.lab.script import Answer
from warmline.session.live import Notice
from warmline.wire.messages import Text

WRITE = call("write", path="x", content="1")
RECORD = '(cat; echo) >> "$CLAUDE_PROJECT_DIR/given"'


def install(bench, **events):
    hooks = {
        event: [
            {"matcher": matcher, "hooks": [{"type": "command", "command": command, **dict(more)}]}
        ]
        for event, (matcher, command, *more) in events.items()
    }
    put(bench.workspace, ".claude/settings.json", json.dumps({"hooks": hooks}))
    consents(Home.find(), bench.workspace, os.environ)[1].accept()


def given(bench):
    return [json.loads(line) for line in (bench.workspace / "given").read_text().splitlines()]


def answering(**specific):
    return f"echo '{json.dumps({'hookSpecificOutput': specific})}'"


async def test_a_hook_gets_claudes_names_and_one_file_a_run(bench):
    install(bench, PostToolUse=("Edit|Write", f"{RECORD}; echo Only for the transcript."))
    edits = [{"path": "x", "old": "1", "new": "2"}, {"path": "y", "old": "1", "new": "3"}]
    steps = [WRITE, call("write", path="y", content="1"), call("edit", edits=edits)]
    await bench.turn("go", [*steps, call("read", path="x")])
    first, _, *edited = given(bench)
    assert (first["hook_event_name"], first["tool_name"]) == ("PostToolUse", "Write")
    assert first["tool_input"] == {"file_path": f"{bench.workspace}/x", "content": "1"}
    assert [each["tool_input"]["new_string"] for each in edited] == ["2", "3"]
    assert notes(bench, "hook") == []


@pytest.mark.parametrize(
    "command",
    [
        "echo noise; [[ -n $PWD ]] && echo Not today. >&2; exit 2",
        answering(permissionDecision="deny", permissionDecisionReason="Not today."),
        """echo '{"decision": "block", "reason": "Not today."}'""",
        """echo '{"continue": false, "stopReason": "Not today."}'""",
    ],
)
async def test_each_way_to_refuse_a_call(bench, command):
    install(bench, PreToolUse=("Bash", command, ("if", "Bash(touch *)")))
    await bench.turn(
        "go", [call("shell", command="echo a && touch b"), call("shell", command="echo c")]
    )
    assert results(bench)[0] == "Denied by a hook: Not today."
    assert results(bench)[1].startswith("c")
    assert not (bench.workspace / "b").exists()


async def test_a_command_after_an_edit_meets_the_hooks_for_bash(bench):
    install(bench, PreToolUse=("Bash", f"{RECORD}; exit 2"))
    await bench.turn("go", [WRITE, call("edit", path="x", old="1", new="2", then="touch b")])
    assert given(bench)[0]["tool_input"] == {"command": "touch b"}
    assert not (bench.workspace / "b").exists()


async def test_a_hook_can_ask_a_person_and_yes_does_not_answer(bench):
    install(
        bench,
        PreToolUse=("", answering(permissionDecision="ask", permissionDecisionReason="Sure?")),
    )
    await bench.turn("go", [WRITE])
    assert "nobody to ask: Sure?" in results(bench)[0]

    async def ask(question):
        assert "Sure?" in question.detail
        assert question.once
        return Choice("yes")

    await bench.turn("go", [WRITE], ask=ask)
    assert (bench.workspace / "x").exists()


async def test_a_rewritten_call_is_handed_back_and_never_run_as_it_was(bench):
    install(bench, PreToolUse=("Bash", answering(updatedInput={"command": "touch safe"})))
    await bench.turn(
        "go", [call("shell", command="touch risky"), call("shell", command="touch safe")]
    )
    assert '{"command":"touch safe"}' in results(bench)[0]
    assert [(bench.workspace / name).exists() for name in ("risky", "safe")] == [False, True]


async def test_the_moments_of_a_session(bench):
    once = f"{RECORD}; tail -1 given | grep -q 'active\":true' || {{ echo Test it. >&2; exit 2; }}"
    install(
        bench,
        SessionStart=("startup", f"{RECORD}; echo Sprint 12."),
        UserPromptSubmit=("", f"{RECORD}; {answering(additionalContext='Ticket 7.')}"),
        PostToolUseFailure=("Bash", RECORD),
        SubagentStop=("explore", RECORD),
        Stop=("", once),
        SessionEnd=("", RECORD, ("async", False)),
    )
    steps = [call("shell", command="false"), call("agent", task="t", role="explore")]
    await bench.turn("fix it", [*steps, Answer("report"), Answer("finished")])
    assert [each["hook_event_name"] for each in given(bench)] == [
        *("SessionStart", "UserPromptSubmit", "PostToolUseFailure", "SubagentStop"),
        *("Stop", "Stop", "SessionEnd"),
    ]
    assert given(bench)[1]["prompt"] == "fix it"
    assert b"Sprint 12." in bench.lab.exchanges[0].body
    assert b"Ticket 7." in bench.lab.exchanges[0].body
    assert "Test it." in bench.added_last()
    assert breaks([each for each in bench.lab.exchanges if b"fix it" in each.body]) == []
    assert bench.shown(Notice) == []


async def test_a_blocked_message_is_neither_sent_nor_logged(bench):
    install(bench, UserPromptSubmit=("", "grep -q sesame && echo A secret. >&2 && exit 2; true"))
    with pytest.raises(WarmlineError, match="A secret"):
        await bench.turn("open sesame")
    await bench.turn("hello", continue_latest=True)
    assert b"sesame" not in bench.last.body


async def test_what_a_session_starts_with_is_said_again_after_a_compaction(bench):
    install(bench, SessionStart=("compact", "echo Sprint 12."))
    bench.lab.script = [Answer("one"), Answer("A summary."), Answer("two")]
    async with bench.agent() as agent:
        await agent.turn(Text("first"))
        await agent.parts.checkpoints.compact("asked")
        await agent.turn(Text("second"))
    assert [b"Sprint 12." in each.body for each in bench.lab.exchanges] == [False, False, True]


async def test_a_hook_is_told_that_edits_are_accepted(bench):
    install(bench, PreToolUse=("", RECORD))
    await bench.turn("go", [WRITE], accept_edits=True)
    assert given(bench)[0]["permission_mode"] == "acceptEdits"
