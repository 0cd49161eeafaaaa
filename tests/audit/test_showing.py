import csv
import io
import json
import os
import pty
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.transcripts import Corpus, audit, prompt, reply, run, write
from warmline.errors import InputError

HOSTILE = '=1+1</script><img src=x onerror="document.title=1">\x1b[2J'


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    corpus = Corpus(tmp_path_factory.mktemp("corpus"))
    for day in range(6):
        corpus.add_session(120, day=day)
    return corpus.folder


@pytest.fixture
def hostile(tmp_path):
    place = {"cwd": HOSTILE, "sessionId": HOSTILE}
    records = [
        prompt(0, f"My secret plan {HOSTILE}", **place),
        reply("a", 0, 0, 20_000, **place),
        reply("b", 9, 0, 21_000, model=HOSTILE, **place),
    ]
    return write(tmp_path / "s.jsonl", records)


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


@pytest.fixture
def open_page(tmp_path):
    """Any error in the page, or any request that it makes, fails the test."""
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    complaints = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message))
        page.on("request", lambda sent: sent.is_navigation_request() or complaints.append(sent))

        def open_page(*arguments):
            run("audit", *arguments, "--html", tmp_path / "audit.html")
            page.goto((tmp_path / "audit.html").as_uri())
            return page

        yield open_page
    assert complaints == []


RED_PIXELS = """canvas => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, i) => i % 4 == 0 && red == 0xd6 && data[i + 1] == 0x45);
}"""


def test_the_page_draws_its_charts_and_sorts_its_tables_offline(corpus, open_page):
    page, report = open_page(corpus), audit(corpus)
    expect(page.locator("h1")).to_contain_text(f"${report['wasted']:.2f}")
    for chart in ("costs", "waits", "steps"):
        page.wait_for_function(RED_PIXELS, arg=page.locator(f"#{chart} canvas").element_handle())
    page.locator("#waits .u-over").hover()
    expect(page.locator("#waits + .readout")).to_contain_text("rewrote the cache")

    page.locator("[data-tab=by-session]").click()
    table = page.locator("#by-session")
    table.get_by_role("button", name="Read", exact=True).click()
    by_reads = sorted(report["by"]["session"], key=lambda line: -line["cache_read"])
    expect(table.locator(".name")).to_have_text([line["name"] for line in by_reads])
    table.get_by_role("link").last.click()
    chosen = page.evaluate("data.timelines[document.getElementById('thread').selectedIndex]")
    assert chosen["session"] == by_reads[-1]["name"]

    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_the_page_quotes_prompts_only_when_asked_and_only_as_text(hostile, open_page, tmp_path):
    open_page(hostile)
    assert "secret" not in (tmp_path / "audit.html").read_text()
    page = open_page(hostile, "--with-prompts")
    expect(page.locator("#prompt")).to_contain_text("My secret plan =1+1</script><img")
    expect(page.locator("#by-project .name")).to_contain_text("</script><img")
    assert page.locator("img").count() == 0
