"""Translates Claude Code's tool names and permission rules, such as `Bash(git diff:*)`."""

import glob
import re
from pathlib import Path

from msgspec import Struct

# The first name of each tool is the one that its hooks are given.
CLAUDE_NAMES = {
    "agent": ("Agent", "Task"),
    "edit": ("Edit", "MultiEdit", "apply_patch"),
    "glob": ("Glob", "LS"),
    "grep": ("Grep",),
    "job": ("TaskOutput", "TaskStop", "BashOutput", "KillShell", "KillBash"),
    "read": ("Read",),
    "shell": ("Bash",),
    "skill": ("Skill", "SlashCommand"),
    "todo": ("TodoWrite", "TodoRead", "TaskCreate", "TaskUpdate", "TaskList", "TaskGet"),
    "web_fetch": ("WebFetch",),
    "web_search": ("WebSearch",),
    "write": ("Write",),
}
ANY_SKILL = "*((skill))"
"""Loading a skill is an action that has the skill's name, and `(skill)` as its subject."""

_TOOLS = {name.lower(): tool for tool, names in CLAUDE_NAMES.items() for name in (tool, *names)}
_NOTEBOOK_TOOLS = {"NotebookEdit": "Edit", "NotebookRead": "Read"}
_ROLES = {"Explore": "explore", "general-purpose": "worker"}
_RULE = re.compile(r"([\w*.:-]+)\s*(?:\((.*)\))?", re.DOTALL)


class Anchors(Struct, frozen=True):
    """The folders that the paths in a settings file start from."""

    workspace: Path
    top: Path
    """Where `/path` starts: the repository, or the folder of the user's own settings."""
    home: Path
    personal: bool = False

    def folder(self, name: str) -> Path | None:
        """The folder that a setting names, if it exists."""
        start = self.home if name.startswith("~") else self.workspace if self.personal else self.top
        try:
            folder = (start / name.removeprefix("~/").removeprefix("~")).resolve()
            return folder if folder.is_dir() else None
        except (OSError, RuntimeError, ValueError):
            return None


def translate_rule(rule: str, anchors: Anchors | None = None, *, restricts: bool) -> list[str]:
    """Warmline's rules for one of Claude Code's. Raises `ValueError`, which says why not.

    Where the meaning is in doubt, a rule that restricts takes the wider one.
    """
    if not (match := _RULE.fullmatch(rule.strip())):
        raise ValueError("it is not of the form Tool or Tool(pattern)")
    if "\0" in rule:
        raise ValueError("it holds a NUL character")
    name, pattern = match[1], (match[2] or "").strip()
    if name.startswith("mcp__"):
        server, _, tool = name.removeprefix("mcp__").partition("__")
        return [re.sub(r"[^\w*-]", "_", f"{server}__{tool or '*'}")]
    if name == "*" or ("__" in name and not pattern):
        return [name]
    if name in _NOTEBOOK_TOOLS:
        name, pattern = _NOTEBOOK_TOOLS[name], pattern or "*.ipynb"
    if not (tool := _TOOLS.get(name.lower(), "")):
        raise ValueError(f"Warmline has no tool like {name}")
    if pattern in ("", "*"):
        return [ANY_SKILL if tool == "skill" else tool]
    if tool == "skill":
        return [re.sub(r"[^\w*-]", "_", re.sub(r"[ :]\*$", "", pattern).removeprefix("/"))]
    return [f"{tool}({each})" for each in _patterns(tool, pattern, anchors, restricts)]


def _patterns(tool: str, pattern: str, anchors: Anchors | None, restricts: bool) -> list[str]:
    match tool:
        case "shell":
            # Only `*` is a wildcard in Claude Code.
            pattern = re.sub(r"[\[?]", r"[\g<0>]", " ".join(pattern.split()))
            if not pattern.endswith((":*", " *")):
                return [pattern]
            # People write `npm run test:*` for `npm run test:unit` too.
            literal = [pattern] if restricts and pattern.endswith(":*") else []
            return [f"{pattern[:-2].rstrip()} *", *literal]
        case "read" | "edit" | "write" | "glob" | "grep":
            return _paths(pattern, anchors, restricts) if anchors else [pattern]
        case "web_fetch" if pattern.startswith("domain:"):
            return [pattern.removeprefix("domain:").strip().lower()]
        case "agent":
            return [f"{_ROLES.get(role, role)}: *" for role in re.split(r"\s*,\s*", pattern)]
    raise ValueError("its pattern is not understood")


def _paths(pattern: str, anchors: Anchors, restricts: bool) -> list[str]:
    """Include a relative form of a repository's path, which holds in a fleet's copies too."""
    if pattern.startswith("!"):
        raise ValueError("exceptions with `!` are not supported")
    if pattern.startswith("//"):
        return [pattern[1:]]
    if pattern.startswith("~"):
        return [pattern]
    relative = pattern.removeprefix("./").lstrip("/")
    top = glob.escape(str(anchors.top))
    if pattern.startswith("/"):
        in_copies = not anchors.personal and (restricts or anchors.top == anchors.workspace)
        # One slash is often written where two were meant.
        others = [pattern] if restricts else []
        return [f"{top}/{relative}", *others, *([f"./{relative}"] if in_copies else [])]
    if restricts and not anchors.personal:
        # The rule must hold as well for a session that starts in a subfolder.
        at_any_depth = "/" not in pattern.rstrip("/")
        return [pattern, f"{top}/**/{pattern}" if at_any_depth else f"{top}/{relative}"]
    return [pattern]
