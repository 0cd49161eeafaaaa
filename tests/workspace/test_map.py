import asyncio
import shutil
import threading
from pathlib import Path

import pytest

from tests.support.workbench import until
from warmline.config.places import Home
from warmline.errors import WarmlineError
from warmline.session.store import project_folder
from warmline.workspace import progress, tag_cache, tags
from warmline.workspace.progress import ProgressMeter
from warmline.workspace.ranking import ranked
from warmline.workspace.repo_map import render_definitions
from warmline.workspace.tags import grammar_of, tags_of

# Each defines Shape and area_of, and uses Base and helper.
LANGUAGES = {
    "a.py": "class Shape(Base):\n    def area_of(self):\n        return helper()\n",
    "a.js": "class Shape {}\nconst area_of = () => helper(new Base());\n",
    "a.ts": "interface Shape { b: Base }\nfunction area_of<T>(s: T) { return helper(<T>s); }\n",
    "a.tsx": "type Shape = Base;\nexport const area_of = () => <p>{helper()}</p>;\n",
    "a.go": "package a\ntype Shape struct{ b Base }\nfunc (s Shape) area_of() { x.helper() }\n",
    "a.rs": "struct Shape { b: Base }\nimpl Shape { fn area_of(&self) { m::helper(); } }\n",
    "a.java": "class Shape extends Base {\n  int area_of() { return helper(); }\n}\n",
    "a.c": "struct Shape { Base b; };\nchar **area_of(void) { return helper(); }\n",
    "a.cpp": "class Shape : public Base {};\nint Shape::area_of() { return ns::helper(); }\n",
    "a.h": "typedef Base Shape;\n#define area_of(s) 1\nvoid (*f)() = helper();\n",
}
SHOP = {
    "money.py": "def round_price(x):\n    pass\n\ndef unused_thing():\n    pass\n",
    "cart.py": "def cart_total():\n    return round_price(1)\n",
    "tax.py": "def tax_due():\n    return round_price(2)\n",
    "mail/smtp.py": "def open_socket():\n    pass\n",
    "mail/send.py": "def send_receipt():\n    open_socket()\n",
}


def parsed(files):
    return {name: tags_of(grammar_of(name), text.encode()) for name, text in files.items()}


def order(files, **focus):
    return [definition.name for _, definition in ranked(parsed(files), **focus)]


@pytest.mark.parametrize("name", LANGUAGES)
def test_definitions_and_references_are_found(name):
    found = parsed(LANGUAGES)[name]
    assert [each.name for each in found.definitions] == ["Shape", "area_of"]
    assert {"Base", "helper"} <= found.references.keys()


@pytest.mark.parametrize("name", LANGUAGES)
def test_a_file_saved_on_windows_has_the_same_tags(name):
    windows = "\ufeff" + LANGUAGES[name].replace("\n", "\r\n")
    assert parsed({name: windows})[name] == parsed(LANGUAGES)[name]


def test_broken_binary_and_minified_files_do_no_harm():
    python = grammar_of("a.py")
    broken = tags_of(python, b"# caf\xe9\ndef fine(): pass\ndef ((((\n")
    assert [each.name for each in broken.definitions] == ["fine"]
    assert not tags_of(python, b"def a(): pass\n\0").definitions
    assert not tags_of(grammar_of("a.js"), b"function a(){};" * 1000).definitions


def test_what_is_used_most_comes_first():
    assert order(SHOP)[:2] == ["round_price", "open_socket"]


def test_rank_passes_through_the_files_that_have_it():
    files = SHOP | {
        "money.py": "def round_price(x):\n    to_cents(x)\n",
        "cents.py": "def to_cents(x): pass\n",
    }
    assert order(files).index("to_cents") < order(files).index("open_socket")


def test_a_name_is_not_used_across_languages():
    callers = {f"{number}.js": "open_socket();" for number in range(5)}
    assert order(SHOP | callers)[0] == "round_price"


def test_focus_brings_a_name_and_what_it_uses_forward():
    assert order(SHOP, names={"send_receipt"})[:2] == ["send_receipt", "open_socket"]


def test_the_map_fills_its_budget_and_no_more():
    files = {f"m{number}.py": f"def function_{number}(): pass\n" for number in range(300)}
    assert 360 < len(render_definitions(ranked(parsed(files)), 100)) <= 400


async def test_the_head_shows_lines_under_files(project):
    project.commit(SHOP | {"keys.py": 'API_TOKEN = "hunter2hunter2"\n', "notes.txt": "def no():"})
    text = project.open("map").project_text()
    assert "\n\nmoney.py\n 1:def round_price(x)\n 4:def unused_thing()\nmail/smtp.py\n" in text
    assert " 1:API_TOKEN = [secret]" in text
    assert "notes.txt" not in text


async def test_a_focused_map_shows_the_files_as_they_are_now(project):
    project.commit(SHOP)
    chosen = project.open("map")
    before = chosen.project_text()
    await project.use(chosen)
    project.put("tax.py", "\n\ndef vat_due():\n    pass\n")
    assert (await project.use(chosen, focus="`vat_due()`")).startswith("tax.py\n 3:def vat_due()")
    assert (await project.use(chosen, focus="./mail/")).startswith("mail/smtp.py")
    assert (await project.use(chosen, focus="nowhere")).startswith("[No definition or source")
    assert chosen.project_text() == before


async def test_without_a_focus_it_shows_what_the_files_that_were_read_use(project):
    project.commit(SHOP)
    await project.call("read", path="mail/send.py")
    text = await project.use(project.open("map"))
    assert text.startswith("mail/smtp.py")
    assert "send_receipt" not in text


async def test_a_file_is_parsed_once(project, monkeypatch):
    project.commit(SHOP)
    project.open("map").project_text()
    project.commit({"new.py": "def fresh(): pass\n"})
    contents = []
    monkeypatch.setattr(tag_cache, "tags_of", lambda g, c: contents.append(c) or tags_of(g, c))
    chosen = project.open("map")
    assert "def fresh()" in chosen.project_text()
    await project.use(chosen)
    assert contents == [b"def fresh(): pass\n"]


async def test_parsing_leaves_the_front_end_alive_and_can_be_abandoned(project, monkeypatch):
    parsed, go_on = [], threading.Event()

    def slow_tags_of(grammar, content):
        parsed.append(content)
        assert len(parsed) == 1 or go_on.wait(30)
        return tags_of(grammar, content)

    monkeypatch.setattr(tag_cache, "tags_of", slow_tags_of)
    monkeypatch.setattr(progress, "_FIRST_PAUSE_SECONDS", 0)
    project.commit({f"m{number}.py": f"def f{number}(): pass" for number in range(5)})
    preparing = asyncio.create_task(project.open("map").prepare())
    await until(lambda: project.progress and len(parsed) == 2)
    assert project.progress == ["Mapping the repository: 1 of 5 files"]
    await project.close()
    go_on.set()
    with pytest.raises(WarmlineError, match="abandoned"):
        await preparing
    assert len(parsed) == 2


async def test_damaged_caches_are_rebuilt(project):
    project.commit(SHOP)
    text = project.open("map").project_text()
    for path in (project_folder(Home.find(), project.workspace) / "index").iterdir():
        path.write_bytes(b"\xff" * 5000)
    assert project.open("map").project_text() == text


def test_the_first_cache_format_still_opens(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures/workspace/tags-1.sqlite", tmp_path)
    found = tag_cache.TagCache(tmp_path).tags({"a.py": "1"}, None, ProgressMeter("", "", print))
    assert found["a.py"] == parsed(LANGUAGES)["a.py"]


async def test_a_missing_extra_names_its_install_command(project, monkeypatch):
    monkeypatch.setattr(tags, "find_spec", lambda module: module != "tree_sitter_go")
    assert project.open("map").name == "jit"
    assert project.warnings == [
        "The map needs an extra. In Warmline's clone, run `uv tool install '.[map]'` or "
        "`pip install '.[map]'`. Carrying on with --context jit."
    ]
