"""What text looks like once it is rendered."""

import io

import pytest
from rich.console import Console

from warmline.terminal import painting
from warmline.terminal.markdown import BlockStream


def rendered(renderable):
    console = Console(file=io.StringIO(), width=30)
    console.print(renderable)
    return [line.rstrip() for line in console.file.getvalue().splitlines()]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_each_block_of_a_stream_is_handed_over_once(size):
    blocks = ["Intro", "```py\na = 1\n\nb = 2\n```", "- item\n\n  more", "End"]
    text, stream = "\n\n".join(blocks) + "\n", BlockStream()
    seen = [
        block for at in range(0, len(text), size) for block in stream.feed(text[at : at + size])
    ]
    assert [*seen, stream.finish()] == blocks


def test_a_retry_hands_over_only_what_it_says_differently():
    stream = BlockStream()
    assert stream.feed("One\n\nTwo\n\nThree\nand") == ["One", "Two"]
    stream.start_again()
    assert [*stream.feed("One\n\n2\n\nTwo\n"), stream.finish()] == ["2", "Two"]
    assert stream.feed("One\n\nmore\n") == ["One"], "the next reply owes nothing to this one"


def test_a_numbered_list_keeps_its_dots_and_hangs_its_lines():
    text = "9. a first item that is too long for a line\n10. second"
    assert rendered(painting.markdown(text)) == [
        " 9. a first item that is too",
        "    long for a line",
        "10. second",
    ]


def test_a_patch_shows_each_file_by_name_and_a_removed_comment_as_removed():
    patch = painting.patch(
        "diff --git a/b/my q.sql b/b/my q.sql\nindex 1..2 100644\n--- a/b/my q.sql\n"
        "+++ b/b/my q.sql\n@@ -1 +0,0 @@\n--- a comment\n"
    )
    assert rendered(patch) == ["b/my q.sql", "  @@ -1 +0,0 @@", "  --- a comment"]
    assert patch.spans[-1].style == "red"
