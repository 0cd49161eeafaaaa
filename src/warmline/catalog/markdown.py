"""Skills, agent definitions and policies: Markdown, with YAML front matter."""

import json
import re
from typing import Any

from warmline.catalog.entries import Entry, Kind, plain_name
from warmline.errors import InputError

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ONE_LINE_VALUE = re.compile(r"^([\w-]+):[ \t]+([^\s'\"|>].*)$", re.MULTILINE)
# YAML would read these globs as an alias, and as a tag with no value.
_BARE_GLOB_ITEM = re.compile(r"^([ \t]*-[ \t]+)([*!]\S*)[ \t]*$", re.MULTILINE)
_COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{]*\})")
# Real front matter is a few lines. YAML parsers recurse, and libyaml's has no limit of its own.
_LONGEST_FRONT_MATTER = 20_000
_MOST_BRACKETS = 200
# Claude Code's, Cursor's and Copilot's names for a rule's globs.
_PATH_KEYS = ("paths", "globs", "applyTo")
_CHANGING_TOOLS = {"*", "bash", "edit", "multiedit", "notebookedit", "shell", "write"}


def parse_entry(text: str, kind: Kind, default_name: str) -> Entry:
    """Raises `InputError`, which says what is wrong but not where."""
    fields, body = _split(text)
    name = plain_name(_text(fields, "name") if kind != "policy" else "") or plain_name(default_name)
    description = _text(fields, "description")
    if not body:
        raise InputError("it has no text below its front matter")
    if kind == "policy":
        paths = tuple(glob for key in _PATH_KEYS for glob in _list(fields, key))
        unconditional = not (paths or description or "alwaysApply" in fields)
        always = unconditional or _text(fields, "alwaysApply").lower() == "true"
        title = body.partition("\n")[0].lstrip("# ")
        return Entry(name, kind, description or title, body=body, paths=paths, always=always)
    if not description:
        raise InputError("it needs a `description:` in front matter between two `---` lines")
    tools = {tool.partition("(")[0].lower() for tool in _list(fields, "tools")}
    read_only = kind == "agent" and bool(tools) and not tools & _CHANGING_TOOLS
    manual = _text(fields, "disable-model-invocation").lower() == "true"
    return Entry(name, kind, description, body=body, read_only=read_only, manual=manual)


def render_entry(entry: Entry) -> str:
    """The text that `parse_entry` turns back into this entry."""
    fields: dict[str, object] = {"description": entry.description}
    if entry.kind == "policy":
        fields |= {"paths": entry.paths, "alwaysApply": entry.always}
    if entry.read_only:
        fields["tools"] = "read"
    if entry.manual:
        fields["disable-model-invocation"] = True
    lines = [f"{key}: {_quoted(value)}" for key, value in fields.items()]
    return "\n".join(["---", *lines, "---", entry.body])


def _split(text: str) -> tuple[dict[str, Any], str]:
    if not text.lstrip().startswith("---"):
        return {}, text.strip()
    if not (match := _FRONT_MATTER.match(text)):
        raise InputError("its front matter has no closing `---` line")
    fields = _load_yaml(match[1]) or {}
    if not isinstance(fields, dict):
        raise InputError("its front matter must be `key: value` lines")
    return fields, text[match.end() :].strip()


def _load_yaml(source: str) -> Any:
    import yaml

    if len(source) > _LONGEST_FRONT_MATTER or sum(map(source.count, "[{")) > _MOST_BRACKETS:
        raise InputError("its front matter is too long or too deeply nested")
    # The base loader makes every value a string, so `name: no` stays a name.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    # Text copied from a web page has no-break spaces, which YAML does not take for spaces.
    source = source.replace("\xa0", " ")
    source = _BARE_GLOB_ITEM.sub(lambda item: item[1] + _quoted(item[2]), source)
    # Claude Code and Cursor write values that YAML forbids: `Use when: x`, and `*.py`.
    lenient = _ONE_LINE_VALUE.sub(_quote_value, source)
    try:
        try:
            return yaml.load(source, loader)
        except yaml.YAMLError:
            return yaml.load(lenient, loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" near line {mark.line + 2}" if mark else ""
        raise InputError(f"its front matter is not valid YAML{place}") from error


def _quote_value(line: re.Match[str]) -> str:
    key, value = line[1], line[2].strip()
    return line[0] if value.startswith("[") else f"{key}: {_quoted(value)}"


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise InputError(f"its `{key}` must be text; put it in quotes")
    return value.strip()


def _list(fields: dict[str, Any], key: str) -> list[str]:
    """Written as a list, or as one string with commas."""
    value = fields.get(key, [])
    items = _COMMA_OUTSIDE_BRACES.split(value) if isinstance(value, str) else value
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"its `{key}` must be a list of names or globs")
    return [item.strip() for item in items if item.strip()]
