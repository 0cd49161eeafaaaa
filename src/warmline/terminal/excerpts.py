"""Long output, diffs, reasoning and messages, each as a few lines that Ctrl-O can expand."""

from collections.abc import Callable

from msgspec import Struct
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from warmline.admission.screen import rendered
from warmline.terminal import painting
from warmline.text import duration, one_line, plural, printable

HINT = "(Ctrl-O to expand)"
_OUTPUT_LINES = 5
_DIFF_LINES = 24
_MESSAGE_LINES = 12
# Of a command's output. More would take seconds to print, and flood the scrollback.
_MOST_CHARACTERS = 200_000
_MOST_LINES = 2000
_DROPPED = "… earlier output is not shown"


class Excerpt(Struct, frozen=True):
    title: str
    short: Text
    whole: Callable[[], Text] | None
    """None where the short form leaves nothing out."""


def output_lines(output: str) -> list[str]:
    """What a terminal would be left showing: no colours, and a progress bar's last state."""
    kept = printable(rendered(output[-_MOST_CHARACTERS:])).expandtabs().rstrip()
    lines = kept.split("\n") if kept else []
    is_cut = len(output) > _MOST_CHARACTERS or len(lines) > _MOST_LINES
    return [_DROPPED, *lines[-_MOST_LINES:]] if is_cut else lines


def clipped(line: str, width: int) -> str:
    """Cut a line to a number of columns, keeping the spaces that a traceback or a table needs."""
    line = line[: 2 * width]
    return line if cell_len(line) <= width else f"{set_cell_size(line, width - 1)}…"


def output_excerpt(
    command: str, lines: list[str], width: int, most: int = _OUTPUT_LINES, style: str = "dim"
) -> Excerpt:
    # Blank lines and rulers would use up the few that are shown.
    telling = lines if len(lines) <= most else [line for line in lines if line.strip("-= ")]
    last = [clipped(line, width - 3) for line in telling[-most:]]
    is_whole = last == telling
    if hidden := len(telling) - len(last):
        earlier = "earlier lines" if lines[0] == _DROPPED else plural(hidden, "earlier line")
        last.insert(0, f"… {earlier} {HINT}")
    return Excerpt(
        command, _indented(last, style), None if is_whole else lambda: _indented(lines, "")
    )


def diff_excerpt(title: str, diff: str) -> Excerpt:
    lines = painting.diff_lines(diff)
    if (hidden := len(lines) - _DIFF_LINES) <= 0:
        return Excerpt(title, Text("\n").join(lines), None)
    more = Text(f"  … {plural(hidden, 'more line')} {HINT}", "dim")
    return Excerpt(
        title, Text("\n").join([*lines[:_DIFF_LINES], more]), lambda: painting.edit(diff)
    )


def reasoning_excerpt(reasoning: str, seconds: float, width: int) -> Excerpt:
    # Summaries of reasoning often open with a heading in bold.
    took = f" for {duration(seconds)}" if seconds >= 1 else ""
    start = f"Thought{took}: {reasoning[:1000].replace('**', '')}"
    line = one_line(start, width - 1)
    if line == " ".join(start.split()):
        return Excerpt("Reasoning", Text(line, "dim italic"), None)
    line = f"{one_line(start, max(width - len(HINT) - 2, 20))} {HINT}"
    return Excerpt(
        "Reasoning", Text(line, "dim italic"), lambda: painting.plain(reasoning.strip(), "italic")
    )


def message_excerpt(typed: str) -> Excerpt:
    def quoted(text: str) -> Text:
        return painting.plain("> " + text.replace("\n", "\n  "), "bold")

    lines = typed.split("\n")
    if len(lines) <= _MESSAGE_LINES and len(typed) <= 200 * _MESSAGE_LINES:
        return Excerpt("Your message", quoted(typed), None)
    # The question usually comes before or after what was pasted.
    first, last = lines[:4], lines[4:][-3:]
    size = plural(len(lines), "line") if last else plural(len(typed), "character")
    pieces = [
        quoted("\n".join(clipped(line, 200) for line in first)),
        Text(f"  … {size} in all {HINT}", "dim"),
        *(painting.plain(f"  {clipped(line, 200)}", "bold") for line in last),
    ]
    return Excerpt("Your message", Text("\n").join(pieces), lambda: quoted(typed))


def _indented(lines: list[str], style: str) -> Text:
    return Text("\n".join(f"  {line}" for line in lines), style)
