"""YAML, edited at the places that the parser reports, so that comments and layout stay."""

import re
from collections.abc import Sequence
from typing import Any

import yaml
from yaml import MappingNode, Node

from warmline.profiler.tune.settings import Value, spelled


def parse(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        raise ValueError(f"{getattr(error, 'problem', error)}{place}") from error


def put(text: str, keys: Sequence[str], value: Value, newline: str) -> str:
    table = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(table, MappingNode):
        ended = text + newline if text and not text.endswith("\n") else text
        return ended + _block(keys, value, 0, newline)
    while member := _member(table, keys[0]):
        node, keys = member[1], keys[1:]
        if not (keys and isinstance(node, MappingNode)):
            start, end = node.start_mark.index, node.end_mark.index
            return text[:start] + " " * (start == end) + _flow(keys, value) + text[end:]
        table = node
    if table.flow_style:
        start = text.index("{", table.start_mark.index) + 1
        added = f"{keys[0]}: {_flow(keys[1:], value)}" + (", " if table.value else "")
        return text[:start] + added + text[start:]
    # Above the first key and its comment, where no other value can swallow it.
    first = table.value[0][0].start_mark
    above = text[: first.index - first.column]
    comment = re.search(r"(?m)(^ +#.*\n)*\Z", above)
    start = comment.start() if comment else len(above)
    return text[:start] + _block(keys, value, first.column, newline) + text[start:]


def remove(text: str, keys: Sequence[str]) -> str:
    """A table that held nothing else goes too, since YAML could read it as null."""
    node: Any = yaml.compose(text, yaml.SafeLoader)
    for depth, name in enumerate(keys):
        table = node
        if not (member := _member(table, name)):
            raise ValueError("it is merged in from another table")
        key, node = member
        if depth == 0 or len(table.value) > 1:
            start, end, in_flow = key.start_mark.index, 0, table.flow_style
        # A block ends where the next one begins, which is past any comment between them.
        if not isinstance(node, MappingNode) or node.flow_style:
            end = max(end, node.end_mark.index)
    if in_flow:
        return text[:start] + re.sub(r"\A *, *", "", text[end:])
    return text[:start].rstrip(" ") + re.sub(r"\A *(\r?\n)?", "", text[end:])


def _member(table: Node, name: str) -> tuple[Node, Node] | None:
    return next((member for member in reversed(table.value) if member[0].value == name), None)


def _flow(keys: Sequence[str], value: Value) -> str:
    return f"{{{keys[0]}: {_flow(keys[1:], value)}}}" if keys else spelled(value)


def _block(keys: Sequence[str], value: Value, indent: int, newline: str) -> str:
    lines = (f"{' ' * (indent + 2 * depth)}{key}:" for depth, key in enumerate(keys))
    return f"{newline.join(lines)} {spelled(value)}{newline}"
