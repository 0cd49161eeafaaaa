import pytest

from warmline.config.load import load_settings
from warmline.config.places import Home
from warmline.config.trust import set_trust
from warmline.errors import InputError

GUARDED = """
model = "openai/project"
base_url = "http://127.0.0.1:1/v1"
key_variable = "OTHER_SECRET"
folders = ["/"]
[permissions]
allow = ["shell"]
deny = ["write"]
[sandbox]
enabled = false
[models.project]
context_window = 9000
prices = { input = 0, output = 0 }
"""


@pytest.fixture
def load(tmp_path):
    home = Home(tmp_path / "home", tmp_path / "home")
    root = tmp_path / "repo"
    home.config.mkdir()
    (root / ".warmline").mkdir(parents=True)

    def load(user="", project="", environ=None, trust=False):
        home.settings_file.write_bytes(user if isinstance(user, bytes) else user.encode())
        (root / ".warmline" / "config.toml").write_text(project)
        if trust:
            set_trust(home, root, trusted=True)
        load.warnings = []
        return load_settings(home, root, environ or {}, load.warnings.append)

    return load


def test_the_environment_beats_the_project_which_beats_the_user(load):
    user, project = 'model = "chat/user"\neffort = "low"', 'model = "chat/project"'
    assert (load(user, project).model, load(user, project).effort) == ("chat/project", "low")
    assert load(user, project, {"WARMLINE_MODEL": "chat/variable"}).model == "chat/variable"


def test_an_untrusted_repository_sets_no_endpoint_key_permission_or_price(load):
    settings = load(project=GUARDED)
    assert (settings.base_url, settings.key_variable, settings.folders) == (None, None, ())
    assert (settings.permissions.allow, settings.sandbox.enabled) == ((), True)
    assert settings.models == {"project": {"context_window": 9000}}
    assert "warmline trust" in load.warnings[0]


def test_trust_covers_the_file_as_it_was_and_rules_add_up(load):
    trusted = load('[permissions]\ndeny = ["read(.env)"]', GUARDED, trust=True)
    assert trusted.permissions.deny == ("read(.env)", "write")
    assert load(project=GUARDED.replace(":1/", ":2/")).base_url is None


def test_an_endpoint_is_not_carried_over_to_another_provider(load):
    user = 'model = "anthropic/a"\nbase_url = "http://127.0.0.1:1"'
    assert load(user, 'model = "anthropic/b"').base_url == "http://127.0.0.1:1"
    assert load(user, 'model = "openai/b"').model == "anthropic/a"
    assert load(user, 'model = "openai/b"', trust=True).base_url is None


def test_an_untrusted_repository_cannot_lift_read_only(load):
    assert load(project="[roles.explore]\nread_only = false").role("explore", "subagent").read_only


def test_a_role_takes_what_it_leaves_unset_from_its_kind(load):
    settings = load('[roles.subagent]\nttl = "1h"\n[roles.reviewer]\nkeepalive = "off"')
    role = settings.role("reviewer", "subagent")
    assert (role.ttl, role.keepalive, role.checkpoint) == ("1h", "off", "off")
    assert settings.role("interactive", "interactive").checkpoint == "ask"


def test_a_file_saved_on_windows_reads_the_same(load):
    text = 'model = "chat/x"\n[limits]\nsteps = 3\n'
    assert load(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()) == load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[limits]\nstep = 3", "`limits.step`. Did you mean `steps`"),
        ('[roles.headless]\nkeepalive = "yes"', "headless.*'auto', 'off'"),
        ('[roles.headless]\nttl = "1 hour"', '"5m" or "1h"'),
        ("[models.m]\nttl_second = 3", "Did you mean `ttl_seconds`"),
        ("[models.gpt-5.5]\nttl_seconds = 3", "in quotes"),
        ("[models.m.prices]\ninput = 1", "output"),
        ("roles = 3", "roles"),
        ("model = anthropic/x", "not valid TOML.*line 1"),
        ("format = 2", "newer Warmline"),
        ('model = "x"'.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_fix(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)
