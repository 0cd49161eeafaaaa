"""Renderables. Every piece of text that a model, a file or a command wrote passes `printable`."""

from typing import Any, ClassVar

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import Heading, Markdown, TableElement
from rich.table import Table
from rich.text import Text

from warmline.text import plural, printable

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def markdown(text: str) -> RenderableType:
    return _Harmless(printable(text), code_theme="ansi_dark", hyperlinks=False)


def diff(text: str, most: int | None = None, indent: str = "") -> Text:
    lines = printable(text).rstrip("\n").split("\n")
    shown = [
        Text(
            indent + line,
            "bold" if line.startswith(("--- ", "+++ ")) else _DIFF_STYLES.get(line[:1], "dim"),
        )
        for line in lines[:most]
    ]
    if len(lines) > len(shown):
        shown.append(Text(f"{indent}… {plural(len(lines) - len(shown), 'more line')}", "dim"))
    return Text("\n").join(shown)


class _Table(TableElement):
    """Rich would cut a long cell short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Heading(Heading):
    LEVEL_ALIGN: ClassVar = dict.fromkeys(Heading.LEVEL_ALIGN, "left")


class _Harmless(Markdown):
    """Markdown can spell a control character as an entity, which parsing makes real."""

    elements: ClassVar = Markdown.elements | {"table_open": _Table, "heading_open": _Heading}

    def __init__(self, markup: str, **options: Any) -> None:
        super().__init__(markup, **options)
        for token in self._flatten_tokens(self.parsed):
            token.content = printable(token.content)
            # Rich drops HTML, and an answer about code may well be about a tag.
            if token.type == "html_inline":
                token.type = "text"
            elif token.type == "html_block":
                token.type = "code_block"
