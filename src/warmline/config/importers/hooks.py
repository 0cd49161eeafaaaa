"""Reads the `hooks` table, which Claude Code and Codex write in the same shape."""

import re
import shlex
from typing import Any

from msgspec import Struct, field

from warmline.config.importers.claude_rules import translate_rule
from warmline.config.importers.source import Grant, Source, converted
from warmline.config.settings import Hook, Moment

EVENTS: dict[str, Moment] = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "message",
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "PostToolUseFailure": "after_tool",
    "Stop": "turn_end",
    "SubagentStop": "subagent_end",
    "SessionEnd": "session_end",
}
_LONGEST_SECONDS = 3600
_PROJECT_FOLDER = "${CLAUDE_PROJECT_DIR}"


class _Handler(Struct):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: float = 600
    condition: str = field(name="if", default="")
    background: bool = field(name="async", default=False)


class _Group(Struct):
    hooks: list[Any]
    matcher: str | None = None


def read_hooks(source: Source, table: dict[str, Any]) -> None:
    for event in list(table):
        if event not in EVENTS:
            source.announce(f"the {event} hooks: Warmline has no such event")
            continue
        for group in source.take(table, event, list[_Group]):
            for fields in group.hooks:
                try:
                    handler = converted(fields, _Handler)
                    if handler.type != "command":
                        source.announce(
                            f'a {event} hook: its type is "{handler.type}", '
                            'and only "command" is supported'
                        )
                        continue
                    hook = _hook(event, group.matcher or "", handler)
                except (ValueError, re.error) as error:
                    source.faults.append(f"a {event} hook is ignored: {error}")
                else:
                    source.grants.append(Grant("hook", event, hook=hook))


def matches(matcher: str, names: tuple[str, ...]) -> bool:
    """A matcher is a list of exact names, or else a regular expression."""
    if matcher in ("", "*"):
        return True
    if re.fullmatch(r"[\w|, -]+", matcher):
        return any(name in re.split(r"[|, ]+", matcher) for name in names)
    return any(re.search(matcher, name) for name in names)


def _hook(event: str, matcher: str, handler: _Handler) -> Hook:
    if not handler.command.strip() or not handler.timeout > 0:
        raise ValueError("it needs a `command`, and any `timeout` must be above 0")
    if "\0" in "".join([handler.command, *(handler.args or ())]):
        raise ValueError("its command holds a NUL character")
    # Raises now for a matcher that is no regular expression.
    matches(matcher, ("",))
    command = handler.command
    if handler.args is not None:
        command = " ".join(map(_shell_word, [command, *handler.args]))
    return Hook(
        EVENTS[event],
        command,
        timeout=min(handler.timeout, _LONGEST_SECONDS),
        event=event,
        matcher=matcher,
        only=tuple(translate_rule(handler.condition, restricts=True) if handler.condition else ()),
        background=handler.background,
    )


def _shell_word(word: str) -> str:
    return f'"{_PROJECT_FOLDER}"'.join(map(shlex.quote, word.split(_PROJECT_FOLDER)))
