"""Commands that only look run unasked, and see no more than `read` would show."""

import os

import pytest

from warmline.config.settings import PermissionRules
from warmline.tools.permissions import Permissions


def make_repository(bench):
    bench.put(".gitignore", ".env\n")
    bench.put(".env", "secret")
    bench.put("src/a.py", "a\n")
    bench.put("../private", "private")
    (bench.workspace / "links").mkdir()
    (bench.workspace / "links/out").symlink_to("../../private")
    (bench.workspace / "links/up").symlink_to("../..")
    bench.git("init", "-q")
    bench.git("add", ".")
    bench.git("commit", "-qm", "first")
    bench.set(git_folders=(bench.workspace / ".git",))
    return bench


def unasked(bench, commands, **rules):
    permissions = Permissions(PermissionRules(**rules), bench.workspace)
    has_rules = permissions.restricts_reads_in([bench.workspace])
    bench.set(may_read=permissions.may_read, has_read_rules=has_rules)
    actions = [bench.prepare("shell", command=command) for command in commands]
    return [a.subject for a in actions if permissions.decide(a, read_only=False).kind == "allow"]


def test_everyday_looks_are_not_asked_about(either):
    commands = [
        "ls -la",
        "git status --short && git log --oneline -n 5 | cat",
        "git diff HEAD -- src; git show HEAD:src/a.py; git branch -a; git stash list",
        "rg -n '/api/|a$' -g '*.py' -C2",
        'grep -rn "a b" --include=*.py src 2>/dev/null | sort | uniq -c | head -3',
        "cd src && cat ../.gitignore *.py | wc -l",
        "find . -name '*.py' -not -path './.git/*'",
        "sed -n '1,20p' src/a.py; echo $?",
    ]
    assert unasked(make_repository(either), commands, deny=("read(.env)",)) == commands


def test_writing_running_and_looking_outside_are_asked_about(either):
    os.mkfifo(either.put("odd/--pre=x", "").with_name("pipe"))
    commands = [
        *("cat ../private", "cat links/out", "cat links/o*", "ls links/up", "cat ~/x", "ls /"),
        *("cd ..; ls", "cd missing; cat ../private", "cd links/up/work && ls", "cd; ls"),
        *("(cd src && ls) && cat ../private", "ls || cd src && cat ../private", "cat {..,a}/x"),
        *("cat .*/private", "grep -R a .", "rg -L a", "grep -f../private .", "diff links src"),
        *("grep -e a ../private", "rg --files ..", "git diff ../private src/a.py", "git -C .. log"),
        *("rg --pre x a", "cd odd && rg a *", "sort -o x src/a.py", "sort --out=x", "uniq a b"),
        *("find . -delete", "find . -exec a ';'", "sed -i 1d a", "sed -n '1w x' a", "tail -f a"),
        *("git diff --output=x", "git -c a=b log", "git branch new", "git tag v1", "git stash"),
        *("git branch --format --list new", "git grep -Oa b", "./ls", "A=1 ls", "ls > x"),
        *("tree -Io a b", "cat odd/pipe", "ls | rg a </dev/null"),
    ]
    assert unasked(make_repository(either), commands) == []


@pytest.mark.parametrize("accept_sandboxed", [False, True])
def test_no_look_gets_round_a_read_rule(boxed, accept_sandboxed):
    make_repository(boxed).put("keys/a.pem", "secret")
    boxed.git("add", ".")
    boxed.git("commit", "-qm", "keys")
    boxed.git("rm", "-rq", "keys")
    commands = [
        *("cat .env", "cat .e*", "cd src && head ../.env", "grep -r secret", "rg -uu secret"),
        *("rg -g '.e*' secret", "git show HEAD:keys/a.pem", "git log -p", "git diff --cached"),
        *("rg secret -g '.e*'", "grep -r secret -A 1"),
        "python3 -c 'print(open(\".env\").read())'",
    ]
    rules = {"deny": ("read(.env)", "read(*.pem)"), "accept_sandboxed": accept_sandboxed}
    assert unasked(boxed, commands, **rules) == []


@pytest.mark.parametrize("key", ["core.fsmonitor", "diff.external", "filter.x.clean"])
async def test_gits_configured_programs_need_the_read_only_sandbox(either, key):
    marker = either.workspace / "marker"
    make_repository(either).git("config", key, f"touch {marker}; cat")
    either.put(".gitattributes", "* filter=x")
    either.put("src/a.py", "b\n")
    commands = ["git diff", "git status && make"]
    looks = unasked(either, commands, allow=("shell(make)",))
    assert looks == (["git diff"] if either.context.sandbox.enabled else [])
    for command in looks:
        await either.call("shell", command=command)
    assert not marker.exists()


def test_a_planted_program_or_repository_is_no_look(either):
    make_repository(either).put(".venv/bin/ls", "#!/bin/sh\n").chmod(0o755)
    either.git("init", "-q", "--bare", "bare")
    either.git("init", "-q", "inner")
    environ = either.context.environ
    either.set(environ={**environ, "PATH": f"{either.workspace}/.venv/bin:{environ['PATH']}"})
    commands = ["ls", "git -C bare log", "cd inner && git status", "cat src/a.py"]
    assert unasked(either, commands) == ["cat src/a.py"]
    warning = either.prepare("shell", command="ls -l", outside=True).preview
    assert (".venv/bin/ls" in warning) == either.context.sandbox.enabled
