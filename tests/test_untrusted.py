import os

import pytest

from warmline.untrusted import RefusedFileError, find_program, read_untrusted


@pytest.fixture
def root(tmp_path):
    root = tmp_path.resolve() / "repository"
    root.mkdir()
    (root / ".env").write_text("secret")
    (root / "long").write_text("x" * 11)
    (root.parent / "elsewhere").write_text("private")
    os.mkfifo(root / "pipe")
    return root


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (".env", "permission rule"),
        ("../elsewhere", "leads outside"),
        ("pipe", "not a regular file"),
        (".", "not a regular file"),
        ("long", "over 10 bytes"),
        ("link", "cannot be read"),
    ],
)
def test_a_link_gives_no_way_round_a_rule_or_a_limit(root, target, cause):
    (root / "link").symlink_to(target)
    with pytest.raises(RefusedFileError, match=cause):
        read_untrusted(root / "link", inside=root, may_read=lambda p: p.name != ".env", limit=10)


def test_a_missing_file_is_none_and_a_long_one_can_be_cut(root):
    assert read_untrusted(root / "long" / "missing") is None
    assert read_untrusted(root / "long", limit=3, cut=True) == b"xxx"


@pytest.mark.parametrize("folder", ["repository/.venv/bin", "home/.cache/venv/bin", "."])
def test_programs_are_not_taken_from_where_commands_can_write(root, monkeypatch, folder):
    monkeypatch.chdir(root)
    planted = root if folder == "." else root.parent / folder
    for place in (planted, root.parent / "bin"):
        place.mkdir(parents=True, exist_ok=True)
        (place / "git").touch(0o755)
    first = "." if folder == "." else planted
    environ = {"HOME": str(root.parent / "home"), "PATH": f"{first}:{root.parent / 'bin'}"}
    assert find_program("git", environ, root) == str(root.parent / "bin" / "git")
