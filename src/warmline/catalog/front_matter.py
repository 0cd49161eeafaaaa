"""Reads the YAML front matter of a Markdown file, as leniently as other agents do."""

import json
import re
from typing import Any

from warmline.errors import InputError

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ONE_LINE_VALUE = re.compile(r"^([\w-]+):[ \t]+([^\s|>].*)$", re.MULTILINE)
# A hint such as `[ticket] [priority]` is for people, and only looks like YAML.
_BARE_HINT = re.compile(r"^(argument-hint):[ \t]+([^\s'\"|>].*)$", re.MULTILINE)
# YAML would read these globs as an alias, and as a tag with no value.
_BARE_GLOB_ITEM = re.compile(r"^([ \t]*-[ \t]+)([*!]\S*)[ \t]*$", re.MULTILINE)
# Commas inside braces belong to a glob, and inside parentheses to a rule.
_GROUP = r"\{[^{}]*\}|\([^()]*\)"
_ITEM = re.compile(rf"(?:{_GROUP}|[^,])+")
_WORD = re.compile(rf"(?:{_GROUP}|[^,\s])+")
# Real front matter is a few lines. YAML parsers recurse, and libyaml's has no limit of its own.
_LONGEST = 20_000
_MOST_BRACKETS = 200


class FrontMatter:
    """A file's fields and the text below them. Errors say what is wrong, but not in which file."""

    def __init__(self, text: str) -> None:
        self._fields: dict[str, Any] = {}
        self._asked: set[str] = set()
        self.body = text.strip()
        if not self.body.startswith("---"):
            return
        if not (match := _FRONT_MATTER.match(text)):
            raise InputError("its front matter has no closing `---` line")
        self._fields = _load_yaml(match[1]) or {}
        if not isinstance(self._fields, dict):
            raise InputError("its front matter must be `key: value` lines")
        self.body = text[match.end() :].strip()

    def __contains__(self, key: str) -> bool:
        return key in self._fields

    def text(self, key: str) -> str:
        if not isinstance(value := self._get(key), str):
            raise InputError(f"its `{key}` must be text; put it in quotes")
        return value.strip()

    def flag(self, key: str, *, default: bool = False) -> bool:
        value = self.text(key).lower()
        return value in ("true", "yes", "on", "1") if value else default

    def items(self, key: str, *, spaces_too: bool = False) -> tuple[str, ...]:
        """A list, which may be written as one string with commas."""
        value = self._get(key)
        items = (_WORD if spaces_too else _ITEM).findall(value) if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise InputError(f"its `{key}` must be a list of names or globs")
        return tuple(item.strip() for item in items if item.strip())

    def unread(self) -> list[str]:
        """The keys that nothing has asked for."""
        return [str(key) for key in self._fields if key not in self._asked]

    def _get(self, key: str) -> Any:
        self._asked.add(key)
        return self._fields.get(key, "")


def quoted(value: object) -> str:
    """Write a value in JSON, which is also YAML."""
    return json.dumps(value, ensure_ascii=False)


def _load_yaml(source: str) -> Any:
    import yaml

    if len(source) > _LONGEST or sum(map(source.count, "[{")) > _MOST_BRACKETS:
        raise InputError("its front matter is too long or too deeply nested")
    # The base loader makes every value a string, so `name: no` stays a name.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

    def quote_if_invalid(line: re.Match[str]) -> str:
        """Claude Code and Cursor take values that YAML forbids: `Use when: x`, `*.py`."""
        try:
            yaml.load(line[0], loader)
        except yaml.YAMLError:
            value = line[2].strip()
            is_open = value[0] in "'\"" and value.count(value[0]) == 1
            if not (is_open or value.count("[") > value.count("]")):
                return f"{line[1]}: {quoted(value)}"
        return line[0]

    # Text copied from a web page has no-break spaces, which YAML does not take for spaces.
    source = source.replace("\xa0", " ")
    source = _BARE_GLOB_ITEM.sub(lambda item: item[1] + quoted(item[2]), source)
    source = _BARE_HINT.sub(lambda line: f"{line[1]}: {quoted(line[2].strip())}", source)
    try:
        try:
            return yaml.load(source, loader)
        except yaml.YAMLError:
            return yaml.load(_ONE_LINE_VALUE.sub(quote_if_invalid, source), loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 2}" if mark else ""
        raise InputError(f"its front matter is not valid YAML{where}") from error
