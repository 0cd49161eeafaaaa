import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.support.postgres import own_server
from warmline.errors import InputError, WarmlineError
from warmline.search import Document

RAIN = Document("weather", "tool", "Tells whether it will rain", "{}")
FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_importing_it_loads_no_heavy_library():
    check = (
        "import sys, warmline.search as s; s.open_index(None, 'c', 'auto').documents();"
        "print({'numpy', 'onnxruntime', 'psycopg', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_a_missing_model_leaves_words(opened, warnings, tmp_path):
    index = opened(None, str(tmp_path / "gone"))
    index.sync([RAIN])
    assert (index.search("rain"), index.model) == ([RAIN], None)
    [warning] = warnings
    assert "gone: expected a folder with model.onnx and tokenizer.json" in warning
    assert warning.endswith("Searching by words alone.")


@pytest.mark.parametrize("file", ["model.onnx", "tokenizer.json"])
def test_a_damaged_model_leaves_words(opened, warnings, model, tmp_path, file):
    shutil.copytree(model, tmp_path / "model")
    (tmp_path / "model" / file).write_text("version https://git-lfs")
    index = opened(None, str(tmp_path / "model"))
    index.sync([RAIN])
    assert index.search("rain") == [RAIN]
    [warning] = warnings
    assert warning.startswith("Cannot load the embedding model")


def test_a_missing_extra_names_its_install_command(opened, warnings, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "warmline.search.postgres", raising=False)
    opened(None, "auto").sync([RAIN])
    assert warnings == []
    opened(None, "some/model").sync([RAIN])
    assert "pip install '.[embeddings]'" in warnings[0]
    with pytest.raises(WarmlineError, match=r"pip install '\.\[postgres\]'"):
        opened("postgresql:///unused")


def test_the_file_is_private(opened, tmp_path):
    opened(tmp_path / "index.db")
    assert stat.S_IMODE((tmp_path / "index.db").stat().st_mode) == 0o600


def test_a_damaged_file_is_named_and_left_alone(opened, tmp_path):
    (tmp_path / "index.db").write_text("notes " * 100)
    with pytest.raises(WarmlineError, match=r"index\.db is damaged.*Delete it"):
        opened(tmp_path / "index.db")
    assert (tmp_path / "index.db").read_text() == "notes " * 100


def test_the_first_sqlite_format_opens_and_a_newer_one_is_refused(opened, tmp_path):
    path = Path(shutil.copy(FIXTURES / "search-1.sqlite", tmp_path))
    assert opened(path).search("raining") == [RAIN]
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(WarmlineError, match="format 2, from a newer Warmline"):
        opened(path)


def test_the_first_postgres_format_opens_and_a_newer_one_is_refused(opened, postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as database:
        database.execute((FIXTURES / "search-1.postgres.sql").read_text())
        assert opened(postgres_url).search("raining") == [RAIN]
        database.execute("UPDATE public.warmline_format SET format = 2")
    with pytest.raises(WarmlineError, match="format 2, from a newer Warmline"):
        opened(postgres_url)


def test_reading_needs_no_right_to_write(opened, postgres_url, model):
    opened(postgres_url, model).sync([RAIN])
    reader = opened(f"{postgres_url}&options=-crole%3Dpg_read_all_data", model)
    assert reader.search("umbrella") == [RAIN]
    with pytest.raises(WarmlineError, match="permission denied"):
        reader.sync([])


def test_a_database_that_goes_down_says_so_and_is_used_again_when_it_returns(opened):
    with own_server() as server:
        url = f"{server.url}&password=hunter2"
        index = opened(url)
        index.sync([RAIN])
        server.stop()
        for attempt in (lambda: index.search("rain"), lambda: index.sync([]), lambda: opened(url)):
            with pytest.raises(WarmlineError, match="that the server is running") as failure:
                attempt()
            assert "hunter2" not in str(failure.value)
        server.start()
        assert index.search("rain") == [RAIN]


@pytest.mark.parametrize("url", ["mysql://me:hunter2@/db", "postgresql://me:hunter2%zz@/db"])
def test_a_bad_url_is_refused_without_showing_its_password(opened, url):
    with pytest.raises(InputError, match="postgresql://") as failure:
        opened(url)
    assert "hunter2" not in str(failure.value)
