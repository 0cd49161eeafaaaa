import base64
import io
import os
import random

import PIL.Image
import pytest

from warmline.agent.notes.mentions import find_mentions
from warmline.wire.messages import Image

PNG = b"\x89PNG\r\n\x1a\n" + bytes(99)


@pytest.fixture
def mentions(tmp_path):
    (tmp_path / "src" / "inner").mkdir(parents=True)
    for name in ("src/app.py", "my notes.txt"):
        (tmp_path / name).write_text("".join(f"line {n}\n" for n in range(1, 31)))
    (tmp_path / "src" / ".env").write_text("SECRET")
    (tmp_path / "my shot.png").write_bytes(PNG)
    return lambda typed: list(find_mentions(typed, tmp_path, lambda path: path.name != ".env"))


@pytest.mark.parametrize(
    "typed",
    [
        "@src/app.py:10-12",
        "see @src/app.py#L10-12.",
        "(@src/app.py#L10-L12)",
        '@"my notes.txt":10-12',
        '@"my notes.txt:10-12"',
        r"@my\ notes.txt:10-12, please",
    ],
)
def test_a_range_attaches_only_its_lines(mentions, typed):
    [mention] = mentions(typed)
    assert mention.part.text.endswith(':10-12">\nline 10\nline 11\nline 12\n</file>')
    assert mention.is_whole
    assert "lines 10-12 of 30" in mention.report


def test_a_folder_is_listed_without_what_may_not_be_read(mentions):
    for typed in ("@src", "@src/"):
        [mention] = mentions(typed)
        assert mention.part.text == '<file path="src/">\napp.py\ninner/\n</file>'


def test_a_file_saved_on_windows_reads_as_a_clean_one(mentions, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    assert mentions("@a.txt")[0].part.text == '<file path="a.txt">\none\ntwo\n</file>'


@pytest.mark.parametrize("content", ["many words on a line\n" * 5000, "x" * 100_000])
def test_a_large_file_gives_its_start_and_both_sides_are_told(mentions, tmp_path, content):
    (tmp_path / "big.txt").write_text(content)
    [mention] = mentions("@big.txt")
    assert content[:1000] in mention.part.text
    assert len(mention.part.text) < 31_000
    assert "Cut short: lines 1-" in mention.part.text
    assert not mention.is_whole


@pytest.mark.parametrize(
    "form", ["'{}/my shot.png'", '"{}/my shot.png"', r"{}/my\ shot.png", "file://{}/my%20shot.png"]
)
def test_a_dragged_picture_is_attached(mentions, tmp_path, form):
    [mention] = mentions(f"It's wrong in {form.format(tmp_path)}, isn't it?")
    assert mention.part == Image("image/png", base64.b64encode(PNG).decode())


def test_a_picture_that_providers_would_refuse_is_scaled_down(mentions, tmp_path):
    noise = random.Random(1).randbytes(2500 * 600 * 3)
    PIL.Image.frombytes("RGB", (2500, 600), noise).save(tmp_path / "a.png", compress_level=0)
    sent = base64.b64decode(mentions("@a.png")[0].part.data)
    assert len(sent) < 3_750_000 < (tmp_path / "a.png").stat().st_size
    assert PIL.Image.open(io.BytesIO(sent)).size == (2000, 480)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("@src/.env", "permission rule"),
        ("@link.txt", "permission rule"),
        ("@src/ap.py", "no such file"),
        ("@src/app.py:40-50", "within its 30 lines"),
        ("@src/app.py:9-3", "no range"),
        ("@a.bin", "neither UTF-8"),
        ("@pipe", "not a regular file"),
        ("@damaged.png", "cannot be scaled down"),
    ],
)
def test_a_failure_is_reported_with_its_cause(mentions, tmp_path, typed, cause):
    (tmp_path / "a.bin").write_bytes(b"\0\1")
    (tmp_path / "damaged.png").write_bytes(PNG + bytes(4_000_000))
    (tmp_path / "link.txt").symlink_to("src/.env")
    os.mkfifo(tmp_path / "pipe")
    [mention] = mentions(typed)
    assert cause in mention.report
    assert not mention.is_whole
    assert "SECRET" not in repr(mention)


def test_other_uses_of_the_at_sign_are_just_words(mentions):
    assert mentions("ask @dana, or me@example.com, about @property and @~nobody @ once") == []
