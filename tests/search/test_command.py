"""`warmline catalog`, as a real process."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.agents import WARMLINE
from warmline.errors import InputError
from warmline.search.evaluation import read_queries

TOOLS = [
    {"name": "sky__getForecast", "description": "Will it rain"},
    {"name": "post", "description": "Send a letter"},
    {"name": "pay", "description": "Settle an invoice"},
]


def write_skill(base, name, description):
    file = base / ".claude" / "skills" / name / "SKILL.md"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"---\nname: {name}\ndescription: {description}\n---\nThe steps.\n")


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def catalog(folder, *arguments, code=0, **environ):
    done = subprocess.run(
        [WARMLINE, "catalog", *arguments],
        cwd=folder,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "hub")} | environ,
        capture_output=True,
        text=True,
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_entries_are_listed_and_found_though_the_model_and_the_database_are_missing(tmp_path):
    write_skill(tmp_path, "forecast", '"Will it rain \\e[31m"')
    assert "Will it rain \\x1b[31m" in catalog(tmp_path, "list").stdout
    down = f"postgresql:///team?host={tmp_path}"
    done = catalog(tmp_path, "search", '"rain*', "OR", "--database", down, "--json")
    [found] = json.loads(done.stdout)["entries"]
    assert (found["name"], found["kind"]) == ("forecast", "skill")
    assert "Cannot download the embedding model" in done.stderr
    assert "that the server is running" in done.stderr
    assert "server is running" in catalog(tmp_path, "publish", "--database", down, code=1).stderr
    assert "--database" in catalog(tmp_path, "publish", code=2).stderr


def test_what_one_repository_publishes_another_finds(tmp_path, postgres_url, model):
    def team_names():
        entries = json.loads(catalog(tmp_path, "list", "--json").stdout)["entries"]
        return [entry["name"] for entry in entries if entry["source"] == "the team"]

    settings = Path(os.environ["WARMLINE_HOME"], "config.toml")
    settings.parent.mkdir()
    settings.write_text(f'[catalog]\ndatabase = "{postgres_url}"\nembeddings = "{model}"\n')
    write_skill(tmp_path / "one", "forecast", "Will it rain")
    write_skill(tmp_path / "two", "billing", "Write an invoice")
    write_skill(Path.home(), "diary", "Personal")
    assert "has no skills" in catalog(Path.home(), "publish", code=2).stderr
    for repository in ("one", "two"):
        assert (
            catalog(tmp_path / repository, "publish").stdout == "Added 1, changed 0, removed 0.\n"
        )
    assert team_names() == ["billing", "forecast"]
    assert catalog(tmp_path, "search", "umbrella").stdout.startswith("forecast ")
    pruned = catalog(tmp_path / "two", "publish", "--prune", "--json")
    assert json.loads(pruned.stdout) == {"added": 0, "changed": 0, "removed": 1}


def test_recall_counts_needs_groups_and_steps(tmp_path):
    tools = write_lines(tmp_path / "tools.jsonl", TOOLS)
    queries = [
        {"query": "forecast", "relevant": ["sky__getForecast", "post"], "steps": ["rain", "send"]},
        {"query": "invoice", "relevant": ["pay", "gone"], "groups": [["pay", "gone"]]},
    ]
    labels = write_lines(tmp_path / "queries.jsonl", queries)
    labels.write_text("\ufeff" + labels.read_text().replace("\n", "\r\n\r\n"))
    done = catalog(tmp_path, "eval", tools, labels, "--embeddings", "off", "--json")
    assert json.loads(done.stdout) == {
        "entries": 3,
        "queries": 2,
        "embeddings": None,
        "recall_at_5": 0.75,
        "recall_at_5_by_step": 1.0,
    }
    assert "lacks 1 labelled tool, which no search can find: gone" in done.stderr


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\n", "is empty"),
        (b'\n{"query": "q"}', "line 2: Object missing required field `relevant`"),
        (b'{"query": "q", "relevant": []}', "line 1: `relevant` names no tool"),
        (b"[\n]", "one JSON object a line"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_bad_queries_are_refused_with_their_place(tmp_path, content, complaint):
    (tmp_path / "queries.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        read_queries(tmp_path / "queries.jsonl")
