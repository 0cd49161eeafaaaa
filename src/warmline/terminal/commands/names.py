"""Which command a typed word means, including those that Claude Code and Codex have."""

from collections.abc import Collection

ALIASES = {
    "allowed-tools": "permissions",
    "approvals": "permissions",
    "bashes": "jobs",
    "new": "clear",
    "quit": "exit",
    "reset": "clear",
    "status": "cost",
    "tasks": "jobs",
    "undo": "rewind",
    "usage": "cost",
}
_DOCTOR = "In a shell, `warmline doctor` lists the instructions, skills, agents and hooks in use."
ADVICE = {
    **dict.fromkeys(("agents", "config", "doctor", "hooks", "memory", "skills"), _DOCTOR),
    "login": "Run `warmline login` in a shell, or pick a provider with /model.",
    "logout": "Run `warmline logout` in a shell.",
    "mention": "Type @ and the path.",
    "review": "Ask for one in your own words. /diff shows what has changed.",
}
"""For their commands that have no counterpart."""


def command_meant(word: str, names: Collection[str]) -> str:
    """A real name wins, even a short one such as `ship` for `git:ship`. Then an alias or prefix."""
    if word in names or any(name.endswith(f":{word}") for name in names):
        return word
    completions = [name for name in names if name.startswith(word)]
    return ALIASES.get(word) or (completions[0] if len(completions) == 1 else word)
