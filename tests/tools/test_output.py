"""What is saved of a long output, and when the sandbox is named as the cause of a failure."""

import random
from pathlib import Path

import pytest

from warmline.admission.bounding import LONGEST_LINE
from warmline.tools.output import save_output
from warmline.tools.sandbox_hints import with_sandbox_hint


@pytest.mark.parametrize("seed", range(10))
def test_only_the_lines_that_read_would_cut_are_split(tmp_path, seed):
    lengths = [0, 1, 70, *(LONGEST_LINE * n + more for n in (1, 2) for more in (-1, 0, 1))]
    lines = ["x" * length for length in random.Random(seed).choices(lengths, k=30)]
    saved = Path(save_output(tmp_path, "\n".join(lines))).read_text()
    assert saved.split("\n") == [
        line[start : start + LONGEST_LINE]
        for line in lines
        for start in range(0, len(line) or 1, LONGEST_LINE)
    ]


@pytest.mark.parametrize(
    ("output", "is_blamed"),
    [
        ("getaddrinfo ENOTFOUND example.org", True),
        ("FileNotFoundError: a.txt", False),
        ("ModuleNotFoundError: No module named 'a'", False),
        ("Read-only file system\n{much}", True),
        ("{much}Read-only file system", True),
        ("{much}Read-only file system\n{much}", False),
    ],
)
def test_the_sandbox_is_blamed_only_for_its_own_errors_that_the_model_sees(output, is_blamed):
    output = output.format(much="line\n" * 10_000)
    assert ("due to the sandbox" in with_sandbox_hint(output, "offline")) == is_blamed
