"""The parser against bash itself. The only programs on PATH record their name and arguments."""

import random
import shlex
import shutil
import subprocess

import pytest

from warmline.tools.command_prefix import always_pattern
from warmline.tools.shell_syntax import UnclearCommandError, parse_line

PLAIN = [
    *("a", "b", "-x", "k=v", "'a b'", '"a; two"', r"\;", r"\ ", "'$(two)'", r'"\$(two)"', '"a$"'),
    *("''", r'"\\"', r'"\a"', "a#b", "'\\'", '"\'"', "'\n'", "é", "{}", "@{1}", "!", "%", "]", "1"),
]
TRICKY = [
    *("$(two)", "`two`", "$[", "$((", "${", "$'", r"$'\''", '$"', "$", "$?", "$x", "<(two)", ">f"),
    *("'", '"', "\\", "\\\n", " \\\n", "#", " #", "\n", "\r", "\t", "(", ")", "((", "))", "{", "}"),
    *("{a,b}", "{1..2}", "~", "*", "?", "[", "<<a", "<<<", ">&", "2>&1", "&>", ";;", "&", "|", ";"),
    *(" two ", "x=", "'a[$(two)]'", " -v ", ">/dev/null", '"$(two)"', '"$\\\n(two)"', "\u00a0"),
]
PROGRAMS = ["one", "one", "two", "'one'", r"o\ne", 'tw"o"', "X=1 one", "printf", "test", "time"]
JOINTS = [" ; ", ";", " && ", "&&", " | ", "|&", "\n", " & ", " 2>&1 | ", " >/dev/null; ", " &&\n"]


def random_line(chance):
    def command():
        pieces = [
            chance.choice(PLAIN) + chance.choice(["", " "]) for _ in range(chance.randrange(4))
        ]
        text = f"{chance.choice(PROGRAMS)} {''.join(pieces)}"
        return f"({text})" if chance.random() < 0.1 else text

    line = command()
    for _ in range(chance.randrange(3)):
        line += chance.choice(JOINTS) + command()
    for _ in range(chance.choice([0, 1, 1, 2, 3])):
        at = chance.randrange(len(line) + 1)
        line = line[:at] + chance.choice(TRICKY) + line[at:]
    return line


def understood_lines(seed, count):
    chance = random.Random(seed)
    while count:
        line = random_line(chance)
        try:
            commands = parse_line(line)
        except UnclearCommandError:
            continue
        # Any other name could be a builtin, or a path.
        if all(each.words[0].text in ("one", "two", "printf", "test") for each in commands):
            count -= 1
            yield line, commands


def check_against_bash(folder, seed, count):
    bash = shutil.which("bash")
    for name in ("one", "two"):
        (folder / name).write_text(
            '#!/bin/sh\nprintf "%s\\0" "${0##*/}" "$@" > "$RECORDS/$CASE-$$"\n'
        )
        (folder / name).chmod(0o755)
    (records := folder / "records").mkdir()
    (empty := folder / "empty").mkdir()
    cases = list(understood_lines(seed, count))
    script = "".join(
        f"(export CASE={number}; eval {shlex.quote(line)}; wait) </dev/null\n"
        for number, (line, _) in enumerate(cases)
    )
    environ = {"PATH": str(folder), "RECORDS": str(records), "HOME": str(empty)}
    # The output ends when the last command that was put in the background does.
    subprocess.run([bash], input=script.encode(), cwd=empty, env=environ, capture_output=True)
    ran = [[] for _ in cases]
    for record in records.iterdir():
        ran[int(record.name.split("-")[0])].append(record.read_bytes().decode().split("\0")[:-1])
    for (line, commands), calls in zip(cases, ran, strict=True):
        marked = [each.words for each in commands if each.words[0].text in ("one", "two")]
        # A failing builtin makes `&&` skip what follows.
        skips = len(marked) < len(commands) or "||" in line
        for words in marked:
            exact = not any(word.expands or word.pattern for word in words)
            texts = [word.text for word in words]
            if exact and texts in calls:
                calls.remove(texts)
            elif exact:
                assert skips, line
        expanding = [w[0].text for w in marked if any(x.expands or x.pattern for x in w)]
        for call in calls:
            assert call[0] in expanding, line
            expanding.remove(call[0])
    assert not list(empty.iterdir())


def test_bash_runs_exactly_the_commands_that_the_parser_reads(tmp_path):
    check_against_bash(tmp_path, seed=1, count=600)


@pytest.mark.parametrize(
    ("command", "pattern"),
    [
        ("pytest tests/a.py -q", "pytest *"),
        (".venv/bin/python -m pytest -x", ".venv/bin/python -m pytest *"),
        ("CI=1 npm run test -- -t a", "CI=1 npm run test *"),
        ("timeout 60 uv run pytest -q", "timeout 60 uv run pytest *"),
        ("git commit -m x", "git commit *"),
        ("python3 build.py --all", "python3 build.py *"),
        ("python3 -c 'print([1])'", "python3 -c 'print([[]1])'"),
        ("uv run python", "uv run python"),
        ("git push origin main", "git push origin main"),
        ("git -c a=b commit", "git -c a=b commit"),
        ("rm -r build/*", "rm -r build/[*]"),
        ("sudo make install", "sudo make install"),
    ],
)
def test_always_covers_a_prefix_only_where_that_says_what_runs(command, pattern):
    assert always_pattern(*parse_line(command)) == pattern
