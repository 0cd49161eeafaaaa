"""The manual's links lead somewhere, its settings load, and its commands and examples run."""

import asyncio
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import anthropic
import click
import openai
import pytest

from tests.support.agents import CLAUDE, WARMLINE
from tests.support.bench_fixtures import bench
from warmline.cli import interactive
from warmline.cli import warmline as root_command
from warmline.config.load import load_settings
from warmline.config.places import Home
from warmline.lab.script import Answer

__all__ = ["bench"]
ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# These serve until stopped, or need a network, a peer or earlier work. They are only parsed here,
# and run in their own tests.
NOT_RUN = re.compile(r"--base-url|--undo|--verify|--apply|publish|jobs kill| (lab|proxy|fleet) ")


def blocks(page, *languages):
    pattern = rf"^```(?:{'|'.join(languages)})\n(.*?)^```"
    return re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh", "console")).replace("\\\n", "").splitlines()
    return [line.removeprefix("$ ") for line in lines if re.search(r"(^|[|$] )warmline\b", line)]


def pages_with(find):
    return pytest.mark.parametrize("page", [*filter(find, PAGES)], ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages_with(bool)
def test_every_link_and_make_target_exists(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    targets += [f"bench-{path.stem}" for path in (ROOT / "benchmarks").iterdir()]
    assert set(re.findall(r"(?m)(?:`|^)make ([\w-]+)", page.read_text())) <= set(targets)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"/{page.name})" not in readme] == []


@pages_with(lambda page: blocks(page, "toml"))
def test_the_example_settings_load(page, tmp_path):
    for example in blocks(page, "toml"):
        (tmp_path / "config.toml").write_text(example)
        assert load_settings(Home(tmp_path, tmp_path), tmp_path, {}, pytest.fail)


@pages_with(commands)
def test_every_command_has_the_flags_that_it_is_given(page):
    for line in commands(page):
        words = shlex.split(line, comments=True)
        words, command = words[words.index("warmline") + 1 :], root_command
        context = click.Context(command)
        while words and isinstance(command, click.Group):
            if not (inner := command.get_command(context, words[0])):
                break
            command, words = inner, words[1:]
        command = interactive.command if command is root_command else command
        flags = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        own = words[: words.index("--")] if "--" in words else words
        assert {word for word in own if word.startswith("-")} <= flags, line


@pytest.fixture
def reader(bench, monkeypatch):
    """Someone who follows the manual: a model, a session, and the files that it mentions."""
    monkeypatch.setenv("ANTHROPIC_BASE_URL", bench.lab.url)
    monkeypatch.setenv("PATH", f"{Path(WARMLINE).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(bench.workspace)
    bench.settings(f'model = "{CLAUDE}"\ncatalog.embeddings = "off"')
    session = asyncio.run(bench.turn("Begin.")).session
    bench.lab.script = lambda _: Answer("done")
    shutil.copytree(ROOT / "tests/fixtures", "tests/fixtures")
    shutil.copy("tests/fixtures/capture-1.jsonl", "run.jsonl")
    Path("path/to/sessions").mkdir(parents=True)
    shutil.copy("tests/fixtures/session-v1.jsonl", "path/to/sessions")
    Path("usage.csv").write_text(f"timestamp,model,prompt,output\n2026-12-01,{CLAUDE},900,9\n")
    for name, row in {
        "requests": {"trace": 1, "t": 0, "input": 9000, "shared_prev": 0},
        "tools": {"name": "release", "description": "Cut a release"},
        "queries": {"query": "cut a release", "relevant": ["release"]},
    }.items():
        Path(f"{name}.jsonl").write_text(json.dumps(row))
    return session


@pages_with(lambda page: [line for line in commands(page) if not NOT_RUN.search(line)])
def test_the_commands_run(page, bench, reader):
    for line in (line for line in commands(page) if not NOT_RUN.search(line)):
        done = bench.execute(["bash", "-c", re.sub(r"\bID\b", reader, line)])
        finds_a_break = re.match("warmline (diff|check)", line) is not None
        assert done.returncode == finds_a_break, f"{line}\n{done.stderr}"


def test_the_library_example_runs(bench, reader, capsys):
    [example] = blocks(ROOT / "docs/library.md", "python")
    exec(example, names := {})
    asyncio.run(names["triage"]())
    assert capsys.readouterr().out.startswith("done {")


def test_the_examples_for_other_peoples_tests_run(bench, reader, warmline_cache):
    def run_my_agent(client):
        for count in (1, 3, 5):
            request = {"model": "claude-sonnet-5-5", "messages": history[:count], "max_tokens": 9}
            if isinstance(client, openai.OpenAI):
                client.chat.completions.create(**request | {"model": "m"})
            else:
                client.messages.create(**request, cache_control={"type": "ephemeral"})

    history = [{"role": role, "content": "word " * 999} for role in ["user", "assistant"] * 3]
    history[0]["content"] *= 20
    first, second, third = ({"model": "m", "messages": history[:count]} for count in (1, 3, 5))
    names = {"anthropic": anthropic, "openai": openai, "run_my_agent": run_my_agent}
    names |= {"UPSTREAM": bench.lab.url, "first": first, "second": second, "third": third}
    for example in blocks(ROOT / "docs/proxy.md", "python"):
        exec(example, names)
    names["test_my_agent_keeps_its_cache"](warmline_cache)
    assert len(bench.lab.exchanges) == 7
