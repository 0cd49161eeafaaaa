import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support.transcripts import audit, reply, run, write
from warmline.errors import InputError


def test_the_report_fits_a_screen_and_leads_with_waste_and_three_actions(corpus, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")
    lines = run("audit", corpus).stdout.splitlines()
    assert lines[0].startswith(f"${audit(corpus)['wasted']:.2f} wasted")
    assert [line[:4] for line in lines if line[1:2] == "."] == ["1. $", "2. $", "3. $"]
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    assert "on a subscription they are equivalents" in "\n".join(lines)


def test_a_terminal_gets_a_progress_bar_on_standard_error(corpus):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "warmline", "audit", "--json", corpus]
    finished = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, check=True)
    assert "Reading █" in os.read(ours, 9999).decode()
    assert json.loads(finished.stdout)["totals"]["calls"] == 720
    os.close(ours)
    os.close(theirs)


def test_filters_narrow_every_figure(corpus):
    whole = audit(corpus)
    line = next(line for line in whole["by"]["project"] if line["name"] == "/code/app1")
    assert audit(corpus, "--project", "APP1")["wasted"] == pytest.approx(line["wasted"])
    day = whole["by"]["day"][1]
    one_day = audit(corpus, "--since", day["name"], "--until", day["name"])
    assert one_day["totals"]["calls"] == day["calls"]
    with pytest.raises(InputError, match="No call matches"):
        audit(corpus, "--agent", "codex")


def test_the_csv_adds_up_to_the_totals(corpus):
    rows = list(csv.DictReader(io.StringIO(run("audit", corpus, "--csv").stdout)))
    for name, total in audit(corpus)["totals"].items():
        assert sum(int(row[name]) for row in rows) == total
    assert len(run("audit", corpus, "--csv", "--by", "project").stdout.splitlines()) == 4


def test_transcript_text_stays_text_on_the_terminal_and_in_a_spreadsheet(hostile):
    for arguments in ([], ["--by", "project"], ["--by", "model"], ["--csv"]):
        assert "\\x1b[2J" in run("audit", hostile, *arguments).stdout
    row = next(csv.DictReader(io.StringIO(run("audit", hostile, "--csv").stdout)))
    assert row["project"].startswith("'=1+1")


def test_the_page_never_overwrites_a_transcript(hostile):
    before = hostile.read_bytes()
    with pytest.raises(InputError, match="one of the transcripts"):
        run("audit", hostile, "--html", hostile)
    assert hostile.read_bytes() == before


def test_a_long_action_keeps_its_label(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    records = [reply(f"m{n}", n, 0, 30_000 - n) for n in range(6)]
    records += [reply(f"n{n}", 10 + n, 29_995 + n, 1) for n in range(60)]
    shown = run("audit", write(tmp_path / "s.jsonl", records)).stdout
    assert "5 after the prompt shrank (inferred)" in " ".join(shown.split())
