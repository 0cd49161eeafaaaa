"""Chooses how much of a command an answer of "always" should cover."""

import glob
from collections.abc import Sequence

from warmline.patterns import lazy_pattern
from warmline.tools.shell_syntax import Command

# What these do depends wholly on their arguments: they run, delete, move or send anything.
_NO_PREFIX = lazy_pattern(
    r"\.|awk|builtin|cat|cd|chmod|chown|command|cp|curl|dd|doas|env|eval|exec|export|find|grep|head"
    r"|kill|killall|ln|mv|nc|nice|nohup|pkill|rg|rm|rsync|scp|sed|sort|source|ssh|su|sudo|tail|tar"
    r"|tee|trap|watch|wget|xargs"
    r"|git (clean|config|push|reset|restore)|docker (exec|run)|gh api"
)
_INTERPRETER = lazy_pattern(r"(python|pypy)[\d.]*|node|perl|php|ruby|(ba|da|z|fi)?sh")
# The command that follows these words is the real one.
_RUNNER = lazy_pattern(
    r"npx|bunx|uvx|timeout \d+[smh]?|(uv|poetry|pipenv|pdm|hatch|pixi) run"
    r"|(bundle|npm|pnpm|yarn) exec|(python|pypy)[\d.]* -m"
)
_HAS_SUBCOMMANDS = lazy_pattern(
    r"apt|apt-get|aws|az|brew|bun|bundle|cargo|composer|conda|deno|docker|dotnet|gcloud|gh|git|go"
    r"|gradlew?|hatch|helm|just|kubectl|make|mix|mvnw?|npm|pdm|pip3?|pipenv|pixi|pnpm|podman|poetry"
    r"|rake|ruff|swift|systemctl|terraform|uv|yarn"
    r"|(npm|pnpm|yarn|bun|deno) (run|task)|docker compose|uv (pip|tool)|git (remote|stash|worktree)"
    r"|(aws|az|gcloud|gh) \S+"
)


def always_pattern(command: Command) -> str:
    """A rule's pattern, such as `npm run test *`: the exact command where no prefix is safe."""
    length = _prefix_length([word.text for word in command.words])
    if length is None:
        return glob.escape(command.source)
    kept = (*command.assignments, *command.words[:length])
    return glob.escape(" ".join(word.source for word in kept)) + " *"


def _prefix_length(words: Sequence[str]) -> int | None:
    for length, word in enumerate(words, start=1):
        start = " ".join([words[0].rpartition("/")[2], *words[1:length]])
        if _RUNNER.fullmatch(start):
            rest = _prefix_length(words[length:])
            return rest and length + rest
        if word.startswith("-") or _NO_PREFIX.fullmatch(start):
            return None
        if (
            not any(each.fullmatch(start) for each in (_INTERPRETER, _HAS_SUBCOMMANDS))
            and start != "timeout"
        ):
            return length
    return None
