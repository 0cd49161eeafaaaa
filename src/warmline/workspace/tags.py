"""The names that a source file defines and uses, found by tree-sitter."""

from collections import Counter
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from warmline.errors import WarmlineError, install_extra
from warmline.text import decode_text, one_line
from warmline.tools.syntax import parse_within
from warmline.workspace.secrets import redact_secrets

if TYPE_CHECKING:
    from tree_sitter import Parser, Query

_LONGEST_SIGNATURE = 120
# Anything longer is minified or generated.
_LONGEST_LINE = 5_000
_MOST_SECONDS = 5


class Grammar(Struct, frozen=True):
    package: str
    queries: tuple[str, ...]
    """The first also names the family of languages that can use one another's definitions."""
    function: str = "language"


class Definition(Struct, frozen=True, array_like=True, gc=False):
    line: int
    name: str
    signature: str


class Tags(Struct, frozen=True, array_like=True):
    definitions: tuple[Definition, ...] = ()
    references: dict[str, int] = {}


_TYPESCRIPT = ("javascript", "typescript")
_SUFFIXES = {
    "py pyi": Grammar("python", ("python",)),
    "js jsx mjs cjs": Grammar("javascript", ("javascript",)),
    "ts mts cts": Grammar("typescript", _TYPESCRIPT, "language_typescript"),
    "tsx": Grammar("typescript", _TYPESCRIPT, "language_tsx"),
    "go": Grammar("go", ("go",)),
    "rs": Grammar("rust", ("rust",)),
    "java": Grammar("java", ("java",)),
    "c": Grammar("c", ("c",)),
    # A .h file may be either, and the C++ grammar reads nearly all C.
    "h cc cpp cxx hh hpp hxx": Grammar("cpp", ("c", "cpp")),
}
_GRAMMARS = {suffix: grammar for names, grammar in _SUFFIXES.items() for suffix in names.split()}


def require_extra() -> None:
    modules = {"tree_sitter", *(f"tree_sitter_{each.package}" for each in _GRAMMARS.values())}
    if not all(map(find_spec, modules)):
        raise WarmlineError(f"The map needs an extra. {install_extra('map')}")


def grammar_of(name: str) -> Grammar | None:
    stem, _, suffix = name.rpartition(".")
    return _GRAMMARS.get(suffix) if stem else None


def tags_of(grammar: Grammar, content: bytes) -> Tags:
    from tree_sitter import QueryCursor

    lines = content.split(b"\n")
    if b"\0" in content or max(map(len, lines)) > _LONGEST_LINE:
        return Tags()
    parser, query = _loaded(grammar)
    try:
        tree = parse_within(_MOST_SECONDS, parser, content)
    except TimeoutError:
        return Tags()
    captures = QueryCursor(query).captures(tree.root_node)
    defining = {node.byte_range: node.start_point[0] for node in captures.get("definition", ())}
    using = {node.byte_range for node in captures.get("reference", ())} - defining.keys()

    def text(span: tuple[int, int]) -> str:
        return content[span[0] : span[1]].decode(errors="replace")

    definitions = [
        Definition(row + 1, text(span), _signature(lines[row]))
        for span, row in sorted(defining.items())
    ]
    return Tags(tuple(definitions), dict(Counter(sorted(map(text, using)))))


def _signature(line: bytes) -> str:
    text = redact_secrets(decode_text(line))
    return one_line(text.rstrip(" \t\r{:"), _LONGEST_SIGNATURE)


@cache
def _loaded(grammar: Grammar) -> "tuple[Parser, Query]":
    from tree_sitter import Language, Parser, Query

    module = import_module(f"tree_sitter_{grammar.package}")
    language = Language(getattr(module, grammar.function)())
    folder = Path(__file__).with_name("queries")
    source = "".join((folder / f"{name}.scm").read_text("utf-8") for name in grammar.queries)
    return Parser(language), Query(language, source)
