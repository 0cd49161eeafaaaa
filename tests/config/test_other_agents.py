"""Claude Code's and Codex's settings, read in place."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.agents import call
from tests.support.bench_fixtures import bench
from tests.support.catalogs import listing_server, put, results, tool, use
from warmline.cli.commands import doctor, trust
from warmline.config.importers.claude_rules import translate_rule
from warmline.config.load import checkout_settings
from warmline.config.places import Home
from warmline.config.trust import set_trust
from warmline.errors import InputError

__all__ = ["bench"]
HOOKS = {"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}]}
CODEX = """
model = "gpt-6.1-sol"

[mcp_servers.docs]
command = "npx"
args = ["docs-server"]
env_vars = ["DOCS_TOKEN"]
disabled_tools = ["drop.all"]
required = true

[mcp_servers.tracker]
url = "https://tracker.example/mcp"
bearer_token_env_var = "TRACKER"
enabled_tools = ["search"]
tool_timeout_sec = 120

[[hooks.PreToolUse]]
matcher = "^Bash$"
[[hooks.PreToolUse.hooks]]
type = "command"
command = "./check"
"""
CODEX_RULES = """
# Written by Codex.
prefix_rule(pattern=["cargo", ["test", "check"]])
prefix_rule(pattern=["git", "push"], decision="forbidden", justification="Ask first.")
prefix_rule(pattern=["rm"], decision="prompt")
prefix_rule(pattern=PROGRAMS, decision="forbidden")
"""


@pytest.fixture
def repo(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def claude(folder, name="settings.json", **settings):
    return put(folder, f".claude/{name}", json.dumps(settings, indent=2))


def load(folder):
    warnings = []
    return checkout_settings(Home.find(), folder, os.environ, warnings.append), warnings


def run(command, *arguments):
    return CliRunner().invoke(command.command, arguments, catch_exceptions=False).output


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("Bash", ["shell"]),
        ("Bash(git diff:*)", ["shell(git diff *)"]),
        ("Bash(git diff *)", ["shell(git diff *)"]),
        ("Bash(ls [ab]?)", ["shell(ls [[]ab][?])"]),
        ("WebFetch(domain:Docs.Python.org)", ["web_fetch(docs.python.org)"]),
        ("NotebookEdit", ["edit(*.ipynb)"]),
        ("mcp__github", ["github__*"]),
        ("mcp__github__get_issue", ["github__get_issue"]),
        ("Task(Explore)", ["agent(explore: *)"]),
        ("Skill(git:commit *)", ["git_commit"]),
    ],
)
def test_a_rule_is_translated(theirs, ours):
    assert translate_rule(theirs, restricts=False) == ours


@pytest.mark.parametrize(
    "rule",
    ["Read(./api/.env)", "Read(.env)", "Read(**/.env)", "Read(/api/**)", "Read(/{root}/api)"],
)
@pytest.mark.parametrize("start", [".", "api"])
async def test_a_deny_rule_holds_without_trust_wherever_the_session_starts(bench, rule, start):
    secret = put(bench.workspace, "api/.env", "sesame")
    claude(bench.workspace, permissions={"deny": [rule.format(root=bench.workspace)]})
    await bench.turn("go", [call("read", path=str(secret))], workspace=bench.workspace / start)
    assert results(bench)[0].startswith("Denied")
    assert b"sesame" not in bench.last.body


def managed(name="managed-settings.json", **settings):
    return put(Path(os.environ["CLAUDE_CODE_MANAGED_SETTINGS_PATH"]), name, json.dumps(settings))


@pytest.mark.parametrize("rule", ["Read(./api/.env)", "Read(/api/**)", "Read(/{root}/api/.env)"])
async def test_an_administrators_deny_rule_beats_the_users_allow_rule(bench, rule):
    secret = put(bench.workspace, "api/.env", "sesame")
    managed(permissions={"deny": [rule.format(root=bench.workspace)]})
    bench.settings('[permissions]\nallow = ["read"]')
    await bench.turn("go", [call("read", path=str(secret))], workspace=bench.workspace / "api")
    assert results(bench)[0].startswith("Denied")
    assert b"sesame" not in bench.last.body


def test_managed_files_only_restrict_and_doctor_lists_the_rest(repo):
    rules = {"deny": ["WebFetch"], "allow": ["Bash"], "defaultMode": "acceptEdits"}
    main = managed(permissions=rules, hooks=HOOKS, allowManagedPermissionRulesOnly=True)
    drop_in = managed("managed-settings.d/10-web.json", permissions={"ask": ["WebSearch"]})
    for ignored in (".hidden.json", "old.json.bak"):
        managed(f"managed-settings.d/{ignored}", permissions={"deny": ["Read"]})
    servers = managed("managed-mcp.json", mcpServers={})
    run(trust, "--user")
    settings, warnings = load(repo)
    assert settings.permissions.deny == ("web_fetch",)
    assert settings.permissions.ask == ("web_search",)
    assert not (settings.permissions.allow or settings.permissions.accept_edits)
    assert not (settings.hooks or warnings)
    report = run(doctor)
    for expected in (
        f"{main}: 1 deny rule",
        f"{drop_in}: 1 ask rule",
        f"{main}: permissions.allow, permissions.defaultMode",
        f"{main}: hooks, allowManagedPermissionRulesOnly",
        f"{servers}: the whole file",
    ):
        assert expected in report


def test_managed_rules_are_never_lost_in_silence(repo):
    path = managed()
    drop_ins = path.with_name("managed-settings.d")
    drop_ins.symlink_to(drop_ins)
    [warning] = load(repo)[1]
    assert f"In {drop_ins}, the file is ignored" in warning
    path.write_text('{"permissions": {"deny": ["Bash"],}}')
    with pytest.raises(InputError, match=r"managed-settings\.json has deny rules"):
        load(repo)


def test_grants_wait_for_trust_and_older_trust_is_none(repo):
    claude(repo, permissions={"allow": ["Bash(make:*)"], "ask": ["Bash(make deploy)"]}, hooks=HOOKS)
    set_trust(Home.find(), repo, trusted=True)
    settings, [warning] = load(repo)
    assert (settings.permissions.allow, settings.hooks) == ((), ())
    assert settings.permissions.ask == ("shell(make deploy)",)
    assert "1 allow rule, 1 hook" in warning
    assert "`warmline trust`" in warning

    assert "hook Stop: make lint" in run(trust)
    settings, warnings = load(repo)
    assert (settings.permissions.allow, warnings) == (("shell(make *)",), [])

    claude(repo, "settings.local.json", permissions={"allow": ["Bash"]})
    settings, [warning] = load(repo)
    assert "shell" not in settings.permissions.allow
    assert [hook.command for hook in settings.hooks] == ["make lint"]

    run(trust, "--revoke")
    assert load(repo)[0].hooks == ()


def test_the_users_own_need_one_confirmation_which_a_repositorys_trust_is_not(
    repo, scratch_home, tmp_path_factory
):
    claude(scratch_home, permissions={"deny": ["WebFetch"], "defaultMode": "acceptEdits"})
    server = {"command": "npx", "args": ["a"], "env": {"KEY": "sesame"}}
    here = {"mcpServers": {"local": {"type": "sse", "url": "http://a"}}}
    projects = {str(repo): here, "/elsewhere": {"mcpServers": {"other": server}}}
    put(
        scratch_home,
        ".claude.json",
        json.dumps({"mcpServers": {"all": server}, "projects": projects}),
    )
    run(trust)
    settings, warnings = load(repo)
    assert (settings.mcp, settings.permissions.deny) == ({}, ("web_fetch",))
    assert all("`warmline trust --user`" in warning for warning in warnings)

    assert "sesame" not in run(trust, "--user")
    settings, warnings = load(repo)
    assert (list(settings.mcp), warnings) == (["all", "local"], [])
    assert settings.mcp["local"].sse
    assert settings.permissions.accept_edits
    settings, warnings = load(tmp_path_factory.mktemp("another"))
    assert (list(settings.mcp), warnings) == (["all"], [])


def test_a_deny_rule_outlives_its_file_and_a_planted_top(repo):
    claude(repo, permissions={"deny": ["Bash(curl:*)"]})
    load(repo)
    shutil.rmtree(repo / ".claude")
    settings, [warning] = load(repo)
    assert "shell(curl *)" in settings.permissions.deny
    assert "deny Bash(curl:*)" in warning
    (repo / "sub/.git").mkdir(parents=True)
    assert "shell(curl *)" in load(repo / "sub")[0].permissions.deny
    run(trust)
    settings, warnings = load(repo)
    assert (settings.permissions.deny, warnings) == ((), [])


def test_codexs_servers_hooks_and_rules(repo, tmp_path_factory, monkeypatch):
    moved = tmp_path_factory.mktemp("codex")
    monkeypatch.setenv("CODEX_HOME", str(moved))
    put(moved, "config.toml", CODEX)
    put(moved, "rules/default.rules", CODEX_RULES)
    put(moved, "hooks.json", json.dumps({"hooks": HOOKS}))
    run(trust, "--user")
    settings, [warning] = load(repo)
    assert "line 6 is ignored" in warning
    docs, tracker = (server.expanded({"TRACKER": "t"}) for server in settings.mcp.values())
    assert (docs.command, docs.env) == (("npx", "docs-server"), {"DOCS_TOKEN": ""})
    assert tracker.headers == {"Authorization": "Bearer t"}
    assert (tracker.tools, tracker.timeout) == (("search",), 120)
    assert [hook.on for hook in settings.hooks] == ["before_tool", "turn_end"]
    rules = settings.permissions
    assert {"shell(cargo test *)", "shell(cargo check *)"} <= set(rules.allow)
    assert rules.deny == ("docs__drop_all", "shell(git push *)")
    assert rules.ask == ("shell(rm *)",)


def test_stored_consent_still_holds_and_a_newer_one_is_refused(repo, scratch_home):
    claude(scratch_home, permissions={"allow": ["Bash(make:*)"]}, hooks=HOOKS)
    put(scratch_home, ".claude.json", '{"mcpServers": {"a": {"command": "a"}}}')
    stored = (Path(__file__).parents[1] / "fixtures" / "consent-1.json").read_text()
    put(Home.find().state, "consent.json", stored)
    settings, warnings = load(repo)
    assert (len(settings.hooks), list(settings.mcp), warnings) == (1, ["a"], [])
    put(Home.find().state, "consent.json", stored.replace('"format":1', '"format":2'))
    with pytest.raises(InputError, match="newer Warmline"):
        load(repo)


def test_a_package_has_a_set_up_of_its_own(repo, monkeypatch):
    put(repo, "api/.claude/commands/migrate.md", "Migrate.")
    put(repo, "api/.mcp.json", '{"mcpServers": {"db": {"command": "db"}}}')
    monkeypatch.chdir(repo / "api")
    assert load(repo / "api")[0].mcp == {}
    run(trust)
    assert list(load(repo / "api")[0].mcp) == ["db"]
    assert "/migrate" in run(doctor)


async def test_their_deny_rules_reach_commands_searches_and_servers(bench):
    put(bench.workspace, ".env", "sesame")
    bench.settings(listing_server("s", bench.workspace / "tools.json", [tool("drop")]))
    claude(bench.workspace, permissions={"deny": ["Read(./.env)", "Edit(/app.py)", "mcp__s"]})
    steps = [call("shell", command="cat .env"), call("grep", pattern="sesam.", path=".env")]
    steps += [call("read", path="app.py"), call("write", path="app.py", content=""), use("s__drop")]
    await bench.turn("go", steps, approve_all=False)
    cat, grep, _, write, drop = results(bench)
    assert all(text.startswith("Denied: the rule") for text in (write, drop))
    assert cat.startswith("Denied")
    assert "rule" in grep
    assert b"sesame" not in bench.last.body


def test_nulls_and_numbers_as_text(repo):
    hooks = [{"type": None, "command": "make", "timeout": "5"}]
    claude(repo, hooks={"Stop": [{"matcher": None, "hooks": hooks}]}, permissions=None)
    run(trust)
    assert load(repo)[0].hooks[0].timeout == 5


def test_a_file_saved_on_windows_is_the_same(repo):
    path = claude(repo, permissions={"deny": ["WebSearch"]})
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load(repo)[0].permissions.deny == ("web_search",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"permissions":\n{"deny": ["Read(.env)",]}}', "line 2"),
        ('{"permissions": {"deny": ["Read(.env)"]}}'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_deny_rules_that_cannot_be_read_stop_the_start(repo, content, cause):
    claude(repo).write_bytes(content)
    with pytest.raises(InputError, match=f"settings.json has deny rules.*{cause}"):
        load(repo)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{oops", "the file is ignored"),
        ("[" * 100_000, "the file is ignored"),
        ('{"permissions": {"deny": ["Teleport(x)"]}}', "no tool like Teleport"),
        ('{"permissions": {"deny": ["Read(a\\u0000)"]}}', "NUL"),
        ('{"permissions": []}', "`permissions` is ignored"),
        ('{"hooks": {"Stop": [{"hooks": [{"type": "prompt"}]}]}}', 'its type is "prompt"'),
        ('{"hooks": {"Stop": [{"matcher": "(", "hooks": [{"command": "x"}]}]}}', "Stop hook"),
    ],
    ids=lambda value: value[:30],
)
def test_any_other_fault_is_a_warning(repo, content, cause):
    put(repo, ".claude/settings.json", content)
    [warning] = load(repo)[1]
    assert cause in warning


def test_a_hook_that_cannot_run_is_named_at_one_start_and_always_by_doctor(repo):
    hooks = {"Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}]}]}
    claude(repo, hooks=hooks)
    [warning] = load(repo)[1]
    assert 'a Stop hook: its type is "prompt"' in warning
    assert load(repo)[1] == []

    claude(repo, hooks=hooks | {"Notification": HOOKS["Stop"]})
    [warning] = load(repo)[1]
    assert ("Notification" in warning, "Stop" in warning) == (True, False)
    assert load(repo)[1] == []
    report = " ".join(run(doctor).split())
    assert 'its type is "prompt"' in report
    assert "the Notification hooks" in report


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"sandbox": {"filesystem": {"denyRead": ["~/.aws"]}}}, "sandbox.filesystem"),
        ({"sandbox": {"network": {"allowedDomains": ["pypi.org"]}}}, "sandbox.network"),
        ({"permissions": {"defaultMode": "plan"}}, "--mode plan"),
    ],
)
def test_a_limit_that_does_not_carry_over_is_named_at_one_start(repo, settings, name):
    claude(repo, **settings)
    [warning] = load(repo)[1]
    assert name in warning
    assert load(repo)[1] == []


def test_doctor_lists_what_was_picked_up_and_what_was_not_even_with_no_model(repo):
    hooks = HOOKS | {"Notification": []}
    rules = {"deny": ["Read(.env)"], "allow": ["Teleport"], "defaultMode": "bypassPermissions"}
    claude(repo, permissions=rules, hooks=hooks, statusLine={})
    put(repo, "CLAUDE.md", "See @docs/gone.md.")
    put(repo, ".claude/agents/a.md", "---\ndescription: D\ntools: Read, Levitate\n---\nLook.")
    slug = re.sub(r"[^A-Za-z0-9]", "-", str(repo))
    put(Path.home(), f".claude/projects/{slug}/memory/MEMORY.md", "Remembered.")
    put(repo, ".claude/commands/git/ship.md", "---\nmodel: haiku\n---\nShip it.")
    run(trust)
    report = run(doctor)
    for expected in (
        f"{repo}/CLAUDE.md",
        "/git:ship",
        "1 deny rule, 1 hook",
        "turn_end: make lint",
        "Notification hooks",
        "allow rule Teleport",
        "permissions.defaultMode",
        "statusLine",
        "no tool like Levitate",
        "MEMORY.md",
        "ship.md: model",
        "docs/gone.md, which does not exist",
    ):
        assert expected in report


async def test_one_setting_turns_it_all_off_and_only_the_user_can_set_it(bench, scratch_home):
    claude(scratch_home, permissions={"deny": ["Read"]})
    put(scratch_home, ".claude/CLAUDE.md", "From Claude.")
    put(bench.workspace, "CLAUDE.md", "From Claude.")
    put(bench.workspace, ".claude/rules/tone.md", "From Claude.")
    put(bench.workspace, ".warmline/config.toml", "other_agents = false")
    set_trust(Home.find(), bench.workspace, trusted=True)
    settings, [warning] = load(bench.workspace)
    assert settings.permissions.deny == ("read",)
    assert "other_agents" in warning

    bench.settings("other_agents = false")
    await bench.turn("go", [call("read", path="app.py")])
    assert not results(bench)[0].startswith("Denied")
    assert b"From Claude" not in bench.last.body


def test_doctor_names_skills_in_the_wrong_place_and_links_to_nothing(repo):
    for name in ("good/SKILL.md", "loose.md", "team/deep/SKILL.md", "README.md"):
        put(repo, f".claude/skills/{name}", "---\ndescription: D\n---\nDo it.")
    (repo / ".claude/skills/gone").symlink_to("nowhere")
    claude(repo, permissions={"defaultMode": "default"})
    unused = [line for line in run(doctor).splitlines() if "not used" in line]
    assert [line.partition("/skills/")[2] for line in unused] == [
        "gone: it is a link to nothing",
        "loose.md: a skill must be at skills/NAME/SKILL.md",
        "team: a skill must be at skills/NAME/SKILL.md",
    ]
