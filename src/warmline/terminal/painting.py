"""Renders text, Markdown and diffs. Whatever a model or a command wrote passes `printable`."""

import re

from rich.console import RenderableType
from rich.text import Text

from warmline.diffs import file_diffs
from warmline.text import printable

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def markdown(text: str) -> RenderableType:
    # The parser and the highlighter are slow to load, and the first prompt needs neither.
    from warmline.terminal.rich_markdown import SafeMarkdown

    return SafeMarkdown(printable(text), code_theme="ansi_dark", hyperlinks=False)


def edit(diff: str) -> Text:
    return Text("\n").join(diff_lines(diff))


def diff_lines(diff: str) -> list[Text]:
    """A unified diff in colour. Files are named only where there are several."""
    files = file_diffs(printable(diff))
    lines = []
    for name, hunks in files:
        if len(files) > 1:
            lines.append(Text(f"  {name}", "bold"))
        lines += [
            Text(f"  {line}", _DIFF_STYLES.get(line[:1], "dim")) for line in hunks.split("\n")
        ]
    return lines


def patch(text: str) -> Text:
    """Render git's patch of several files."""
    pieces = []
    for file in re.split(r"^diff --git ", text, flags=re.MULTILINE)[1:]:
        header, marker, hunks = file.partition("\n--- ")
        names, *facts = header.strip().split("\n")
        # The line is "a/NAME b/NAME", and NAME may hold spaces.
        name = names[len(names) // 2 + 1 :].replace("b/", "", 1)
        remarks = "".join(f" · {fact}" for fact in facts if not fact.startswith("index "))
        pieces.append(plain(name, "bold") + plain(remarks, "dim"))
        if marker:
            pieces.append(edit(f"--- {hunks}"))
    return Text("\n").join(pieces)
