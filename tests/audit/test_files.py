"""Files as they really are on disk, where they are looked for, and the index of them."""

import math
import os

import pytest

from tests.support.transcripts import (
    Corpus,
    audit,
    kinds,
    lines,
    prompt,
    reply,
    result,
    run,
    totals,
    write,
)
from warmline.errors import InputError
from warmline.profiler.audit import summaries
from warmline.profiler.transcripts import source

RECORDS = [
    prompt(0),
    reply("a", 0, 0, 20_000),
    result(1, "two\u2028lines"),
    reply("b", 10, 20_000, 500),
]
CLEAN = lines(RECORDS)
TOTALS = (2, 0, 20_500, 20_000, 20)
CUT = lines([reply("c", 20, 20_500, 9)]).partition("✓".encode()[1:])[0]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN.replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(b"\xef\xbb\xbf" + lines(RECORDS[1:]), id="BOM"),
        pytest.param(b"\n" + CLEAN.replace(b"\n", b"\n \r\n\n"), id="blank lines"),
        pytest.param(CLEAN + CUT, id="cut mid-character"),
        pytest.param(lines(RECORDS[:3]) + CUT + lines(RECORDS[3:]), id="resumed after a crash"),
        pytest.param(CLEAN.rstrip(), id="no last newline"),
        pytest.param(lines(RECORDS[:2]) + lines(RECORDS[2:]).replace(b"\n", b"", 1), id="joined"),
        pytest.param(CLEAN.replace(b"\n", b""), id="all on one line"),
        pytest.param(CLEAN.replace(b"Done.", b"\\ud83d"), id="half a surrogate pair"),
        pytest.param(CLEAN.replace(b"/code/app", b"/caf\xe9"), id="not UTF-8"),
        pytest.param(CLEAN.replace(b'"content": [', b'"content": [null, '), id="null block"),
        pytest.param(b'[1]\n{"type": "new", "message": 7}\nnoise\n' + CLEAN, id="strangers"),
        pytest.param(CLEAN + b'{"data": ' + b"[" * 100_000 + b"\n", id="deep nesting"),
    ],
)
def test_an_untidy_file_gives_the_same_totals(tmp_path, content):
    (tmp_path / "s.jsonl").write_bytes(content)
    (tmp_path / "empty.jsonl").touch()
    assert totals(tmp_path) == TOTALS
    assert kinds(tmp_path) == ["cold_start", None]


@pytest.mark.parametrize("chunk", [1, 7, len(lines(RECORDS[:1])), 10_000])
def test_lines_are_whole_wherever_a_read_ends(tmp_path, chunk):
    (tmp_path / "s.jsonl").write_bytes(CLEAN.rstrip())
    assert list(source.Source(tmp_path / "s.jsonl", chunk).records(dict)) == RECORDS


def test_a_line_past_the_limit_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MOST_BYTES", 2**20)
    write(tmp_path / "s.jsonl", RECORDS)
    write(tmp_path / "long.jsonl", [RECORDS[0], prompt(1, "x" * 2**21)])
    assert "long.jsonl: a line is longer than 1 MB" in run("audit", tmp_path).stderr


def test_skipped_records_are_counted_and_shown(tmp_path):
    bad = [reply("x", 1, -5, 0), reply("y", 1, 0, 5) | {"timestamp": "soon"}]
    (tmp_path / "s.jsonl").write_bytes(CLEAN + lines(bad) + b"{oops\n" + CUT)
    reasons = ["unexpected shape", "no valid time", "damaged", "unfinished last line"]
    assert audit(tmp_path)["skipped"] == dict.fromkeys(reasons, 1)
    assert "Skipped: 1 unexpected shape, 1 no valid time" in run("audit", tmp_path).stdout


@pytest.mark.parametrize("name", ["a b [x]*", "設定", "-dash", "x.jsonl", os.fsdecode(b"caf\xe9")])
def test_odd_folder_names_and_links_back_to_them(tmp_path, name):
    records = [{key: each[key] for key in ("type", "timestamp", "message")} for each in RECORDS]
    write(tmp_path / name / f"{name}.jsonl", records)
    (tmp_path / name / "loop").symlink_to(tmp_path)
    assert totals(tmp_path) == totals(tmp_path, tmp_path / name) == TOTALS


def test_unreadable_files_are_named_and_the_rest_go_on(tmp_path):
    write(tmp_path / "s.jsonl", RECORDS)
    (tmp_path / "gone.jsonl").symlink_to("nowhere")
    (tmp_path / "torn.jsonl.zst").write_bytes(b"not zstd at all")
    (tmp_path / "opencode.db").write_bytes(b"SQLite format 3\0" + b"x" * 999)
    (tmp_path / "wide.jsonl").write_bytes(CLEAN.decode().encode("utf-16"))
    (tmp_path / "noise.jsonl").write_bytes(bytes(range(256)))
    os.mkfifo(tmp_path / "pipe.jsonl")
    for _ in range(2):
        warnings = run("audit", tmp_path).stderr
        for name in ("gone", "torn", "opencode", "wide", "noise", "pipe"):
            assert f"Cannot read {tmp_path / name}." in warnings
    assert totals(tmp_path) == TOTALS


def test_finding_only_skipped_records_says_why_they_were(tmp_path):
    with pytest.raises(InputError, match="Skipped: 1 no valid time"):
        run("audit", write(tmp_path / "s.jsonl", [RECORDS[1] | {"timestamp": "soon"}]))


def test_a_missing_number_as_pandas_writes_it_does_not_lose_the_call(tmp_path):
    row = {"timestamp": "2026-12-01", "model": "m", "prompt": 9, "output": 1, "dollars": math.nan}
    assert totals(write(tmp_path / "usage.jsonl", [row])) == (1, 9, 0, 0, 1)


def test_the_index_changes_no_byte_of_the_report(tmp_path):
    write(tmp_path / "s.jsonl", RECORDS)
    assert run("audit", tmp_path, "--json").stdout == run("audit", tmp_path, "--json").stdout


def test_finding_nothing_says_where_it_looked(scratch_home):
    with pytest.raises(InputError, match="Found no model calls") as error:
        run("audit")
    assert f"{scratch_home}/.claude/projects" in str(error.value)
    assert f"{scratch_home}/.codex/sessions" in str(error.value)
    assert error.value.exit_code == 2


@pytest.mark.parametrize(
    ("variable", "inside"),
    [
        (None, ".claude/projects"),
        (None, ".config/claude/projects"),
        (None, ".codex/archived_sessions"),
        (None, ".omp/agent/sessions"),
        (None, ".omp/profiles/work/agent/sessions"),
        (None, ".cline/data/sessions"),
        ("XDG_DATA_HOME", "omp/sessions"),
        ("PI_CODING_AGENT_SESSION_DIR", ""),
        ("CLINE_DIR", "data/sessions"),
        ("CLINE_DATA_DIR", "sessions"),
        ("CLINE_SESSION_DATA_DIR", ""),
        ("CLAUDE_CONFIG_DIR", "projects"),
        ("XDG_CONFIG_HOME", "claude/projects"),
        ("XDG_DATA_HOME", "kilo"),
        ("CODEX_HOME", "sessions"),
        ("OPENCODE_DATA_DIR", ""),
        ("GEMINI_CLI_HOME", ".gemini/tmp"),
        ("PI_CODING_AGENT_DIR", "sessions"),
        ("DSH_HOME", "sessions"),
    ],
)
def test_default_folders_and_their_variables(scratch_home, tmp_path, monkeypatch, variable, inside):
    if variable:
        monkeypatch.setenv(variable, str(tmp_path))
    write((tmp_path if variable else scratch_home) / inside / "x/s.jsonl", RECORDS)
    assert totals() == TOTALS


@pytest.mark.parametrize("variable", ["OPENCODE_DB", "KILO_DB"])
def test_a_variable_may_name_the_store_itself(tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, str(write(tmp_path / "store", RECORDS)))
    assert totals() == TOTALS


@pytest.fixture
def reads(monkeypatch):
    names = []
    read = summaries.read_in_parts

    def noted(source, take):
        names.append(source.path.name)
        return read(source, take)

    monkeypatch.setattr(summaries, "read_in_parts", noted)
    return names


def test_a_second_audit_reads_only_what_changed(tmp_path, reads):
    write(tmp_path / "s.jsonl", RECORDS)
    other = write(tmp_path / "t.jsonl", [reply("t", 0, 0, 7000)])
    first = audit(tmp_path)
    reads.clear()
    assert (audit(tmp_path), reads) == (first, [])

    status = other.stat()
    write(other, [reply("t", 0, 0, 9000)])
    os.utime(other, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (totals(tmp_path)[2], reads) == (29_500, ["t.jsonl"])

    other.unlink()
    assert totals(tmp_path) == TOTALS


def test_a_fork_takes_over_its_copies_when_the_original_is_deleted(tmp_path):
    original = write(tmp_path / "s.jsonl", RECORDS)
    write(tmp_path / "fork.jsonl", [*RECORDS, reply("c", 20, 20_500, 9)])
    before = totals(tmp_path)
    original.unlink()
    assert totals(tmp_path) == before


@pytest.mark.parametrize("content", [b"", b"\xc1 damaged", b"\x82\xa6format\x63\xa7edition\xa1x"])
def test_a_damaged_or_newer_index_is_rebuilt(tmp_path, scratch_home, content):
    write(tmp_path / "s.jsonl", RECORDS)
    audit(tmp_path)
    index = scratch_home / "warmline/audit.index"
    assert index.stat().st_mode & 0o077 == 0
    assert b"Fix the bug" not in index.read_bytes()
    index.write_bytes(content)
    assert totals(tmp_path) == TOTALS


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_workers_give_the_same_report(tmp_path, scratch_home, monkeypatch):
    corpus = Corpus(tmp_path)
    for day in range(20):
        corpus.add_session(10, day=day)
    alone = audit(tmp_path)
    (scratch_home / "warmline/audit.index").unlink()
    monkeypatch.setattr(summaries, "_BYTES_FOR_WORKERS", 0)
    assert audit(tmp_path) == alone


TABLE = """\
timestamp,model,session,prompt,cache_read,cache_write,output
2026-06-01T12:00:00Z,claude-sonnet-4-6,s,20000,0,20000,10
2026-06-01T12:00:10Z,claude-sonnet-4-6,s,20500,20000,500,10
"""
HEADER, *ROWS = TABLE.splitlines(keepends=True)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "Usage for June\n\n" + TABLE.replace(",", ";") + ";;;;;;\n",
        TABLE.replace(",", "\t"),
        TABLE.replace(",", ", ").replace("cache_read", "Cache Read"),
        TABLE.replace("20500", '"20,500"').replace(",10\n", ",10.0\n"),
        TABLE.replace("2026-06-01T12:00:10Z", "1780315210").replace("prompt", "prompt_tokens"),
        HEADER + "".join(reversed(ROWS)),
        TABLE + "Total,,,40500,20000,20500,20\n",
    ],
)
def test_a_usage_table_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "usage.csv").write_text(text, newline="")
    assert totals(tmp_path) == TOTALS
    assert kinds(tmp_path) == ["cold_start", None]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("20500", "20.500", "line 3: prompt is '20.500'"),
        ("2026-06-01T12:00:10Z", "01/06/2026", "line 3: timestamp is '01/06/2026'"),
        ("prompt", "input_tokens", "line 2: give `prompt`"),
        ("20500", "500", "line 3: prompt is less than its cached tokens"),
        ("20500", "20,500", "line 3 has more cells than the header"),
    ],
)
def test_an_ambiguous_usage_table_is_refused_with_its_line(tmp_path, old, new, message):
    write(tmp_path / "s.jsonl", RECORDS)
    (tmp_path / "usage.csv").write_text(TABLE.replace(old, new))
    report = audit(tmp_path)
    assert message in report["unreadable"][0]
    assert report["totals"]["calls"] == 2


def test_stated_dollars_may_have_a_decimal_comma_or_be_missing(tmp_path):
    rows = ["2026-06-01;house-7b;10;1;0,25", "2026-06-01;house-7b;10;1;N/A"]
    text = "\n".join(["timestamp;model;prompt;output;dollars", *rows])
    (tmp_path / "usage.csv").write_text(text)
    report = audit(tmp_path)
    assert (report["totals"]["calls"], report["dollars"]) == (2, 0.25)


@pytest.mark.parametrize("command", [["audit"], ["compare", "--at", "2026-01-01"]])
def test_a_named_file_of_an_unknown_format_is_never_passed_over_in_silence(tmp_path, command):
    write(tmp_path / "s.jsonl", RECORDS)
    (tmp_path / "other.jsonl").write_text('{"hello": 1}\n')
    shown = run(*command, tmp_path / "s.jsonl", tmp_path / "other.jsonl")
    assert "other.jsonl: its format is not known" in shown.stderr
