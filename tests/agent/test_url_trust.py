"""A resumed session, and the base URL that a repository's settings gave it."""

import json

import pytest

from tests.support.agents import CLAUDE, split
from tests.support.bench_fixtures import bench
from tests.support.catalogs import put
from warmline.agent.factory import open_agent
from warmline.agent.session_manager import SessionManager
from warmline.config.places import Home
from warmline.config.trust import set_trust
from warmline.errors import InputError
from warmline.lab.script import Answer
from warmline.session.store import find_log
from warmline.wire.messages import Text

__all__ = ["bench"]
OPUS = "anthropic/claude-opus-4-6"
REFUSAL = r"no longer trusted.*`warmline trust`.*--base-url"


@pytest.fixture
def url(bench):
    bench.lab.script = lambda _: Answer("done")
    return bench.base_url(CLAUDE)


def repository_sets(bench, text, *, trusted):
    put(bench.workspace, ".warmline/config.toml", text)
    if trusted is not None:
        set_trust(Home.find(), bench.workspace, trusted=trusted)


async def turn(bench, **choices):
    options, services = split(**{"workspace": bench.workspace} | choices)
    async with open_agent(options, bench.events.append, services) as agent:
        await agent.turn(Text("go"))
        return agent.id


def as_first_release(session):
    path = find_log(Home.find(), session)
    events = [json.loads(line) for line in path.read_text().splitlines()]
    [route] = [event["route"] for event in events if event.get("type") == "started"]
    del route["url_source"]
    path.write_text("".join(json.dumps(each, separators=(",", ":")) + "\n" for each in events))


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("ending", ["revoked", "edited", "emptied"])
async def test_nothing_is_sent_once_trust_has_ended(bench, url, tmp_path, ending, is_old):
    setting = f'base_url = "{url}/"\n'
    repository_sets(bench, setting, trusted=True)
    session = await turn(bench, model=CLAUDE)
    if is_old:
        as_first_release(session)
    text = {"revoked": setting, "edited": f"{setting}# New.\n", "emptied": ""}[ending]
    repository_sets(bench, text, trusted=False if ending == "revoked" else None)
    for choices in ({}, {"model": OPUS}, {"workspace": tmp_path}):
        with pytest.raises(InputError, match=REFUSAL):
            await turn(bench, resume=session, **choices)
    assert len(bench.lab.exchanges) == 1


@pytest.mark.parametrize("way_on", ["trust", "flag"])
async def test_trust_or_the_flag_gets_it_going_for_good(bench, url, tmp_path, way_on):
    repository_sets(bench, f'base_url = "{url}"', trusted=True)
    session = await turn(bench, model=CLAUDE)
    repository_sets(bench, f'base_url = "{url}"\n', trusted=way_on == "trust")
    await turn(bench, resume=session, base_url=url if way_on == "flag" else None)
    await turn(bench, resume=session, workspace=tmp_path)
    assert len(bench.lab.exchanges) == 3


async def test_a_switch_of_model_or_a_clear_does_not_make_it_the_users(bench, url, tmp_path):
    repository_sets(bench, f'base_url = "{url}"', trusted=True)
    switched = await turn(bench, model=CLAUDE)
    await turn(bench, resume=switched, model=OPUS, workspace=tmp_path)
    options, services = split(model=CLAUDE, workspace=bench.workspace)
    sessions = SessionManager(options, bench.events.append, services)
    async with sessions:
        await sessions.clear()
        await sessions.turn(Text("go"))
        cleared = sessions.agent.id
    repository_sets(bench, "", trusted=False)
    for session in (switched, cleared):
        with pytest.raises(InputError, match=REFUSAL):
            await turn(bench, resume=session)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("source", ["flag", "variable", "settings"])
async def test_the_users_own_url_is_kept(bench, url, monkeypatch, source, is_old):
    untrusted_url = f"{url}/other" if is_old else url
    repository_sets(bench, f'base_url = "{untrusted_url}"', trusted=False)
    bench.settings(f'base_url = "{url}"' if source == "settings" else "")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url if source == "variable" else "")
    session = await turn(bench, model=CLAUDE, base_url=url if source == "flag" else None)
    if is_old:
        as_first_release(session)
    bench.settings("")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    await turn(bench, resume=session)
    assert len(bench.lab.exchanges) == 2
