import shutil
from pathlib import Path

import pytest

from warmline.errors import InputError
from warmline.session.conversation import Conversation
from warmline.session.events import Note
from warmline.session.log import SessionLog, read_log

FIXTURE = Path(__file__).parents[1] / "fixtures" / "session-v1.jsonl"


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(FIXTURE, tmp_path / "copy.jsonl"))


def test_a_log_cut_at_any_point_opens_and_can_be_appended_to(path):
    whole = path.read_bytes()
    events = read_log(path)[1]
    start = sum(map(len, whole.splitlines(keepends=True)[:2])) - 1
    line_ends = [at + shift for at, byte in enumerate(whole) if byte == 10 for shift in (0, 1)]
    for length in {*range(start, len(whole), 211), *(end for end in line_ends if end >= start)}:
        path.write_bytes(whole[:length])
        log = SessionLog(path)
        kept = len(log.events)
        Conversation(log.events)
        log.append(Note("topic", "value", "text"))
        log.close()
        assert kept == whole[: length + 1].count(b"\n") - 1
        assert read_log(path)[1] == [*events[:kept], Note("topic", "value", "text")]


def test_a_log_that_went_through_an_editor_reads_the_same(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    log = SessionLog(path)
    log.append(Note("topic", "value", "text"))
    log.close()
    assert read_log(path)[1][:-1] == read_log(FIXTURE)[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [(b"{broken", "line 4 is damaged"), (b'{"type":"from_the_future"}', "Upgrade Warmline")],
)
def test_a_bad_line_in_the_middle_is_named_and_nothing_is_changed(path, line, message):
    lines = path.read_bytes().split(b"\n")
    damaged = b"\n".join([*lines[:3], line, *lines[3:]])
    path.write_bytes(damaged)
    with pytest.raises(InputError, match=message):
        SessionLog(path)
    assert path.read_bytes() == damaged


def test_there_is_one_writer_but_anyone_may_read(path):
    log = SessionLog(path)
    with pytest.raises(InputError, match="locked"):
        SessionLog(path)
    assert read_log(path)[1] == log.events
    log.close()
    SessionLog(path).close()
