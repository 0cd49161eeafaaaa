"""Commands that people bring from Claude Code and Codex, and what stands for each here."""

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
_DOCTOR = "`!warmline doctor` lists the settings, instructions, skills, agents and hooks in use."
ADVICE = {
    **dict.fromkeys(("agents", "config", "doctor", "hooks", "memory", "skills"), _DOCTOR),
    "login": "Run `warmline login` in a shell, or pick a provider with /model.",
    "logout": "Run `warmline logout` in a shell.",
    "mention": "Type @ and the path.",
    "review": "Ask for one in your own words. /diff shows what has changed.",
}
