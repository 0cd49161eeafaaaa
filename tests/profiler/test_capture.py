"""Captures, the gate that reads them, and the command that writes them."""

import json
import re
import signal
import stat
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.profiler.test_field_reports import ASK, BREAKS, HISTORY, NEXT, billed
from tests.support.requests import request, step, user, wired
from warmline.errors import InputError
from warmline.lab.provider import LabProvider
from warmline.lab.script import Answer
from warmline.profiler.capture import read_calls, read_request

FIXTURE = Path(__file__).parents[1] / "fixtures" / "capture-1.jsonl"
CLEAN = [request(*HISTORY), request(*HISTORY, *NEXT)]
PRUNED = BREAKS["a pruned result"][:2]
WARMLINE = [sys.executable, "-m", "warmline"]


@pytest.fixture
def capture(tmp_path):
    return tmp_path / "capture.jsonl"


def record(capture, bodies, **options):
    with wired(capture=capture, **options) as wire:
        for body in bodies:
            wire.send(
                body,
                headers={"x-api-key": "secret-1", "cookie": "secret-2"},
                params={"key": "secret-3"},
            )
        return wire


def test_a_capture_is_private_and_gives_back_calls_and_prompts(capture):
    wire = record(capture, PRUNED)
    assert stat.S_IMODE(capture.stat().st_mode) == 0o600
    assert b"secret" not in capture.read_bytes()
    assert list(read_calls(capture)) == wire.proxy.calls()
    assert [read_request(capture, n) for n in (1, 2)] == [
        each.prompt for each in wire.lab.exchanges
    ]


def test_a_capture_grows_with_new_content_only(capture):
    steps = [message for number in range(30) for message in step(f"s{number}")]
    record(capture, [request(ASK, *steps[:count]) for count in range(0, 61, 2)])
    assert capture.read_text().count("s0 line 0000") == 1
    calls = [line for line in capture.read_text().splitlines() if line.startswith('{"type":"call"')]
    assert len(calls[-1]) < 1.2 * len(calls[2])


def test_hashes_only_stores_no_text_and_still_gates(capture, cli):
    record(capture, PRUNED, hashes_only=True)
    assert not re.search("nothing more|parser|pruned\\]|Does read", capture.read_text())
    code, said = cli("check", capture)
    assert (code, "result_pruned at messages[2].content[0]" in said) == (1, True)
    assert "--hashes-only" in cli("diff", f"{capture}#1", f"{capture}#2")[1]


def test_a_capture_cut_anywhere_opens_and_can_be_added_to(capture, tmp_path):
    record(capture, CLEAN)
    whole, cut = capture.read_bytes(), tmp_path / "cut.jsonl"
    for length in [*range(whole.index(b"\n"), len(whole), 397), len(whole) - 2]:
        cut.write_bytes(whole[:length])
        assert len(list(read_calls(cut))) == len(
            re.findall(rb'"type":"call".*\n', whole[: length + 1])
        )
    record(cut, CLEAN)
    assert [call.number for call in read_calls(cut)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, ("result_pruned", 1)), ({"hashes_only": True}, ("cold_start", None))],
)
def test_a_break_across_two_runs_of_the_proxy_is_found(capture, options, expected):
    for body in PRUNED:
        record(capture, [body], **options)
    verdict = list(read_calls(capture))[-1].verdict
    assert (verdict.kind, verdict.predecessor) == expected


def test_what_a_capture_does_not_keep_is_not_taken_to_have_changed(capture):
    record(capture, [billed("1a", *HISTORY)])
    wire = record(capture, [billed("1a", *HISTORY, *NEXT)])
    # The second run's provider is a new one, with nothing cached.
    assert wire.proxy.calls()[0].verdict.kind == "unexplained"
    assert read_request(capture, 2).blocks == wire.lab.exchanges[0].prompt.blocks


def test_another_file_is_never_overwritten_and_a_capture_has_one_writer(capture, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a Warmline capture"):
        record(notes, [])
    assert notes.read_text() == "mine"
    with wired(capture=capture), pytest.raises(InputError, match="Another proxy"):
        record(capture, [])


@pytest.mark.parametrize(
    "untidy",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: b"\n" + text.replace(b"\n", b"\n \n"),
        lambda text: text.replace(b"\n", b""),
    ],
    ids=["from Windows", "blank lines", "records that share a line"],
)
def test_an_untidy_capture_reads_the_same(capture, untidy):
    capture.write_bytes(untidy(FIXTURE.read_bytes()))
    assert list(read_calls(capture)) == list(read_calls(FIXTURE))
    assert read_request(capture, 3) == read_request(FIXTURE, 3)


def test_a_capture_can_come_through_a_pipe():
    command = [*WARMLINE, "check", "/dev/stdin", "--allow", "system_text"]
    done = subprocess.run(command, input=FIXTURE.read_bytes(), capture_output=True)
    assert done.stdout.startswith(b"Passed: 3 requests")


def test_the_first_format_always_opens(cli):
    assert [call.verdict.kind for call in read_calls(FIXTURE)] == [
        "cold_start",
        None,
        "system_text",
    ]
    assert "system_text at system[0], byte 18" in cli("diff", f"{FIXTURE}#2", f"{FIXTURE}#3")[1]


@pytest.mark.parametrize(
    ("bodies", "options", "expected", "words"),
    [
        (CLEAN, [], 0, "Passed: 2 requests"),
        (CLEAN, ["--min-hit-rate", "0.4"], 0, "Passed"),
        (CLEAN, ["--min-hit-rate", "0.9"], 1, "below 90.0%"),
        (CLEAN, ["--min-hit-rate", "80"], 2, "from 0 to 1"),
        (CLEAN, ["--allow", "pruned"], 2, "Unknown kind"),
        (PRUNED, [], 1, "After   `[pruned]`"),
        (PRUNED, ["--json"], 1, '"passed":false'),
        (PRUNED, ["--allow", "compaction,result_pruned"], 0, "Passed"),
        ([], [], 2, "Nothing to check"),
        (CLEAN[:1], [], 2, "no request continued another"),
    ],
)
def test_the_gate(capture, cli, bodies, options, expected, words):
    record(capture, bodies)
    code, said = cli("check", capture, *options)
    assert code == expected
    assert words in said


def test_a_wait_is_not_the_clients_fault(capture, cli):
    with wired(capture=capture) as wire:
        wire.send(CLEAN[0])
        wire.clock.advance(400)
        assert wire.send(CLEAN[1]).kind == "expired"
    assert cli("check", capture)[0] == 0


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "Cannot read"),
        ("", "is empty"),
        ('{"messages": []}\n', "not a Warmline capture"),
        ('{"type":"warmline_capture","format":2}\n', "newer Warmline"),
        ('{"type":"warmline_capture","format":1}\n{"type":\n{}\n', "damaged at line 2"),
    ],
)
def test_an_unusable_capture_exits_2(capture, cli, content, words):
    if content is not None:
        capture.write_text(content)
    code, said = cli("check", capture)
    assert code == 2
    assert words in said


CLIENT = """
import json, os, sys, urllib.request
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
for body in json.load(open(sys.argv[1])):
    urllib.request.urlopen(url, json.dumps(body).encode()).read()
sys.exit(7)
"""


def test_a_command_runs_behind_the_proxy_and_gets_a_report(tmp_path):
    (bodies := tmp_path / "bodies.json").write_text(json.dumps(PRUNED))
    with LabProvider(lambda _: Answer("Done.")) as lab:
        command = [
            *WARMLINE,
            "proxy",
            "--upstream",
            lab.url,
            "--",
            sys.executable,
            "-c",
            CLIENT,
            bodies,
        ]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 7
    assert re.search(r"#2 .* first token .* BREAKS #1: result_pruned at messages\[2\]", done.stderr)
    assert "Request #2 after #1: result_pruned" in done.stdout


def test_a_serving_proxy_prints_json_until_it_is_stopped(tmp_path):
    with LabProvider(lambda _: Answer("Done.")) as lab:
        command = [*WARMLINE, "proxy", "--upstream", lab.url, "--port", "0", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, cwd=tmp_path, **pipes) as proxy:
            try:
                url = re.search(r"http://127.0.0.1:\d+", proxy.stderr.readline())[0]
                httpx2.post(f"{url}/v1/messages", json=request(user("Hi")), trust_env=False)
                assert json.loads(proxy.stdout.readline())["verdict"]["kind"] == "cold_start"
            finally:
                proxy.send_signal(signal.SIGTERM)
            assert json.loads(proxy.stdout.read())["totals"]["calls"] == 1
    assert proxy.returncode == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "--upstream"),
        (["--upstream", "127.0.0.1"], "is not an upstream"),
        (["--upstream", "http://me:secret@127.0.0.1"], "no credentials"),
        (["--upstream", "http://127.0.0.1", "--ttl", "long"], "such as 1h"),
        (["--upstream", "http://127.0.0.1", "--provider", "nobody"], "Unknown provider"),
    ],
)
def test_bad_options_exit_2(cli, options, words):
    code, said = cli("proxy", *options)
    assert (code, words in said, "secret" in said) == (2, True, False)
