"""The HTML report, in Chromium."""

import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.transcripts import SONNET, audit, iso, reply, run, write
from warmline.profiler.audit import rows as audit_rows


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser, tmp_path):
    """Any error in the page, or any request that it makes, fails the test."""
    complaints = []
    page = browser.new_page(offline=True, timezone_id="America/Lima")
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message))
    page.on("request", lambda sent: sent.is_navigation_request() or complaints.append(sent))

    def open_page(*arguments):
        run("audit", *arguments, "--html", tmp_path / "audit.html")
        page.goto((tmp_path / "audit.html").as_uri())
        return page

    yield open_page
    page.close()
    assert complaints == []


def row(at, session="s", **cells):
    counts = {"prompt": 20_000, "cache_read": 0, "cache_write": 20_000, "output": 10}
    return {"timestamp": iso(at), "model": SONNET, "session": session} | counts | cells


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


def test_a_keyboard_reaches_the_breaks_of_the_thread_that_wasted_most(tmp_path, open_page):
    records = [reply("main", 0, 0, 9000)]
    for agent in range(8):
        where = {"isSidechain": True, "agentId": f"long{agent}"}
        records += [
            reply(f"{agent}-{n}", n, 9000 * bool(n), 9000 * (not n), **where) for n in range(5)
        ]
    where = {"isSidechain": True, "agentId": "short"}
    records += [reply("a", 0, 0, 30_000, **where), reply("b", 900, 0, 31_000, **where)]
    page = open_page(write(tmp_path / "s.jsonl", records))
    page.locator("#thread").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#steps + .readout")).to_contain_text("Step 1, 2026-06-01")
    while page.evaluate("document.activeElement.textContent") != "Step 2":
        page.keyboard.press("Tab")
    expect(page.locator("#steps + .readout")).to_contain_text("expired: idle 15m00s")
    expect(page.locator("#breaks tbody tr")).to_contain_text(["$0.10"])


def test_a_narrow_dark_screen_shows_every_amount(corpus, open_page):
    page = open_page(corpus)
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 22, 28)")
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")
    overflowing = (
        "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.id)"
    )
    assert page.eval_on_selector_all(".scroll", overflowing) == []
    expect(page.locator("#by-project td").filter(has_text="$").first).to_be_visible()


def test_the_page_shows_the_trend_people_and_content(corpus, tmp_path, open_page):
    rows = [row(86_400 * 40 + n, user="ana", team="payments") for n in range(2)]
    page = open_page(corpus, write(tmp_path / "usage.jsonl", rows))
    page.locator("[data-tab=by-month]").click()
    expect(page.locator("#by-month .name")).to_have_text(["2026-06", "2026-07"])
    expect(page.locator("#by-user")).to_contain_text("ana")
    page.locator("[data-tab=by-team]").click()
    expect(page.locator("#by-team")).to_contain_text("payments")
    expect(page.locator("#by-month")).to_be_visible()
    expect(page.locator("#content")).to_contain_text("Command output")


def test_the_headline_says_what_it_leaves_out(tmp_path, open_page):
    stated = [row(at, model="house-7b", dollars=18.75) for at in (0, 10)]
    page = open_page(write(tmp_path / "usage.jsonl", stated))
    expect(page.locator("h1")).to_contain_text("$37.50 was spent; how much was wasted is unknown")
    expect(page.locator("#breaks td").last).to_have_text("unpriced")

    page = open_page(write(tmp_path / "usage.jsonl", [*stated, row(0, "t"), row(10, "t")]))
    expect(page.locator("h1")).to_contain_text("$0.0690 of $0.15")
    expect(page.locator(".warning")).to_contain_text("unknown for 2 of 4 calls")
    expect(page.locator(".figures")).to_contain_text("$37.65")


def test_what_may_make_the_headline_wrong_stands_beside_it(tmp_path, open_page):
    sums = write(tmp_path / "sums.jsonl", [row(10, requests=40)])
    page = open_page(sums, write(tmp_path / "calls.jsonl", [row(0, cost_eur=2)]))
    expect(page.locator("header")).to_contain_text("it counts twice")
    expect(page.locator("header")).to_contain_text("may be incomplete")


def test_an_export_s_page_shows_its_latest_week_and_no_empty_table(tmp_path, open_page):
    rows = [row(604_800 * week + at, f"s{week}") for week in range(16) for at in (0, 10)]
    page = open_page(write(tmp_path / "usage.jsonl", [*rows, row(86_400)]))
    expect(page.locator("#by-week")).to_be_visible()
    assert page.locator("#by-week").evaluate("box => box.scrollHeight == box.clientHeight")
    expect(page.locator("#by-model")).to_be_visible()
    expect(page.locator("#by-project")).to_have_count(0)
    expect(page.get_by_text("Waiting for")).to_have_count(0)


def test_one_call_has_no_blank_chart(tmp_path, open_page):
    page = open_page(write(tmp_path / "usage.jsonl", [row(0)]))
    bar_in_the_middle = """canvas =>
        canvas.getContext("2d").getImageData(canvas.width / 2 + 20, 0, 1, canvas.height)
            .data.filter((alpha, i) => i % 4 == 3 && alpha).length > 150"""
    expect(page.locator(".chart")).to_have_count(2)
    for canvas in page.locator(".chart canvas").element_handles():
        page.wait_for_function(bar_in_the_middle, arg=canvas)


def test_sorting_a_cut_table_by_cost_finds_the_dearest(tmp_path, open_page):
    rows = [row(at, f"s{number}") for number in range(520) for at in (0, 10)]
    page = open_page(write(tmp_path / "usage.jsonl", [*rows, row(0, "dearest", output=99_000)]))
    page.locator("[data-tab=by-session]").click()
    page.locator("#by-session").get_by_role("button", name="Cost").click()
    expect(page.locator("#by-session .name").first).to_have_text("dearest")
    expect(page.locator("#by-session caption")).to_contain_text("of 521")


@pytest.fixture
def in_tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        audit_rows._day.cache_clear()
        yield
    time.tzset()
    audit_rows._day.cache_clear()


def test_names_are_whole_and_all_times_are_in_one_stated_zone(tmp_path, open_page, in_tokyo):
    names = {"session": "a-very-long-session-id-0123456789", "project": "payments/api"}
    late = [row(at, **names) for at in (4 * 3600, 5 * 3600)]
    page = open_page(write(tmp_path / "usage.jsonl", late))
    expect(page.locator("#thread")).to_contain_text(" · ".join(names.values()))
    expect(page.locator("header")).to_contain_text("2026-06-02 · gateway")
    expect(page.locator("header")).to_contain_text("times are in JST")
    for table in ("#dearest", "#breaks"):
        expect(page.locator(table)).to_contain_text("2026-06-02 02:00")
    expect(page.locator("#dearest")).to_contain_text(names["session"])
