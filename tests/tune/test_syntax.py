from pathlib import Path

import pytest

from warmline.errors import InputError
from warmline.profiler.tune.syntax import edited, value_in

CASES = [
    ("s.json", "", "ttl", '{\n  "ttl": "1h"\n}\n'),
    ("s.json", '{"a":1.0e2,"b":"\\u00e9"}', "ttl", '{"a":1.0e2,"b":"\\u00e9","ttl": "1h"}'),
    ("s.json", '{\n\t"a": [1,  2]\n}\n', "ttl", '{\n\t"a": [1,  2],\n\t"ttl": "1h"\n}\n'),
    ("s.json", '{"x": {"ttl": 1}, "ttl" : "5m"}', "ttl", '{"x": {"ttl": 1}, "ttl" : "1h"}'),
    ("s.json", '{"ttl": "a", "ttl": "b"}', "ttl", '{"ttl": "a", "ttl": "1h"}'),
    ("s.json", '{ "env": { "A": "}" } }', "env.T", '{ "env": { "A": "}", "T": "1h" } }'),
    ("s.json", '{"env": {}}', "env.T", '{"env": {"T": "1h"}}'),
    ("s.json", '{ "a": 1 }', "env.T", '{ "a": 1, "env": {"T": "1h"} }'),
    ("c.yml", "", "p.ttl", "p:\n  ttl: 1h\n"),
    ("c.yml", "# mine", "p.ttl", "# mine\np:\n  ttl: 1h\n"),
    ("c.yml", "# é🙂\na: |\n  x\n", "p.ttl", "# é🙂\np:\n  ttl: 1h\na: |\n  x\n"),
    ("c.yml", "p:\n    # why\n    a: 1\n", "p.ttl", "p:\n    ttl: 1h\n    # why\n    a: 1\n"),
    ("c.yml", "---\np:\n  ttl: '5m' # why\n", "p.ttl", "---\np:\n  ttl: 1h # why\n"),
    ("c.yml", "p: {a: 1}\n", "p.ttl", "p: {ttl: 1h, a: 1}\n"),
    ("c.yml", "p:\nq: 1\n", "p.ttl", "p: {ttl: 1h}\nq: 1\n"),
    ("c.yml", "{}", "p.ttl", "{p: {ttl: 1h}}"),
    ("c.toml", "", "roles.x.ttl", '[roles.x]\nttl = "1h"\n'),
    ("c.toml", "m = 1 # why\n", "roles.x.ttl", 'm = 1 # why\n\n[roles.x]\nttl = "1h"\n'),
    ("c.toml", "[roles.x]\nttl = '5m' # why\n", "roles.x.ttl", "[roles.x]\nttl = '1h' # why\n"),
    ("c.toml", "[roles.x]\na = 1\n", "roles.x.ttl", '[roles.x]\na = 1\nttl = "1h"\n'),
    ("c.toml", "roles.y.a = 1\n", "roles.x.ttl", 'roles.y.a = 1\n\n[roles.x]\nttl = "1h"\n'),
    (
        "c.toml",
        "roles.x.a = 1\nm = 2\n",
        "roles.x.ttl",
        'roles.x.a = 1\nroles.x.ttl = "1h"\nm = 2\n',
    ),
    ("c.toml", "roles = {y = {}}\n", "roles.x.ttl", 'roles = {y = {},x = {ttl = "1h"}}\n'),
    (".bashrc", "alias l=ls", "T", "alias l=ls\nexport T=1h\n"),
    (".bashrc", 'export T="5m" # why\nl\n', "T", 'export T="1h" # why\nl\n'),
    (".bashrc", "# export T=5m\n", "T", "# export T=5m\nexport T=1h\n"),
    ("config.fish", "set -gx A b\n", "T", "set -gx A b\nset -gx T 1h\n"),
]


def as_windows_saves(text):
    return "\ufeff" + text.replace("\n", "\r\n")


@pytest.mark.parametrize(("name", "before", "key", "after"), CASES)
def test_only_the_value_changes(name, before, key, after):
    assert edited(Path(name), before, key.split("."), "1h") == after
    if "\n" in before:
        saved = edited(Path(name), as_windows_saves(before), key.split("."), "1h")
        assert saved == as_windows_saves(after)


@pytest.mark.parametrize(("name", "before", "key", "after"), CASES)
def test_a_value_that_was_added_can_be_removed(name, before, key, after):
    path, keys = Path(name), key.split(".")
    if value_in(path, before, keys) is None:
        for text in (after, as_windows_saves(after)):
            assert value_in(path, edited(path, text, keys, None), keys) is None


def test_removing_from_yaml_keeps_the_next_comment():
    text = "a: 1\np:\n  ttl: 1h\n# about q\nq: 2\n"
    assert edited(Path("c.yml"), text, ["p", "ttl"], None) == "a: 1\n# about q\nq: 2\n"


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("s.json", '{"a": 1,}', "not valid.*line 1"),
        ("s.json", "[" * 100_000, "not valid"),
        ("s.json", "[1]", "table of settings"),
        ("s.json", '{"p": 3}', "not a table"),
        ("c.yml", "a: 1\n b: 2", "not valid.*line 2"),
        ("c.yml", "q: &shared {a: 1}\np: *shared\n", "other settings too"),
        ("c.toml", "a = ", "not valid"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_edited_safely_is_refused(name, text, complaint):
    with pytest.raises(InputError, match=complaint):
        edited(Path(name), text, ["p", "ttl"], "1h")
