"""Task files as people save them, and all that is refused before anything is spent."""

import shutil
import sys

import pytest

from warmline.errors import InputError
from warmline.fleet.tasks import Task, read_tasks

GOOD = '{"id": "a", "prompt": "Fix it."}'


def read(tmp_path, content, warn=pytest.fail):
    path = tmp_path / "tasks.jsonl"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tasks(path, lambda role: None, warn)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_as_an_editor_or_an_export_leaves_it(tmp_path, end):
    exported = '{"id": 7, "prompt": "é\u2028x", "role": "", "accept": null, "accept_timeout": "9"}'
    tasks = read(tmp_path, end.join([f"\ufeff{GOOD}", " \t", f"\ufeff  {exported} ", "", ""]))
    assert tasks == {1: Task("a", "Fix it."), 3: Task("7", "é\u2028x", accept_timeout=9)}


def test_fields_of_the_users_own_are_passed_over_with_a_warning(tmp_path):
    warnings = []
    assert read(tmp_path, '{"id": "a", "prompt": "x", "issue": 4}', warnings.append)
    assert warnings == [f"Ignored fields in {tmp_path}/tasks.jsonl: issue."]


def test_a_field_is_no_typo_for_one_that_is_there(tmp_path):
    warnings = []
    tasks = read(tmp_path, '{"id": "a", "idx": 1, "prompt": "x", "prompt_id": 2}', warnings.append)
    assert tasks == {1: Task("a", "x")}
    assert warnings == [f"Ignored fields in {tmp_path}/tasks.jsonl: idx, prompt_id."]


@pytest.mark.parametrize(
    "name", ["../b", "a/b", "-b", ".b", "b.", "a..b", "b.lock", "a b", "b\\n", "é", "a@b", "b" * 81]
)
def test_an_unsafe_id(tmp_path, name):
    with pytest.raises(InputError, match=r"line 2: The id .* cannot name a branch"):
        read(tmp_path, f'{GOOD}\n{{"id": "{name}", "prompt": "x"}}')


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"id": "A", "prompt": "x"}', "'A' is already used on line 1"),
        ('{"id": "b"}', "no `prompt`"),
        ('{"id": "b", "prompt": " "}', "no `prompt`"),
        ('{"id": "b", "prompt": ["x"]}', "Expected `str`, got `array` - at `prompt`"),
        ('{"prompt": "x"}', "no `id`"),
        ('{"id": true, "prompt": "x"}', "at `id`"),
        ('{"id": "b", "prompt": "x", "acept": "make"}', "Did you mean `accept`"),
        ('{"id": "b", "prompt": "x", "accept_timeout": 0}', "at `accept_timeout`"),
        ('{"id": "b", "prompt": "x", "accept": "\\u0000"}', "NUL"),
        pytest.param(
            f'{{"id": "b", "prompt": "x", "accept": "{"x" * 130_001}"}}', "over", id="long"
        ),
        ('{"id": "b", "prompt": "\\ud800"}', "one whole task a line"),
        ('{"id": "b",', "one whole task a line"),
        ("[]", "not a JSON object"),
    ],
)
def test_a_bad_line(tmp_path, line, problem):
    with pytest.raises(InputError, match=f"line 3: .*{problem}"):
        read(tmp_path, f"{GOOD}\n\n{line}\n")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("\n", "no task"),
        (f"[\n{GOOD}\n]", "JSON array"),
        (GOOD.encode("utf-16"), "UTF-8"),
        (GOOD.encode("utf-16-le"), "UTF-8"),
    ],
)
def test_a_bad_file(tmp_path, content, problem):
    with pytest.raises(InputError, match=problem):
        read(tmp_path, content)


def assert_refused(fleet, done, *problems):
    assert (done.returncode, fleet.exchanges, done.stdout) == (2, [], ""), done.stderr
    assert [problem for problem in problems if problem not in done.stderr] == []
    assert fleet.git("branch") == "* main"


def test_every_bad_line_is_named_and_nothing_is_spent(fleet):
    fleet.write("a", "a", {"id": "../x", "prompt": "x"}, {"id": "b", "prompt": "x", "role": "boss"})
    assert_refused(fleet, fleet.run(), "line 2: The id 'a'", "line 3", "line 4: There is no role")


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--policy", "1h"], "NAME:KEY=VALUE"),
        (["--policy", "both:ttl=5m,ttl=1h"], "a key is given twice"),
        (["--policy", "default", "--policy", "odd:ttl=2h"], "does not sell"),
        (["--policy", "odd:checkpoint=maybe"], "`checkpoint`"),
        (["--policy", "odd:fold=on"], "`fold`"),
        (["--policy", "bare:fold=auto,context=shell"], "cannot fold"),
        (["--policy", "default", "--policy", "gpt:model=openai/gpt-6"], "two providers"),
        (["--briefing", "nowhere.md"], "Cannot read nowhere.md"),
        (["--name", "../up"], "cannot name a branch"),
    ],
)
def test_a_bad_flag(fleet, flags, problem):
    fleet.write("a")
    assert_refused(fleet, fleet.run(*flags), problem)


def test_a_missing_key_or_repository(fleet, monkeypatch):
    fleet.write("a", "b")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert_refused(fleet, fleet.run(), "Set ANTHROPIC_API_KEY")
    shutil.rmtree(fleet.repository / ".git")
    assert "is not in one" in fleet.run().stderr
    fleet.git("init")
    assert "no commit yet" in fleet.run().stderr


def test_a_refused_key_stops_the_fleet_at_its_first_request(fleet, monkeypatch):
    fleet.write("a", "b")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "wrong")
    done = fleet.run()
    assert (done.returncode, len(fleet.exchanges)) == (1, 1)
    assert "refused the API key" in done.stderr


def test_a_missing_extra_names_its_install_command(fleet):
    fleet.write("a")
    without_ray = "import sys; sys.modules['ray'] = None; from warmline.cli import main; main()"
    command = [sys.executable, "-c", without_ray, *fleet.command("--ray", "127.0.0.1:1")[1:]]
    assert_refused(fleet, fleet.bench.execute(command), "pip install '.[ray]'")
