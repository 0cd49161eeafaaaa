"""What reaches the model from the catalog, and when."""

import json
import os
import shutil
from contextlib import closing

import pytest

from tests.support.agents import CHAT, CLAUDE, MODELS, breaks, call, until
from tests.support.catalogs import (
    NO_DOWNLOADS,
    discover,
    listing_server,
    notes,
    put,
    results,
    tool,
    use,
)
from warmline.catalog.documents import COLLECTION, to_document
from warmline.catalog.entries import Entry
from warmline.catalog.inventory import Inventory
from warmline.catalog.names import MOST_BYTES, names_text, size
from warmline.config.places import Home
from warmline.lab.script import Answer, ScriptedCall
from warmline.search import open_index
from warmline.session.events import ToolFinished
from warmline.session.live import Notice
from warmline.session.store import project_folder
from warmline.wire.messages import Text

SQL_RULE = '---\npaths: ["db/*.sql", "!db/scratch.sql"]\n---\nNever drop a column.'


@pytest.fixture(autouse=True)
def no_downloads(bench):
    bench.settings(NO_DOWNLOADS)


def add_skill(folder, name, description="Cut a release", body="Tag it, then push.", more=""):
    text = f"---\ndescription: {description}\n{more}---\n{body}"
    return put(folder, f".claude/skills/{name}/SKILL.md", text)


def many_tools(count):
    words = "Convert the weather report of the city number {} into a chart. " * 4
    return [tool(f"chart_{n}", words.format(*[n] * 4), city="string") for n in range(count)]


async def compact(bench, agent):
    bench.lab.script = [Answer("## Goal\nGo on.")]
    await agent.parts.checkpoints.compact("asked")


async def test_the_head_is_the_same_and_the_first_request_barely_grows(bench, tmp_path):
    for count in (0, 527, 10_000):
        tools = listing_server("s", tmp_path / f"{count}.json", many_tools(count))
        bench.settings(NO_DOWNLOADS + tools * bool(count))
        async with bench.agent() as agent:
            await agent.parts.runtime.catalog.list_servers(wait_seconds=None)
            assert sum(bool(e.group) for e in agent.parts.runtime.catalog.entries.values()) == count
        await bench.turn("Chart the weather of the city number 300")
    heads = [json.dumps([each.json["tools"], each.json["system"]]) for each in bench.lab.exchanges]
    assert len(set(heads)) == 1
    assert len(bench.last.json["tools"]) == 10
    empty, *others = (len(each.body) for each in bench.lab.exchanges)
    assert all(0 < other - empty <= 4000 for other in others)
    assert "s__* (10,000): chart_0, chart_1" in notes(bench, "catalog")[-1]
    assert "\ns__chart_300 (tool): Convert" in notes(bench, "likely entries")[-1]


@pytest.mark.parametrize("count", [1, 12, 40, 527, 10_000])
@pytest.mark.parametrize("servers", [1, 68, 5_000])
def test_the_names_are_bounded_whatever_the_catalog(count, servers):
    skills = [Entry(f"技能{n}", "skill", '"说明"' * 300) for n in range(count)]
    tools = [
        Entry(f"s{n % servers}__t{n}", "tool", "", f"s{n % servers}", {}, remote_name="t")
        for n in range(count)
    ]
    text = names_text([*skills, *tools], ["服" * 60] * 9)
    assert size(text) <= MOST_BYTES + 10
    assert "技能0" in text
    assert "s0__*" in text


async def test_the_router_repeats_nothing_and_can_be_turned_off(bench):
    for number in range(25):
        add_skill(bench.workspace, f"s{number}", f"Handle the topic{number}")
    await bench.turn("topic7")
    await bench.turn("topic7", continue_latest=True)
    bench.settings(NO_DOWNLOADS + "router = false")
    await bench.turn("topic8", continue_latest=True)
    (likely,) = notes(bench, "likely entries")
    assert "s7 (skill): Handle the topic7" in likely


@pytest.mark.parametrize("model", MODELS)
async def test_a_skill_is_named_loaded_once_and_then_only_its_changes_come(bench, model):
    add_skill(bench.workspace, "release")
    await bench.turn("go", [discover("cut a release"), use("release")], model)
    assert "- release: Cut a release" in notes(bench, "catalog")[0]
    await bench.turn("again", [use("release")], model, continue_latest=True)
    assert "already loaded" in results(bench)[-1]
    assert bench.last.body.count(b"Tag it, then push.") == 1
    assert notes(bench, "catalog news") == []

    add_skill(bench.workspace, "release", body="Push first.")
    add_skill(bench.workspace, "triage", "Sort the bugs")
    await bench.turn("again", [use("release")], model, continue_latest=True)
    (news,) = notes(bench, "catalog news")
    assert "- triage: Sort the bugs\nChanged, so look again before use (1): release" in news
    assert "web_fetch" not in news
    assert results(bench)[-1].startswith("Push first.")
    assert len(notes(bench, "catalog")) == 1
    assert breaks(bench.lab.exchanges) == []


async def test_what_a_checkpoint_replaced_is_admitted_again(bench):
    add_skill(bench.workspace, "release", body="Tag it, then push. " * 900)
    items = [{"text": "Tag", "status": "completed"}, {"text": "Push"}]
    async with bench.agent() as agent:
        bench.lab.script = [use("release"), use("todo", items=items), Answer("done")]
        await agent.turn(Text("go"))
        logged = bench.shown(ToolFinished)[-1].todos
        assert [(item.text, item.status) for item in logged] == [
            ("Tag", "completed"),
            ("Push", "pending"),
        ]
        assert notes(bench, "todo") == []
        await compact(bench, agent)
        bench.lab.script = [use("release"), Answer("done")]
        await agent.turn(Text("again"))
    assert results(bench)[-1].startswith("Tag it")
    assert len(notes(bench, "catalog")) == 2
    assert notes(bench, "todo") == ['<note topic="todo">[x] Tag\n[ ] Push</note>']


@pytest.mark.parametrize("model", MODELS)
async def test_a_tool_is_defined_again_only_once_a_checkpoint_has_dropped_it(bench, model):
    async with bench.agent(model) as agent:
        for _ in range(2):
            bench.lab.script = [discover("web_fetch"), Answer("done")]
            await agent.turn(Text("go"))
            assert bench.last.body.count(b"A long one comes in parts") == 1
            await compact(bench, agent)
            assert bench.last.usage.cache_read


async def test_a_native_tool_becomes_text_on_a_route_without_that_form(bench):
    await bench.turn("go", [discover("web_fetch")], CLAUDE)
    assert b"tool_addition" in bench.last.body
    await bench.turn("again", model=CHAT, continue_latest=True)
    assert b"web_fetch (tool): Fetch the web page" in bench.last.body


async def test_a_personal_skills_own_files_can_be_read_once_it_is_loaded(bench, scratch_home):
    extra = put(add_skill(scratch_home, "release").parent, "steps.md", "Step one.")
    read = call("read", path=str(extra))
    await bench.turn("go", [read, use("release"), read], approve_all=False)
    before, loaded, after = results(bench)
    assert "Step one." not in before
    assert str(extra.parent) in loaded
    assert "Step one." in after


async def test_front_ends_get_every_skill_and_the_model_only_its_own(bench):
    add_skill(bench.workspace, "deploy", "Ship", "Ship it.", "disable-model-invocation: true\n")
    async with bench.agent() as agent:
        assert agent.commands() == {"deploy": "Ship"}
        assert "Ship it." in (await agent.expand_command("deploy", ""))[0].text
        assert await agent.expand_command("x", "") is None
    await bench.turn("go", [use("deploy")])
    assert "nothing named" in results(bench)[0]
    assert "deploy" not in notes(bench, "catalog")[0]


async def test_no_change_is_made_until_its_path_rule_has_been_read(bench):
    put(bench.workspace, ".claude/rules/sql.md", SQL_RULE)
    put(bench.workspace, ".claude/rules/tone.md", "Be kind.")
    names = ["db/scratch.sql", "db/a.sql", "db/b.sql"]
    writes = [ScriptedCall("write", {"path": name, "content": "x"}) for name in names]
    await bench.turn("go", [Answer(calls=writes), Answer(calls=writes[1:2])])
    assert ["Not run yet" in text for text in results(bench)] == [False, True, True, False]
    assert sorted(path.name for path in bench.workspace.glob("db/*")) == ["a.sql", "scratch.sql"]
    counts = [each.body.count(b"Never drop a column.</note>") for each in bench.lab.exchanges]
    assert counts == [0, 1, 1]
    assert all(each.body.count(b"Be kind.</note>") == 1 for each in bench.lab.exchanges)
    assert breaks(bench.lab.exchanges) == []


async def test_reading_a_file_brings_its_rule_and_a_command_is_held_too(bench):
    put(bench.workspace, ".claude/rules/sql.md", SQL_RULE)
    file = put(bench.workspace, "db/a.sql", "old")
    await bench.turn("go", [call("shell", command="echo lost > db/a.sql")])
    assert file.read_text() == "old"
    edit = call("edit", path="db/a.sql", old="old", new="new")
    await bench.turn("go", [call("read", path="db/a.sql"), edit])
    assert file.read_text() == "new"
    assert len(notes(bench, "policy sql")) == 2


async def test_a_command_is_held_before_it_creates_a_governed_file(bench):
    put(bench.workspace, ".claude/rules/sql.md", SQL_RULE)
    put(bench.workspace, ".claude/rules/all.md", '---\npaths: "*"\n---\nAny file.')
    steps = [call("shell", command=line) for line in ("echo hello", "mkdir db; touch db/new.sql")]
    await bench.turn("go", steps)
    harmless, held = results(bench)
    assert harmless.strip() == "hello"
    assert held.startswith("Not run yet: the policy all and sql")
    assert not (bench.workspace / "db").exists()


async def test_arguments_may_come_as_json_text(bench):
    steps = [call("use", name="todo", arguments=text) for text in ('{"items": []}', "{", "[]")]
    await bench.turn("go", steps)
    saved, *refused = results(bench)
    assert saved == "Saved: 0 of 0 done."
    assert refused == ["Invalid arguments: `arguments` must be a JSON object."] * 2


@pytest.mark.parametrize(
    "step", [use("critic", task="Look."), call("agent", role="critic", task="Look.")]
)
async def test_an_agent_definition_is_a_role_behind_the_same_head(bench, step):
    definition = "---\ndescription: Reviews\ntools: Read, Grep\n---\nFind the flaws."
    put(bench.workspace, ".claude/agents/critic.md", definition)
    await bench.turn("go", [step, call("write", path="x", content="x"), Answer("No flaws.")])
    parent, child = bench.lab.exchanges[:2]
    assert b"with the role critic. Find the flaws." in child.body
    assert b"You are read-only" in child.body
    assert child.json["tools"] == parent.json["tools"]
    assert results(bench) == ["No flaws."]
    assert not (bench.workspace / "x").exists()


async def test_search_syntax_in_a_query_is_plain_text(bench):
    add_skill(bench.workspace, "release")
    queries = ['release" OR (x', "NEAR(release", "text:release*", "-release ^ AND", "*", "\0'; --"]
    await bench.turn("go", [discover(query) for query in queries])
    assert all(text.startswith("release (skill)") for text in results(bench)[:4])
    assert all(text.startswith("Nothing in the catalog") for text in results(bench)[4:])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("skill", "Skipped the skill"),
        ("clash", "Using the built-in tool, not the skill"),
        ("model", "by words alone"),
        ("database", "Carrying on without the team's catalog"),
        ("index", "indexed in memory"),
    ],
)
async def test_the_agent_says_what_is_wrong_and_carries_on(bench, tmp_path, fault, message):
    add_skill(bench.workspace, "release")
    if fault == "skill":
        put(bench.workspace, ".claude/skills/bad/SKILL.md", "---\nname: [")
    elif fault == "clash":
        add_skill(bench.workspace, "todo", "Mine")
    elif fault == "model":
        bench.settings(f'[catalog]\nembeddings = "{tmp_path}"')
    elif fault == "database":
        bench.settings(NO_DOWNLOADS + f'database = "postgresql:///x?host={tmp_path}"')
    else:
        (project_folder(Home.find(), bench.workspace) / "catalog.sqlite").mkdir(parents=True)
    bench.lab.script = [discover("release"), discover("release"), Answer("done")]
    async with bench.agent() as agent:
        assert await agent.turn(Text("go")) == "done"
        await until(lambda: any(message in notice.text for notice in bench.shown(Notice)))
    assert results(bench)[0].startswith("release (skill): Cut a release")
    assert sum(message in notice.text for notice in bench.shown(Notice)) == 1


async def test_the_teams_entries_are_found_and_loaded_but_never_launched(bench, postgres_url):
    skill = Entry("oncall", "skill", "Answer a page at night", body="Check the dashboards.")
    remote = Entry("pager__ack", "tool", "Acknowledge a page", schema={"type": "object"})
    with closing(open_index(postgres_url, COLLECTION, "off")) as index:
        index.sync(map(to_document, [skill, remote]))
    bench.settings(NO_DOWNLOADS + f'database = "{postgres_url}"')
    bench.lab.script = [discover("night"), use("oncall"), use("pager__ack"), Answer("done")]
    async with bench.agent() as agent:
        await until(lambda: "oncall" in agent.parts.runtime.catalog.entries)
        await agent.turn(Text("go"))
    found, loaded, described = results(bench)
    assert found.startswith("oncall (skill): Answer a page at night")
    assert loaded == "Check the dashboards."
    assert "no server here offers it" in described
    # A server wrote that description, and a note may travel as a system message.
    assert "pager__ack" in notes(bench, "catalog")[0]
    assert "Acknowledge" not in notes(bench, "catalog")[0]
    assert breaks(bench.lab.exchanges) == []


def test_entries_rank_alike_wherever_they_are_kept(bench, postgres_url):
    def ranking():
        found = Inventory(bench.workspace, os.environ, pytest.fail).search("rain report", 8)
        return [entry.name for entry in found]

    texts = ["Report rain", "Rain in Spain on the plain", *(f"Report number {n}" for n in range(9))]
    skills = [Entry(f"s{n}", "skill", text, body="Steps.") for n, text in enumerate(texts)]
    bench.settings(NO_DOWNLOADS)
    for skill in skills:
        add_skill(bench.workspace, skill.name, skill.description)
    all_local = ranking()
    with closing(open_index(postgres_url, COLLECTION, "off")) as index:
        index.sync(map(to_document, skills[1::2]))
    for skill in skills[1::2]:
        shutil.rmtree(bench.workspace / ".claude/skills" / skill.name)
    bench.settings(NO_DOWNLOADS + f'database = "{postgres_url}"')
    assert ranking() == all_local
    assert all_local[:2] == ["s0", "s1"]


def test_the_command_lines_listing_has_built_ins_and_configured_servers(bench, tmp_path):
    bench.settings(listing_server("s", tmp_path / "tools.json", [tool("a b.c")]))
    entries = Inventory(bench.workspace, os.environ, pytest.fail).entries()
    assert [entry.name for entry in entries] == ["recall", "s__a_b_c", "todo", "web_fetch"]
