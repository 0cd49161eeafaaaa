import pytest

from warmline.config.settings import PermissionRules
from warmline.errors import InputError
from warmline.tools.permission_rules import misspellings
from warmline.tools.permissions import Permissions


def rules(bench, **lists):
    return Permissions(PermissionRules(**lists), bench.workspace)


def kind(permissions, action, read_only=False):
    return permissions.decide(action, read_only=read_only).kind


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git status 2>&1 | head -3", "allow"),
        ("git status; touch x", "ask"),
        ("git status\ntouch x", "ask"),
        ("git status > x", "ask"),
        ("git status $(touch x)", "ask"),
        ("git push", "ask"),
        ("git status && A=1 sudo  rm x", "deny"),
        ("git commit -m 'a; b > $(c)' # why", "allow"),
        ("(cd sub && git fetch) | tail -3", "allow"),
        ("git status $'\\x41' $[1]", "ask"),
        ("head=1 touch x", "ask"),
        ("head/../touch x", "ask"),
        ("GIT_PAGER=touch git log", "ask"),
        ("printf -v 'a[$(touch x)]' 1", "ask"),
        ("git -C . 'push'", "ask"),
        ("timeout 5 /bin/r\\m x", "deny"),
        ("bash -c 'rm x'", "deny"),
    ],
)
def test_every_part_of_a_command_counts(bench, command, expected):
    permissions = rules(
        bench,
        allow=("shell(git *)", "shell(head*)", "shell(printf*)"),
        ask=("shell(git push*)",),
        deny=("shell(rm *)",),
    )
    assert kind(permissions, bench.prepare("shell", command=command)) == expected


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        (".env", "a/b/.env", "deny"),
        (".env", ".ENV", "deny"),
        ("./.env", "a/.env", "allow"),
        ("secrets/", "a/secrets/key", "deny"),
        ("src/**/*.pem", "src/a.pem", "deny"),
        ("src/**/*.pem", "lib/src/a.pem", "allow"),
        ("**/keys/*", "lib/keys/a", "deny"),
        ("work", "a", "allow"),
        ("link", "link", "deny"),
    ],
)
def test_path_rules(bench, pattern, path, expected):
    (bench.workspace / "link").symlink_to("target")
    permissions = rules(bench, deny=(f"read({pattern})",))
    assert kind(permissions, bench.prepare("read", path=path)) == expected


def test_always_allowing_edits_does_not_lift_an_ask_rule(bench):
    permissions = rules(bench, allow=("edit(docs)",), ask=("edit(*.lock)",))
    a, b, lock, docs = (
        bench.prepare("write", path=path, content="") for path in ("a", "b", "x.lock", "docs/a")
    )
    assert [kind(permissions, each) for each in (b, docs)] == ["ask", "allow"]
    permissions.allow_always(a, permissions.decide(a, read_only=False))
    assert [kind(permissions, each) for each in (b, lock)] == ["allow", "ask"]
    permissions.allow_always(lock, permissions.decide(lock, read_only=False))
    assert kind(permissions, lock) == "allow"


def test_plan_mode_without_a_sandbox_needs_a_person(bench):
    permissions = rules(bench, allow=("shell", "edit"))
    assert permissions.decide(bench.prepare("shell", command="make"), read_only=True).needs_person
    assert kind(permissions, bench.prepare("shell", command="ls"), True) == "allow"
    assert kind(permissions, bench.prepare("write", path="a", content=""), True) == "deny"
    assert kind(permissions, bench.prepare("read", path="a"), True) == "allow"


def test_plan_mode_with_a_sandbox_follows_the_rules(boxed):
    action = boxed.prepare("shell", command="make")
    assert kind(rules(boxed, allow=("shell",)), action, True) == "allow"


def test_a_malformed_rule_is_named(bench):
    with pytest.raises(InputError, match="is not a rule"):
        rules(bench, deny=("shell(rm",))


def test_a_rule_for_a_misspelt_tool_is_pointed_out():
    rules = ("Read(.env)", "shel(rm*)", "Bash(git push*)", "edit", "docs__*", "docs__read", "todo")
    meant = [text.split()[-1] for text in misspellings(PermissionRules(deny=rules))]
    assert meant == ["read?", "shell?", "shell?"]
