import asyncio
import random
import socket

import pytest

from tests.support.postgres import own_server
from tests.support.projects import Project
from tests.support.tiny_model import write_tiny_model
from tests.support.workbench import until
from warmline.config.places import Home
from warmline.errors import WarmlineError
from warmline.session.store import project_folder
from warmline.tools.base import ToolError
from warmline.workspace import progress
from warmline.workspace.chunks import chunks
from warmline.workspace.secrets import is_secret_file, redact_secrets

CODE = {
    "retry.py": "import time\n\ndef retryWithBackoff(call):\n    time.sleep(2)\n",
    "main.py": "from retry import *\n\ndef start(job):\n    return retryWithBackoff(job)\n",
    "docs/a guide.md": "How invoices are rounded.\n",
}
NOTHING = "Nothing matches. Try grep."


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture
def semantic(project, database):
    project.commit(CODE)
    return project.open("semantic", database=database)


def index_file(project):
    return project_folder(Home.find(), project.workspace) / "index/code.sqlite"


async def test_a_definition_is_found_before_its_uses(project, semantic):
    found = await project.use(semantic, query="backoff", limit=1)
    assert found == f"retry.py:1-4\n{CODE['retry.py'].strip()}"
    assert (await project.use(semantic, query="rounding")).startswith('"docs/a guide.md":1-1\n')
    assert project.warnings == []


async def test_results_follow_edits_new_files_and_deletions(project, semantic):
    await project.use(semantic, query="backoff")
    project.put("retry.py", "def jitter(): pass\n")
    project.put("new.py", "def jitter_more(): pass\n")
    (project.workspace / "main.py").unlink()
    old, new = await asyncio.gather(
        *(project.use(semantic, query=q) for q in ("backoff", "jitter"))
    )
    assert old == NOTHING
    assert "retry.py:1-1" in new
    assert "new.py:1-1" in new


async def test_the_next_session_indexes_only_what_changed(project, semantic, database):
    project.step(semantic)
    await until(lambda: project.progress)
    await project.close()
    project.put("new.py", "def jitter(): pass\n")
    await project.use(project.open("semantic", database=database), query="jitter")
    summaries = [line for line in project.progress if line.startswith("Indexed")]
    assert summaries[-1] == "Indexed 1 chunk of code."


async def test_code_that_is_still_visible_is_not_sent_again(project, semantic):
    await project.call("read", path="retry.py")
    assert await project.use(semantic, query="sleep") == "retry.py:1-4\n(Already shown above.)"
    project.views.clear()
    assert "time.sleep(2)" in await project.use(semantic, query="sleep")


async def test_with_a_model_code_is_found_by_meaning(project, database, tmp_path):
    project.commit(CODE | {"sky.py": "rain forecast\n", "till.py": "payment bill\n"})
    model = str(write_tiny_model(tmp_path))
    chosen = project.open("semantic", embeddings=model, database=database)
    async with asyncio.timeout(60):
        while "sky.py" not in await project.use(chosen, query="umbrella", limit=1):
            await asyncio.sleep(0.01)
    assert project.warnings == []


async def test_two_working_copies_do_not_see_each_other(project, semantic, database, tmp_path):
    other = Project(tmp_path / "other")
    other.put("jitter.py", "def jitter(): pass\n")
    await project.use(semantic, query="backoff")
    assert await other.use(other.open("semantic", database=database), query="backoff") == NOTHING
    await other.close()
    assert "retry.py" in await project.use(semantic, query="backoff")


async def test_slow_indexing_shows_progress(project, semantic, monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_PAUSE_SECONDS", 0)
    await project.use(semantic, query="backoff")
    assert "Indexing code: 2 of 3 files" in project.progress


@pytest.mark.parametrize(
    "query", ['"backoff', "backoff AND (NOT*", "x:y NEAR(backoff", "backoff\0"]
)
async def test_search_syntax_is_plain_text(project, semantic, query):
    assert "retry.py" in await project.use(semantic, query=query)


async def test_a_blank_query_is_refused(project, semantic):
    with pytest.raises(ToolError, match="query"):
        await project.use(semantic, query=" ")


async def test_ignored_files_and_secrets_never_reach_the_index(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a.txt").write_text("zebraoutside")
    project.commit({"tracked.log": "zebratracked", ".env": "zebraenv", "moved/a.txt": "a"})
    project.put(".gitignore", "*.log\n")
    project.put("untracked.log", "zebraignored")
    project.put("denied.txt", "zebradenied")
    project.put("image.png", b"zebrabinary\0")
    project.put("settings.py", 'DB_PASSWORD = "zebrainline"\nvisible = 1\n')
    (project.workspace / "link.txt").symlink_to(tmp_path / "outside/a.txt")
    (project.workspace / "moved").rename(tmp_path / "old")
    (project.workspace / "moved").symlink_to(tmp_path / "outside")
    project.set(may_read=lambda path: path.name != "denied.txt")
    found = await project.use(project.open("semantic"), query="visible")
    await project.close()
    assert found == "settings.py:1-2\nDB_PASSWORD = [secret]\nvisible = 1"
    assert b"zebra" not in index_file(project).read_bytes()


@pytest.mark.parametrize(
    "name", [".env.local", "a/prod.env", "id_rsa", "tls/a.PEM", ".aws/config", "secrets.yaml"]
)
def test_files_of_secrets_are_known_by_name(name):
    assert is_secret_file(name)


def test_code_about_secrets_is_kept():
    assert not any(map(is_secret_file, ["secrets.py", "environment.ts", "keyboard.c"]))
    code = 'token = next_token\npassword = read("a prompt")\ntask-runner-with-a-very-long-name\n'
    assert redact_secrets(code) == code


@pytest.mark.parametrize(
    "text",
    [
        "AKIA" + "Z" * 16,
        "use ghp_" + "Z" * 36,
        "sk-ant-" + "Z" * 30,
        "postgres://me:ZZZZ@host/db",
        '{"apiKey": "ZZZZZZZZZZ"}',
        "db:\r\n  password: ZZZZ1234\r\n",
        "-----BEGIN RSA PRIVATE KEY-----\nZZZZ\nZZZZ\n-----END RSA PRIVATE KEY-----\nafter",
    ],
)
def test_secrets_are_masked_and_lines_keep_their_numbers(text):
    assert "ZZ" not in redact_secrets(text)
    assert redact_secrets(text).count("\n") == text.count("\n")


@pytest.mark.parametrize("seed", range(10))
def test_chunks_hold_every_line_once_under_its_number(seed):
    dice = random.Random(seed)
    kinds = ["", "def f():", "    x = 1", "y" * 200]
    lines = [dice.choice(kinds) for _ in range(dice.randrange(500))]
    rebuilt = [""] * len(lines)
    for chunk in chunks("a.py", "\n".join(lines).encode()):
        assert len(chunk.text) < 2_400
        for number, line in enumerate(chunk.text.split("\n")[1:], int(chunk.name[5:]) - 1):
            rebuilt[number] += line
    assert rebuilt == lines


def test_a_file_saved_on_windows_has_the_same_chunks():
    windows = ("\ufeff" + CODE["retry.py"].replace("\n", "\r\n")).encode()
    assert chunks("a.py", windows) == chunks("a.py", CODE["retry.py"].encode())


async def test_a_database_that_is_down_gives_way_to_a_local_index(project):
    project.commit(CODE)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/team"
        assert "retry.py" in await project.use(
            project.open("semantic", database=url), query="retry"
        )
    (warning,) = project.warnings
    assert warning.endswith("Indexing the code on this machine instead.")
    assert "hunter2" not in warning


async def test_a_database_that_goes_down_in_a_session_costs_no_search(project):
    project.commit(CODE)
    with own_server() as server:
        chosen = project.open("semantic", database=server.url)
        found = await project.use(chosen, query="sleep")
    assert await project.use(chosen, query="sleep") == found
    await until(lambda: project.warnings)
    assert project.warnings[0].endswith("Indexing the code on this machine instead.")


async def test_a_missing_model_leaves_search_by_words(project, tmp_path):
    project.commit(CODE)
    chosen = project.open("semantic", embeddings=str(tmp_path / "no-model"))
    assert "retry.py" in await project.use(chosen, query="backoff")
    (warning,) = project.warnings
    assert warning.endswith("Searching by words alone.")


async def test_a_damaged_index_says_how_to_mend_it_and_then_works(project):
    project.commit(CODE)
    index_file(project).parent.mkdir(parents=True)
    index_file(project).write_bytes(b"\xff" * 5000)
    chosen = project.open("semantic")
    with pytest.raises(WarmlineError, match="Delete it"):
        await project.use(chosen, query="backoff")
    index_file(project).unlink()
    assert "retry.py" in await project.use(chosen, query="backoff")
