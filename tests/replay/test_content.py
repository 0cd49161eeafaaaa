"""The replay of recorded text, on sessions small enough to bill by hand."""

import pytest

from warmline.profiler.replay.content.compare import replay_content
from warmline.profiler.replay.content.neutral import SUFFIX, read_recording
from warmline.profiler.replay.content.recording import Input, RecordedCall, RecordedStep, Recording

HEAD, PER_CHARACTER, PER_CALL = 4_000, 0.26, 35
DAY = 86_400


def step(at, *calls, said="", **fields):
    inputs = [Input(said)] if said else []
    return RecordedStep(at=at, inputs=inputs, model="gpt-5", calls=list(calls), **fields)


def read(number, lines=400):
    text = "\n".join(f"return {number} * {n} + the rest of a long line" for n in range(lines))
    return RecordedCall("read", {"path": f"{number}.py"}, text)


def replay(*steps):
    return replay_content([Recording("one", "/code", list(steps))], 0.1)


def after_a_day(last_call):
    """Twelve files are read, and the user comes back when every cache has expired."""
    reads = [step(n, read(n), said="" if n else "Look.") for n in range(12)]
    return replay(*reads, step(12), step(DAY, last_call, said="Go on."), step(DAY + 1))


def edit(old):
    return RecordedCall("edit", {"path": "0.py", "old": old, "new": "pass"}, "ok")


def test_the_baseline_writes_once_reads_after_and_writes_again_after_an_hour():
    listing = RecordedCall("shell", {"command": "ls"}, "a" * 998)
    found = replay(
        step(0, listing, said="b" * 1_000), step(60, text="c" * 400), step(3_700, said="d" * 100)
    )
    first = HEAD + 260
    second = first + PER_CALL + 260
    third = second + 130
    by_hand = first * 2 + (first * 0.1 + (second - first) * 2) + third * 2
    assert found["baseline"].cost == pytest.approx(by_hand)
    assert (found["baseline"].pings, found["baseline"].saving) == (0, 0)


def test_a_compaction_costs_one_read_and_leaves_the_head_and_the_summary():
    found = replay(step(0, said="a" * 10_000), step(10, summary="b" * 1_000))
    before = HEAD + 2_600
    by_hand = before * 2 + before * 0.1 + (HEAD * 0.1 + 260 * 2)
    assert found["baseline"].cost == pytest.approx(by_hand)


def test_what_a_compaction_dropped_is_missed_by_nobody():
    quoting = step(DAY, edit("return 0 * 7 + the rest of a long line"), summary="We looked.")
    found = replay(*(step(n, read(n)) for n in range(12)), quoting)
    assert [each.miss_rate for each in found.values()] == [0, 0, 0, 0]


def test_a_step_that_quotes_folded_text_pays_to_recall_it():
    missed = after_a_day(edit("return 0 * 7 + the rest of a long line"))
    in_view = after_a_day(edit("return 9 * 7 + the rest of a long line"))

    assert (missed["cold"].folds, missed["cold"].miss_rate) == (1, 1 / 15)
    assert (in_view["cold"].folds, in_view["cold"].miss_rate) == (1, 0)
    file_again = len(read(0).result) * PER_CHARACTER * 1.25
    assert missed["cold"].cost - in_view["cold"].cost > file_again + HEAD * 0.1
    assert (missed["lossless"].folds, missed["lossless"].miss_rate) == (0, 0)
    assert missed["lossless"].cost == in_view["lossless"].cost


def test_a_repeated_read_is_nearly_free_under_lossless_alone():
    def costs(second):
        return replay(step(0, read(1)), step(1, second), step(2))

    same, other = costs(read(1)), costs(read(2))
    assert same["baseline"].cost == other["baseline"].cost
    saved = other["lossless"].cost - same["lossless"].cost
    assert saved > 0.95 * len(read(1).result) * PER_CHARACTER * 1.25


def test_copied_history_is_carried_and_not_charged():
    found = replay(step(0, said="a" * 10_000, is_charged=False), step(10, said="b" * 1_000))
    assert found["baseline"].cost == pytest.approx((HEAD + 2_600) * 0.1 + 260 * 2)


def test_part_of_the_public_sessions(public_data):
    paths = sorted((public_data / "sessions").glob(f"*{SUFFIX}"))[3::22]
    found = replay_content([read_recording(path) for path in paths], 0.1)
    assert found["baseline"].cost == pytest.approx(2_674_474, abs=1)
    assert 0.05 < found["lossless"].saving < found["cold"].saving < found["auto"].saving < 0.6
    assert 0 == found["lossless"].miss_rate <= found["cold"].miss_rate < found["auto"].miss_rate
