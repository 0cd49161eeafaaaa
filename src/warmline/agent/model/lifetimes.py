"""Chooses a session's cache lifetimes. None is the provider's default, which is not sent."""

from collections.abc import Iterable

from warmline.agent.runtime import Runtime
from warmline.cache.lifetime import choose_ttl
from warmline.cache.rules import Rules
from warmline.config.settings import KINDS
from warmline.errors import InputError


def role_ttl(runtime: Runtime, model: str, role: str, kind: str) -> str | None:
    rules = runtime.rules(model)
    ttl = _preferred_ttl(runtime, model, role, kind)
    check_ttl(rules, model, role, ttl)
    return longest_ttl(rules, [ttl])


def check_ttl(rules: Rules, model: str, role: str, ttl: str | None) -> None:
    if rules.lifetimes and ttl not in ("auto", *rules.lifetimes):
        raise InputError(
            f'Role {role} asks for ttl = "{ttl}", which {model} does not sell. '
            f'Use "auto" or one of {", ".join(rules.lifetimes)}.'
        )


def head_ttl(runtime: Runtime, model: str, session_ttl: str | None) -> str | None:
    """The lifetime of the head: the longest that any role uses, since every role reads it."""
    roles = runtime.settings.roles
    wanted = [
        _preferred_ttl(runtime, model, role, role if role in KINDS else "subagent")
        for role in roles
    ]
    return longest_ttl(runtime.rules(model), [session_ttl, *wanted])


def longest_ttl(rules: Rules, lifetimes: Iterable[str | None]) -> str | None:
    longer = set(rules.lifetimes).intersection(lifetimes) - {rules.default_ttl}
    return max(longer, key=lambda ttl: rules.seconds(ttl) or 0, default=None)


def _preferred_ttl(runtime: Runtime, model: str, role: str, kind: str) -> str | None:
    settings, learned = runtime.settings.role(role, kind), runtime.learned
    if settings.ttl != "auto":
        return settings.ttl
    allowed = settings.keepalive == "auto"
    waits, rules = learned.waits(role), runtime.rules(model)
    return choose_ttl(waits, rules, learned.rates(model), allowed, folds=settings.fold != "off")
