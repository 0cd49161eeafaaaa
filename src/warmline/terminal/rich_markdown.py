"""Rich's Markdown, made safe for a model's text and compact for a conversation."""

from typing import Any, ClassVar

from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, ListItem, Markdown, TableElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table

from warmline.text import printable


class _Item(ListItem):
    """A list item that keeps the dot after its number, which Rich drops."""

    def render_number(
        self, console: Console, options: ConsoleOptions, number: int, last_number: int
    ) -> RenderResult:
        width = len(str(last_number)) + 2
        narrower = options.update(width=options.max_width - width)
        lead = Segment(f"{number}. ".rjust(width), console.get_style("markdown.item.number"))
        for line in console.render_lines(self.elements, narrower, style=self.style):
            yield from (lead, *line, Segment.line())
            lead = Segment(" " * width)


class _Code(CodeBlock):
    """A code block without blank lines above and below."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).rstrip()
        yield Syntax(code, self.lexer_name, theme=self.theme, word_wrap=True, padding=(0, 0, 0, 2))


class _Table(TableElement):
    """A table that wraps long cells, which Rich cuts short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Heading(Heading):
    LEVEL_ALIGN: ClassVar = dict.fromkeys(Heading.LEVEL_ALIGN, "left")


class SafeMarkdown(Markdown):
    """Markdown that also escapes control characters written as entities."""

    elements: ClassVar = Markdown.elements | {
        "code_block": _Code,
        "fence": _Code,
        "heading_open": _Heading,
        "list_item_open": _Item,
        "table_open": _Table,
    }

    def __init__(self, markup: str, **options: Any) -> None:
        super().__init__(markup, **options)
        for token in self._flatten_tokens(self.parsed):
            token.content = printable(token.content)
            # Rich drops HTML, and an answer about code may well be about a tag.
            if token.type == "html_inline":
                token.type = "text"
            elif token.type == "html_block":
                token.type = "code_block"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Without the blank lines that Rich puts around lists and tables."""
        segments = (
            segment
            for piece in super().__rich_console__(console, options)
            for segment in (
                [piece] if isinstance(piece, Segment) else console.render(piece, options)
            )
        )
        lines = list(Segment.split_lines(segments))
        filled = [n for n, line in enumerate(lines) if any(part.text.strip() for part in line)]
        for line in lines[filled[0] : filled[-1] + 1] if filled else ():
            yield from (*line, Segment.line())
